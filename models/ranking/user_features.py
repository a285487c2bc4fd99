"""Sums a shopper's orders up as habits. That is done once for each purchase, and kept for the clicks that follow.

The result is one block of memory: a summary, a hash table of keys, and the habits. A batch of queries hands the kernel
only each block's address, since the blocks are too large to copy for every query.
"""

import struct
from typing import Any, NamedTuple

import numpy as np

from sidecart.models.arithmetic import dot, fast_exp2, int64, scatter
from sidecart.models.compiled import inlined, jitable
from sidecart.models.intrinsics import array_at, prefetch
from sidecart.models.ranking.habits import HABIT, purchase_rate
from sidecart.models.ranking.pool import by_weight, propose
from sidecart.models.ranking.variants import note_options
from sidecart.models.ranking.workspace import FAVOURITES, MOST_HABITS, REMEMBERED_OPTIONS
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.history import HEADER, LENGTH, TIME
from sidecart.models.tables.layout import OPINION_WIDTH, WIDTH, floats, record
from sidecart.models.tables.statistics import finest_group, product_of

MOST_LINES = 4000  # Of a shopper's past.
MOST_FEEDBACK = 300
_HABITS_A_LINE = 4  # The product, its type, its category and its brand.
_RECENT_ORDERS, _RECENT_LINES = 40, 640  # Whose lines are kept in order.
assert _HABITS_A_LINE * MOST_LINES + MOST_FEEDBACK + 2 <= MOST_HABITS

# A return or a rating. Its score is around 0, in the satisfaction model's units.
FEEDBACK = record(row="i8", ts="i8", score="f8", is_return="?", is_bad="?")
FAVOURITE = record(row="i4", group="i4", habit="i4", rate="f4")
SHOPPER = record(
    latest="i8",  # The time of their latest order.
    orders="f4",
    slots="i4",  # Of the hash table: a power of two, above the number of habits.
    weight="f4",  # `orders` at a half-life of 60 days.
    lines="f4",
    items="f4",
    habits="i4",
    by_recency="f4",  # As a habit's.
    recent_orders="i4",
    starts=("i2", (_RECENT_ORDERS + 1,)),  # Where the nth latest order's lines start
    lines_by_order=("i2", (_RECENT_LINES,)),  # among these, which are habits' numbers;
    line_categories=("i2", (_RECENT_LINES,)),  # and the numbers of the habits of their categories.
    options=("u2", (REMEMBERED_OPTIONS,)),  # Of the variants that they bought last.
    opinion=floats(OPINION_WIDTH),  # Their vector in the satisfaction model.
    favourite_count="i8",
    favourites=(FAVOURITE, (FAVOURITES,)),  # Items, strongest habit first.
    summary=floats(WIDTH),  # The user encoder's reading of their profile and orders.
)
_SLOT = np.dtype(np.int16)  # A habit's number. Its key is a node's row, or a brand's hash negated.
_SHOPPER_BYTES, _SLOT_BYTES, _HABIT_BYTES = SHOPPER.itemsize, _SLOT.itemsize, HABIT.itemsize


def slots_for(lines: int) -> int:
    return 1 << (_HABITS_A_LINE * lines + 8).bit_length()


def empty_block(latest: int, orders: int, lines: int) -> bytes:
    """What `summarise_orders` starts from: SHOPPER's first three fields, and zeros to the end of the hash table."""
    slots = slots_for(lines)
    return struct.pack("qfi", latest, orders, slots).ljust(_SHOPPER_BYTES + slots * _SLOT_BYTES, b"\0")


LARGEST = record(
    block=("u1", (_SHOPPER_BYTES + slots_for(MOST_LINES + MOST_FEEDBACK) * _SLOT_BYTES + MOST_HABITS * _HABIT_BYTES,))
)


class UserFeatures(NamedTuple):
    """Kernels call it `user`."""

    shopper: np.ndarray
    slots: np.ndarray
    habits: np.ndarray  # Habit 0 is all zeros.


@inlined
def user_at(address: int) -> UserFeatures:
    shopper = array_at(address, 1, SHOPPER)
    slots, table = int64(shopper[0].slots), address + _SHOPPER_BYTES
    habits = array_at(table + slots * _SLOT_BYTES, MOST_HABITS, HABIT)
    return UserFeatures(shopper, array_at(table, slots, _SLOT), habits)


@inlined
def bytes_used(user: UserFeatures) -> int:
    return _SHOPPER_BYTES + len(user.slots) * _SLOT_BYTES + (user.shopper[0].habits + 1) * _HABIT_BYTES


@inlined
def brand_key(item: Any) -> int:
    """Loyalty is to a brand within a category: a shop's own label is on everything."""
    return 0 - (item.brand ^ item.category) if item.brand else 0


@inlined
def habit_number(user: UserFeatures, key: int) -> int:
    return int64(user.slots[_slot_of(user, key)])


@inlined
def habit_of(user: UserFeatures, key: int) -> Any:
    return user.habits[habit_number(user, key)]


@inlined
def prefetch_slot(user: UserFeatures, key: int) -> None:
    prefetch(user.slots, scatter(key) & (len(user.slots) - 1))


@inlined
def prefetch_habit(user: UserFeatures, key: int) -> None:
    """It waits for the slot, so that should have been prefetched well before."""
    prefetch(user.habits, user.slots[scatter(key) & (len(user.slots) - 1)])


