"""What a shopper's past comes to: a habit for each item, kind and brand. Made once per purchase, not per click."""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.compiled import inlined, part, scatter
from sidecart.models.counting.clock import DAY
from sidecart.models.ranking.history import HEADER, LENGTH, TIME
from sidecart.models.ranking.pool import drain
from sidecart.models.ranking.workspace import MOST_HABITS, MOST_LINES, POOL
from sidecart.models.simd.lanes import LANES, Lanes, ranks, rough_exp2, rough_log2, single, sqrt, where
from sidecart.models.simd.memory import array_at, locator, prefetch, put, take
from sidecart.models.tables.layout import SLOW_DAYS, WIDTH, floats, ints, record

FAVOURITES = 224
_DURABLE_SHOPPERS, _DURABLE_REPEATS = 20.0, 0.02
_KNOWN_GAP_REPEATS = 3.0
# An item is held back while hardly anyone would buy it again: this many deviations short of the usual log2(gap).
_HELD_DEVIATIONS, _LEAST_DEVIATION, _DEVIATION_DOUBT = 3.0, 0.3, 4.0

# Habit 0 is empty, and stands for anything never bought. Ages are days before the shopper's latest order.
HABIT = record(
    orders="i8",  # Bit n: it was in the nth latest order.
    times="f4",
    weight="f4",  # `times` at the slow half-life.
    first="f4",
    last="f4",
    refunded="f4",
    kind="i4",  # Of an item; -1 for a kind or a brand.
)

SHOPPER = record(
    latest="i8",
    orders="f4",
    slots="i4",  # A power of two, above the number of habits.
    weight="f4",
    lines="f4",
    items="f4",
    reach="i4",  # How many buckets past its own a key may lie.
    habits="i4",
    liked="i4",
    favourites=ints(FAVOURITES),  # Items, strongest habit first.
    favourite_kinds=ints(FAVOURITES),
    favourite_rates=floats(FAVOURITES),
    emphasis=floats(WIDTH),  # The user vector, squared.
    taste=floats(WIDTH),
)

_SHOPPER, _HABIT = SHOPPER.itemsize, HABIT.itemsize
_BUCKET, _NO_KEY = 16, -(1 << 31)
_locate = locator(_BUCKET)


def slots_for(lines: int) -> int:
    """A line makes three habits at most."""
    return max(1 << (3 * lines + 1).bit_length(), _BUCKET)


MOST_BYTES = _SHOPPER + slots_for(MOST_LINES) * 8 + (MOST_HABITS + 1) * _HABIT


class Who(NamedTuple):
    """A shopper's digested past. The four lie end to end in memory, so that one address stands for them."""

    shopper: np.ndarray
    keys: np.ndarray  # A hash table of nodes' rows, and of brands' hashes negated. Slot 0 is never used.
    numbers: np.ndarray  # By slot: the key's habit.
    habits: np.ndarray


@inlined
def who_at(address: int) -> Who:
    shopper = array_at(address, 1, SHOPPER)
    slots, keys = np.int64(shopper[0].slots), address + _SHOPPER
    habits = array_at(keys + 8 * slots, MOST_HABITS + 1, HABIT)
    return Who(shopper, array_at(keys, slots, np.int32), array_at(keys + 4 * slots, slots, np.int32), habits)


@inlined
def size_of(who: Who) -> int:
    return _SHOPPER + 8 * len(who.keys) + (who.shopper[0].habits + 1) * _HABIT


@inlined
def brand_key(node: Any) -> Lanes:
    """Loyalty is to a brand within a kind: a shop's own label is on everything."""
    return where(node.brand != 0, 0 - (node.brand ^ node.kind), 0)


@inlined
def _bucket(who: Who, key: Lanes, step: int) -> Lanes:
    return (scatter(key) + step) * _BUCKET & (len(who.keys) - 1)


@inlined
def habit_of(who: Who, key: Lanes) -> Lanes:
    number = key * 0
    for step in range(who.shopper[0].reach + 1):
        number |= who.numbers[_locate(who.keys, _bucket(who, key, step), key)]
    return number


@inlined
def _slot_for(who: Who, key: int) -> int:
    """Where the key is, or else where it can go."""
    step = 0
    while True:
        first = _bucket(who, key, step)
        found = _locate(who.keys, first, key)
        slot = where(found != 0, found, _locate(who.keys, first, 0))
        if slot:
            return slot
        step += 1
        who.shopper[0].reach = max(who.shopper[0].reach, step)


@inlined
def _clear(habit: Any) -> None:
    habit.orders = habit.times = habit.weight = habit.first = habit.refunded = habit.last = habit.kind = 0


