"""A shopper's habits: how often and how lately they have bought each product, type, category and brand."""

from typing import Any

from sidecart.models.arithmetic import fast_exp2, fast_log2
from sidecart.models.compiled import inlined
from sidecart.models.tables.layout import Arrays, record
from sidecart.models.tables.statistics import finest_group

# Ages are days before the shopper's latest order. A habit of something that they never bought is all zeros.
HABIT = record(
    orders="i8",  # Bit n: it was in their nth latest order.
    times="i2",
    refunded="i1",
    disliked="i1",  # Returned and not bought since, or rated badly.
    weight="f4",  # `times` at a half-life of 60 days.
    first="f4",
    last="f4",
    key="i4",  # What it is a habit of.
    category="i4",  # Of a product; -1 for anything else.
    variant="i4",  # The one that they bought last.
    by_recency="f4",  # `times`, with the nth latest order counting 1 / n,
    places="f4",  # and the numbers of its lines in them, weighted likewise.
)

_KNOWN_GAP_REPEATS = 3.0  # With fewer repeat purchases, a node's own gaps say too little.
_LEAST_DEVIATION, _DEVIATION_DOUBT = 0.3, 4.0


@inlined
def purchase_rate(shopper: Any, habit: Any) -> float:
    """The chance that it is in this shopper's next order."""
    return (habit.weight + 0.1 * habit.times) / (shopper.weight + 0.1 * shopper.orders + 2)


@inlined
def gap_node(model: Arrays, row: int) -> Any:
    """The node whose gaps between purchases stand for everyone's: the product, or its type."""
    item = model.nodes[row]
    return model.nodes[row if item.repeats >= _KNOWN_GAP_REPEATS else finest_group(item)]


@inlined
def usual_gap(habit: Any, everyone: Any, unknown: float) -> float:
    """Days until it is needed again: the geometric mean of the shopper's own gaps, with everyone's as one more."""
    known, span = everyone.repeats >= _KNOWN_GAP_REPEATS, habit.first - habit.last
    gaps = habit.times - 1 if span >= 1 else 0.0
    logs = known * everyone.log_gaps / max(everyone.repeats, 1) + gaps * fast_log2(max(span, 1) / max(gaps, 1))
    return fast_exp2(logs / max(known + gaps, 1)) if known + gaps > 0 else unknown


@inlined
def soonest_rebuy(settings: Any, habit: Any, everyone: Any) -> float:
    """Days before which hardly anyone would buy it again. Regular goods have a small spread, and so wait longer."""
    squares = everyone.squared_log_gaps - everyone.log_gaps**2 / max(everyone.repeats, 1)
    deviation = max(((max(squares, 0) + _DEVIATION_DOUBT) / (everyone.repeats + 1)) ** 0.5, _LEAST_DEVIATION)
    return fast_exp2(-settings.rebuy_deviations * deviation) * usual_gap(habit, everyone, 0.0)


@inlined
def is_durable(settings: Any, node: Any) -> bool:
    """Many have bought it, and hardly anyone twice."""
    return (node.repeats < settings.durable_repeat_share * node.shoppers) & (node.shoppers >= settings.durable_shoppers)