@inlined
def _slot_of(user: UserFeatures, key: int) -> int:
    """Where the key is, or else would go."""
    at = scatter(key) & (len(user.slots) - 1)
    while (user.habits[user.slots[at]].key != key) & (user.slots[at] != 0):
        at = (at + 1) & (len(user.slots) - 1)
    return at


@jitable
def summarise_orders(nodes: np.ndarray, work: Any, past: np.ndarray, user: UserFeatures) -> None:
    """`past` is a history stream. `user` starts as an `empty_block`."""
    shopper = user.shopper[0]
    for row in past:
        prefetch(nodes, row * (row < len(nodes)))  # Times and lengths do no harm.
    _clear(user.habits[0])
    at, back, later_lines = 0, int64(shopper.orders), len(past) - HEADER * int64(shopper.orders)
    while at < len(past):
        rows, age = (
            past[at + HEADER : at + HEADER + past[at + LENGTH]],
            np.float32((shopper.latest - past[at + TIME]) / DAY_MS),
        )
        at, back, later_lines = at + HEADER + len(rows), back - 1, later_lines - len(rows)
        shopper.weight += fast_exp2(-age / 60)
        shopper.by_recency += 1 / (back + 1)
        shopper.lines += len(rows)
        is_recent = back < _RECENT_ORDERS and later_lines + len(rows) <= _RECENT_LINES
        if is_recent:
            shopper.recent_orders = max(shopper.recent_orders, back + 1)
            shopper.starts[back], shopper.starts[back + 1] = later_lines, later_lines + len(rows)
        for place in range(len(rows)):
            product = product_of(nodes, rows[place])
            item, number = nodes[product], _add_purchase(user, product, age, back, place)
            if product:
                user.habits[number].category, user.habits[number].variant = item.category, rows[place]
            of_category = _add_purchase(user, int64(item.category), age, back, place)
            if is_recent:
                shopper.lines_by_order[later_lines + place] = number
                shopper.line_categories[later_lines + place] = of_category
            for key in (int64(item.type) * (item.type != item.category), int64(brand_key(item))):
                _add_purchase(user, key, age, back, place)
            note_options(shopper.options, nodes[rows[place]])
    _choose_favourites(nodes, work, user)


@jitable
def note_feedback(nodes: np.ndarray, opinions: np.ndarray, feedback: np.ndarray, user: UserFeatures) -> None:
    """`feedback` is oldest first. The shopper's opinion is folded in from the items' factors, as a shrunken mean."""
    shopper, weight = user.shopper[0], 1.0
    for given in feedback:
        product = product_of(nodes, given.row)
        if not product:
            continue
        habit = user.habits[_number_for(user, product)]
        bought_since = habit.times > 0 and shopper.latest - habit.last * DAY_MS > given.ts + 60_000
        if given.is_return:
            habit.refunded, habit.disliked = habit.times > 0, not bought_since
        else:
            habit.disliked = (given.is_bad and not bought_since) or (habit.disliked and habit.refunded)
        if product < len(opinions):
            weight += dot(opinions[product].axes, opinions[product].axes)
            for k in range(OPINION_WIDTH):
                shopper.opinion[k] += given.score * opinions[product].axes[k]
    for k in range(OPINION_WIDTH):
        shopper.opinion[k] /= weight


@inlined
def _number_for(user: UserFeatures, key: int) -> int:
    """The key's habit, made if need be. Whether a key is new is a toss-up, so there is no branch on that."""
    shopper, slot = user.shopper[0], _slot_of(user, key)
    new = user.slots[slot] == 0
    _clear(user.habits[shopper.habits + 1])
    user.habits[shopper.habits + 1].key, user.habits[shopper.habits + 1].category = key, -1
    shopper.habits += new
    user.slots[slot] |= shopper.habits * new
    return int64(user.slots[slot])


@inlined
def _add_purchase(user: UserFeatures, key: int, age: float, back: int, place: int) -> int:
    """Orders come oldest first. Returns the habit's number."""
    if not key:
        return 0
    number = _number_for(user, key)
    habit = user.habits[number]
    another_order = np.float32((habit.times == 0) | (habit.last != age))
    habit.orders |= 1 << back if back < 63 else 0
    habit.times += another_order
    habit.weight += another_order * fast_exp2(-age / np.float32(60))
    habit.by_recency += another_order / np.float32(back + 1)
    habit.places += another_order * np.float32(place) / np.float32(back + 1)
    habit.first, habit.last = max(habit.first, age), age
    return number


@inlined
def _clear(habit: Any) -> None:
    habit.orders = habit.times = habit.refunded = habit.disliked = habit.category = habit.variant = 0
    habit.weight = habit.first = habit.last = habit.by_recency = habit.places = habit.key = 0


@inlined
def _choose_favourites(nodes: np.ndarray, work: Any, user: UserFeatures) -> None:
    shopper = user.shopper[0]
    for number in range(shopper.habits, 0, -1):
        is_product = user.habits[number].category >= 0
        shopper.items += is_product
        propose(work, number * is_product, purchase_rate(shopper, user.habits[number]))
    strongest = by_weight(work, FAVOURITES)[0][:FAVOURITES]
    shopper.favourite_count = len(strongest)
    for at in range(len(strongest)):
        favourite, habit = shopper.favourites[at], user.habits[strongest[at]]
        favourite.row, favourite.group, favourite.habit = habit.key, finest_group(nodes[habit.key]), strongest[at]
        favourite.rate = purchase_rate(shopper, habit)