@part
def digest(nodes: np.ndarray, work: Any, past: np.ndarray, refunded: np.ndarray, who: Who) -> None:
    """`who.shopper` is zero but for its first three fields. Whether a key is new is a toss-up, so no branch asks."""
    shopper, habits = who.shopper[0], who.habits
    for row in past:
        prefetch(nodes, row * (row < len(nodes)), 0, 1)  # Times and lengths do no harm.
    for slot in range(len(who.keys)):
        who.keys[slot] = who.numbers[slot] = 0
    who.keys[0] = _NO_KEY
    _clear(habits[0])
    at, back, count = 0, np.int64(shopper.orders), 0
    while at < len(past):
        back -= 1
        age = single((shopper.latest - past[at + TIME]) / DAY)
        weight, bit = rough_exp2(-max(age, 0.0) / SLOW_DAYS), 1 << back if back < 63 else 0
        shopper.weight += weight
        shopper.lines += past[at + LENGTH]
        for row in past[at + HEADER : at + HEADER + past[at + LENGTH]]:
            node = nodes[row]
            for key, kind in ((row, np.int64(node.kind)), (np.int64(node.kind), -1), (np.int64(brand_key(node)), -1)):
                if key:
                    slot = _slot_for(who, key)
                    new = who.keys[slot] == 0
                    _clear(habits[count + 1])
                    count += new
                    number = where(new, count, who.numbers[slot])
                    who.keys[slot], who.numbers[slot], work.habit_keys[number] = key, number, key
                    habit = habits[number]
                    again = new | (habit.last != age)
                    habit.orders |= bit * again
                    habit.times += single(again)
                    habit.weight += weight * single(again)
                    habit.first, habit.last, habit.kind = where(new, age, habit.first), age, kind
        at += HEADER + past[at + LENGTH]
    shopper.habits = count
    for row in refunded:
        habit = habits[habit_of(who, row)]
        habit.refunded = habit.times > 0
    _choose_favourites(work, shopper, habits)


@inlined
def _choose_favourites(work: Any, shopper: Any, habits: np.ndarray) -> None:
    items = 0
    for number in range(shopper.habits, 0, -1):
        work.pool_rows[min(items, POOL - 1)] = number
        items += habits[number].kind >= 0
    shopper.items, work.pooled = items, min(items, POOL - 1)
    for first in range(0, work.pooled, LANES):
        numbers = where(ranks() < work.pooled - first, take(work.pool_rows, first), 0)
        put(work.pool_weights, first, rate(shopper, habits[numbers]))
    shopper.liked = min(drain(work), FAVOURITES)
    for at in range(shopper.liked):
        number = work.pool_order[at]
        shopper.favourites[at], shopper.favourite_kinds[at] = work.habit_keys[number], habits[number].kind
        shopper.favourite_rates[at] = rate(shopper, habits[number])


@inlined
def rate(shopper: Any, habit: Any) -> Lanes:
    """The chance that it is in this shopper's next order."""
    return (habit.weight + 0.1 * habit.times) / (shopper.weight + 0.1 * shopper.orders + 2)


@inlined
def is_durable(node: Any) -> Lanes:
    """Many have bought it, and hardly anyone twice."""
    return (node.shoppers >= _DURABLE_SHOPPERS) & (node.repeats < _DURABLE_REPEATS * node.shoppers)


@inlined
def crowd_of(nodes: np.ndarray, rows: Lanes, kinds: Lanes) -> Any:
    """Whose gaps between purchases stand for everyone's: the item's own, or its kind's."""
    return nodes[where(nodes[rows].repeats >= _KNOWN_GAP_REPEATS, rows, kinds)]


@inlined
def usual_gap(habit: Any, crowd: Any, unknown: float) -> Lanes:
    """Days until it is needed again: the shopper's own pace, drawn towards everyone's."""
    known, span = crowd.repeats >= _KNOWN_GAP_REPEATS, habit.first - habit.last
    gaps = where(span >= 1, habit.times - 1, 0.0)
    logs = known * crowd.log_gaps / max(crowd.repeats, 1) + gaps * rough_log2(max(span, 1) / max(gaps, 1))
    return where(known + gaps > 0, rough_exp2(logs / max(known + gaps, 1)), unknown)


@inlined
def is_held(habit: Any, node: Any, crowd: Any, idle: float) -> Lanes:
    """Whether an item that the shopper has bought can't be wanted yet. `idle` is days since their latest order."""
    squares = crowd.squared_log_gaps - crowd.log_gaps * crowd.log_gaps / max(crowd.repeats, 1)
    deviation = max(sqrt((max(squares, 0) + _DEVIATION_DOUBT) / (crowd.repeats + 1)), _LEAST_DEVIATION)
    soonest = rough_exp2(-_HELD_DEVIATIONS * deviation) * usual_gap(habit, crowd, 0.0)
    return is_durable(node) | (habit.last + idle < soonest)
