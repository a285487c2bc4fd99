"""What a shopper's past comes to: a habit for each item, kind and brand. Made once per purchase, not per click."""

import math
from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, part, prefetch, rough_exp2, rough_log2, scatter
from sidecart.models.counting.clock import DAY
from sidecart.models.ranking.history import HEADER, LENGTH, TIME
from sidecart.models.ranking.workspace import drain, pool
from sidecart.models.tables.layout import SLOW_DAYS, WIDTH, floats, ints, record

MOST_LINES = 4000  # So that habits can be numbered in 16 bits.
FAVOURITES = 224
_DURABLE_SHOPPERS, _DURABLE_REPEATS = 20.0, 0.02
_KNOWN_GAP_REPEATS = 3.0
# An item is held back while hardly anyone would buy it again: this many deviations short of the usual log2(gap).
_HELD_DEVIATIONS, _LEAST_DEVIATION, _DEVIATION_DOUBT = 3.0, 0.3, 4.0

# Habit 0 is empty, and stands for anything never bought. Ages are days before the shopper's latest order.
HABIT = record(
    key="i4",  # A node's row, or a brand's hash negated.
    kind="i4",
    orders="i8",  # Bit n: it was in the nth latest order.
    times="f4",
    weight="f4",  # `times` at the slow half-life.
    first="f4",
    last="f4",
    refunded="f4",
)

SHOPPER = record(
    latest="i8",
    orders="f4",
    weight="f4",
    lines="f4",
    items="f4",
    span="f4",
    habits="i4",
    liked="i4",
    favourites=ints(FAVOURITES),  # Habits of items, strongest first.
    emphasis=floats(WIDTH),  # The user vector, squared.
    taste=floats(WIDTH),
)


@inlined
def brand_key(node: Any) -> int:
    """Loyalty is to a brand within a kind: a shop's own label is on everything."""
    return -int(node.brand ^ node.kind) if node.brand else 0


@inlined
def _place(index: np.ndarray, habits: np.ndarray, key: int) -> int:
    at = scatter(key) & (len(index) - 1)
    while index[at] and habits[index[at]].key != key:
        at = (at + 1) & (len(index) - 1)
    return at


@inlined
def habit_of(index: np.ndarray, habits: np.ndarray, key: int) -> int:
    return index[_place(index, habits, key)]


@part
def digest(nodes: np.ndarray, work: Any, past: np.ndarray, refunded: np.ndarray, into: Any) -> None:
    """`into.places` is zeroed, its size a power of two above the number of habits. `into.shopper` has its totals."""
    shopper, index, habits = into.shopper[0], into.places, into.habits
    at, back = 0, np.int64(shopper.orders)
    for row in past:
        prefetch(nodes, row * (row < len(nodes)), 0, 1)  # Times and lengths do no harm.
    while at < len(past):
        back -= 1
        age = (shopper.latest - past[at + TIME]) / DAY
        weight, bit = rough_exp2(-max(age, 0.0) / SLOW_DAYS), 1 << back if back < 63 else 0
        shopper.weight += weight
        shopper.span = max(shopper.span, age)
        shopper.lines += past[at + LENGTH]
        for position in range(at + HEADER, at + HEADER + past[at + LENGTH]):
            node = nodes[past[position]]
            for key in (np.int64(past[position]), np.int64(node.kind), np.int64(brand_key(node))):
                if not key:
                    continue
                place = _place(index, habits, key)
                if not index[place]:
                    shopper.habits += 1
                    index[place] = shopper.habits
                    habits[index[place]].key, habits[index[place]].first = key, age
                    habits[index[place]].kind = node.kind if key > 0 else key
                habit = habits[index[place]]
                if not habit.times or habit.last != np.float32(age):
                    habit.orders |= bit
                    habit.times += 1
                    habit.weight += weight
                    habit.last = age
        at += HEADER + past[at + LENGTH]
    for row in refunded:
        habit = habits[habit_of(index, habits, row)]
        habit.refunded = habit.times > 0
    for number in range(shopper.habits, 0, -1):
        if habits[number].key != habits[number].kind:
            shopper.items += 1
            pool(work, number, rate(shopper, habits[number]))
    for number in work.pool_order[: min(drain(work), FAVOURITES)]:
        shopper.favourites[shopper.liked] = number
        shopper.liked += 1


@inlined
def rate(shopper: Any, habit: Any) -> float:
    """The chance that it is in this shopper's next order."""
    return (habit.weight + 0.1 * habit.times) / (shopper.weight + 0.1 * shopper.orders + 2)


@inlined
def is_durable(node: Any) -> bool:
    """Many have bought it, and hardly anyone twice."""
    return node.shoppers >= _DURABLE_SHOPPERS and node.repeats < _DURABLE_REPEATS * node.shoppers


@inlined
def usual_gap(habit: Any, node: Any, kind: Any) -> float:
    """Days until it is needed again, or 0 if nobody knows: the shopper's own pace, drawn towards everyone's."""
    crowd = node if node.repeats >= _KNOWN_GAP_REPEATS else kind
    votes = logs = 0.0
    if crowd.repeats >= _KNOWN_GAP_REPEATS:
        votes, logs = 1.0, crowd.log_gaps / crowd.repeats
    if habit.first - habit.last >= 1:
        votes += habit.times - 1
        logs += (habit.times - 1) * rough_log2((habit.first - habit.last) / (habit.times - 1))
    return rough_exp2(logs / votes) if votes else 0.0


@inlined
def is_held(habit: Any, node: Any, kind: Any, idle: float) -> bool:
    """Whether an item that the shopper has bought can't be wanted yet. `idle` is days since their latest order."""
    crowd = node if node.repeats >= _KNOWN_GAP_REPEATS else kind
    scatter_of_gaps = max(crowd.squared_log_gaps - crowd.log_gaps**2 / max(crowd.repeats, 1), 0) + _DEVIATION_DOUBT
    deviation = max(math.sqrt(scatter_of_gaps / (crowd.repeats + 1)), _LEAST_DEVIATION)
    return is_durable(node) or habit.last + idle < rough_exp2(-_HELD_DEVIATIONS * deviation) * usual_gap(
        habit, node, kind
    )
