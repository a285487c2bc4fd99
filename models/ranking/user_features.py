"""Sums a shopper's orders up as habits. That is done once for each purchase, and kept for the clicks that follow.

The result is one block of memory: a summary, a hash table of keys, and the habits. A batch of queries hands the kernel
only each block's address, since the blocks are too large to copy for every query.
"""

import struct
from typing import Any, NamedTuple

import numpy as np

from sidecart.models.arithmetic import fast_exp2, scatter
from sidecart.models.compiled import inlined, jitable
from sidecart.models.intrinsics import array_at, prefetch
from sidecart.models.ranking.habits import HABIT, purchase_rate
from sidecart.models.ranking.pool import by_weight, propose
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.history import HEADER, LENGTH, TIME
from sidecart.models.tables.layout import WIDTH, floats, record

FAVOURITES = 224
MOST_LINES = 4000  # Of a shopper's past.
_HABITS_A_LINE = 3  # The item, its category and its brand.
_MOST_HABITS = _HABITS_A_LINE * MOST_LINES + 2

FAVOURITE = record(row="i4", category="i4", rate="f4")
SHOPPER = record(
    latest="i8",  # The time of their latest order.
    orders="f4",
    slots="i4",  # Of the hash table: a power of two, above the number of habits.
    weight="f4",  # `orders` at a half-life of 60 days.
    lines="f4",
    items="f4",
    habits="i4",
    favourite_count="i8",
    favourites=(FAVOURITE, (FAVOURITES,)),  # Items, strongest habit first.
    emphasis=floats(WIDTH),  # From the user encoder: how much each axis of a distance matters to them,
    taste=floats(WIDTH),  # and what they like.
)
_SLOT = record(key="i4", habit="i4")  # A key is a node's row, or a brand's hash negated.
_SHOPPER_BYTES, _SLOT_BYTES, _HABIT_BYTES = SHOPPER.itemsize, _SLOT.itemsize, HABIT.itemsize


def slots_for(lines: int) -> int:
    return 1 << (_HABITS_A_LINE * lines + 8).bit_length()


def empty_block(latest: int, orders: int, lines: int) -> bytes:
    """What `summarise_orders` starts from: SHOPPER's first three fields, and zeros to the end of the hash table."""
    slots = slots_for(lines)
    return struct.pack("qfi", latest, orders, slots).ljust(_SHOPPER_BYTES + slots * _SLOT_BYTES, b"\0")


LARGEST = record(block=("u1", (_SHOPPER_BYTES + slots_for(MOST_LINES) * _SLOT_BYTES + _MOST_HABITS * _HABIT_BYTES,)))


class UserFeatures(NamedTuple):
    """Kernels call it `user`."""

    shopper: np.ndarray
    slots: np.ndarray
    habits: np.ndarray  # Habit 0 is all zeros.


@inlined
def user_at(address: int) -> UserFeatures:
    shopper = array_at(address, 1, SHOPPER)
    slots, table = np.int64(shopper[0].slots), address + _SHOPPER_BYTES
    habits = array_at(table + slots * _SLOT_BYTES, _MOST_HABITS, HABIT)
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
    return _slot_of(user, key).habit


@inlined
def habit_of(user: UserFeatures, key: int) -> Any:
    return user.habits[habit_number(user, key)]


@inlined
def _slot_of(user: UserFeatures, key: int) -> Any:
    """Where the key is, or else would go."""
    at = scatter(key) & (len(user.slots) - 1)
    while (user.slots[at].key != key) & (user.slots[at].key != 0):
        at = (at + 1) & (len(user.slots) - 1)
    return user.slots[at]


@jitable
def summarise_orders(nodes: np.ndarray, work: Any, past: np.ndarray, refunded: np.ndarray, user: UserFeatures) -> None:
    """`past` is a history stream. `user` starts as an `empty_block`."""
    shopper = user.shopper[0]
    for row in past:
        prefetch(nodes, row * (row < len(nodes)))  # Times and lengths do no harm.
    _clear(user.habits[0])
    at, back = 0, np.int64(shopper.orders)
    while at < len(past):
        back, end = back - 1, at + HEADER + past[at + LENGTH]
        age = np.float32((shopper.latest - past[at + TIME]) / DAY_MS)
        weight, bit = fast_exp2(-age / 60), 1 << back if back < 63 else 0
        shopper.weight += weight
        shopper.lines += past[at + LENGTH]
        for row in past[at + HEADER : end]:
            item = nodes[row]
            _add_purchase(user, row, item.category, age, weight, bit)
            _add_purchase(user, item.category, -1, age, weight, bit)
            _add_purchase(user, brand_key(item), -1, age, weight, bit)
        at = end
    for row in refunded:
        habit = habit_of(user, row)
        habit.refunded = habit.times > 0
    _choose_favourites(work, user)


@inlined
def _add_purchase(user: UserFeatures, key: int, category: int, age: float, weight: float, bit: int) -> None:
    """Orders come oldest first. Whether a key is new is a toss-up, so this is written without a branch on it."""
    if key:
        shopper, slot = user.shopper[0], _slot_of(user, key)
        new = slot.key == 0
        _clear(user.habits[shopper.habits + 1])
        shopper.habits += new
        slot.key, slot.habit = key, slot.habit | shopper.habits * new
        habit = user.habits[slot.habit]
        another_order = new | (habit.last != age)
        habit.orders |= bit * another_order
        habit.times += another_order
        habit.weight += weight * np.float32(another_order)
        habit.first, habit.last, habit.category, habit.key = max(habit.first, age), age, category, key


@inlined
def _clear(habit: Any) -> None:
    habit.orders = habit.times = habit.weight = habit.first = habit.refunded = habit.last = habit.category = 0


@inlined
def _choose_favourites(work: Any, user: UserFeatures) -> None:
    shopper = user.shopper[0]
    for number in range(shopper.habits, 0, -1):
        is_item = user.habits[number].category >= 0
        shopper.items += is_item
        propose(work, number * is_item, purchase_rate(shopper, user.habits[number]))
    strongest = by_weight(work, FAVOURITES)[0][:FAVOURITES]
    shopper.favourite_count = len(strongest)
    for at in range(len(strongest)):
        favourite, habit = shopper.favourites[at], user.habits[strongest[at]]
        favourite.row, favourite.category, favourite.rate = habit.key, habit.category, purchase_rate(shopper, habit)
