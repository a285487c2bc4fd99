"""Counts one order into the nodes and their links.

What an order adds depends on the shopper's other orders, whether earlier or later, and never on which came first.
"""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import count_bits
from sidecart.models.compiled import inlined, jitable, kernel
from sidecart.models.counting.decay import LEAD_DAYS, add_decayed, forward_weight
from sidecart.models.counting.link_space import link_to
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.history import HEADER, LENGTH, TIME
from sidecart.models.tables.layout import Counts, record

REACH = 128  # A line is paired with this many on either side, and longer orders count for less.
# Buying again within one period is neither a replenishment nor fresh demand, so it adds to no decayed count.
PERIOD_MS = DAY_MS // 2
_WORDS, _BITS = 4, 63  # One bit for each of the shopper's stored orders.

# A node of the order, and what its shopper has done with it in their other orders.
LINE = record(
    row="i8",
    learned="i8",  # How many of those orders the model has learned, and the latest one's period.
    latest="i8",
    stored="i8",  # How many are in the shopper's state,
    orders=("i8", (_WORDS,)),  # which those are,
    same_period=("i8", (_WORDS,)),  # and which of them fall in this order's period.
    before="i8",  # Periods back to the nearest earlier one, or 0; and on to the nearest later one.
    after="i8",
    again="?",  # Whether any falls in this order's period.
)


@kernel
def count_order(
    counts: Counts, ts: int, lines: np.ndarray, items: int, others: np.ndarray, line_of: np.ndarray
) -> None:
    """`lines` are the order's `items` and then their categories, with the first three fields filled in.

    `others` is a history stream of the shopper's other orders. `line_of` is zeroed scratch, with a place for each node.
    """
    period = ts // PERIOD_MS
    day = period * PERIOD_MS / DAY_MS - counts.shop[0].origin
    for number in range(len(lines)):
        line_of[lines[number].row] = number + 1
    _recall(counts, period, others, lines, line_of)
    for line in lines:
        line_of[line.row] = 0
    add_decayed(counts, day, 0, 0, 1.0, 0.0)
    _count_level(counts, lines[:items], day)
    _count_level(counts, lines[items:], day)


@jitable
def _recall(counts: Counts, period: int, others: np.ndarray, lines: np.ndarray, line_of: np.ndarray) -> None:
    for line in lines:
        if line.learned:
            _note_purchase(line, line.latest - period)
    at = number = 0
    while at < len(others):
        end, periods_later = at + HEADER + others[at + LENGTH], others[at + TIME] // PERIOD_MS - period
        word, bit = number // _BITS % _WORDS, 1 << number % _BITS
        for item in others[at + HEADER : end]:
            for row in (item, np.int64(counts.nodes[item].category)):
                if line_of[row]:
                    line = lines[line_of[row] - 1]
                    line.stored += not line.orders[word] & bit
                    line.orders[word] |= bit
                    line.same_period[word] |= bit * (periods_later == 0)
                    _note_purchase(line, periods_later)
        at, number = end, number + 1


@inlined
def _note_purchase(line: Any, periods_later: int) -> None:
    if periods_later < 0:
        line.before = min(line.before or -periods_later, -periods_later)
    elif periods_later > 0:
        line.after = min(line.after or periods_later, periods_later)
    else:
        line.again = True


@jitable
def _count_level(counts: Counts, lines: np.ndarray, day: float) -> None:
    """`lines` are all items or all categories."""
    shop, weight = counts.shop[0], min(1.0, (2 * REACH / max(len(lines), 1)) ** 2)
    is_due, recent = day <= shop.now + LEAD_DAYS, weight * forward_weight(counts, min(day, shop.now + LEAD_DAYS))
    for i in range(len(lines)):
        line, node = lines[i], counts.nodes[lines[i].row]
        _count_sale(counts, line, day, weight, len(lines))
        for j in range(max(0, i - REACH), min(len(lines), i + REACH + 1)):
            if i == j:
                continue
            other, link = lines[j], link_to(counts, line.row, lines[j].row)
            shoppers = weight * _is_first_together(line, other)
            link.orders += weight
            link.shoppers += shoppers
            link.close += weight / abs(i - j)
            add_to_margins(shop, node, weight, shoppers)
            if not _in_common(line.same_period, other.same_period):
                if is_due:
                    link.recent += recent
                else:
                    add_decayed(counts, day, line.row, other.row, weight, 0.0)


@inlined
def add_to_margins(shop: Any, node: Any, orders: float, shoppers: float) -> None:
    node.pair_orders = max(node.pair_orders + orders, 0)  # Rounding must not take an emptied category below 0.
    node.pair_shoppers = max(node.pair_shoppers + shoppers, 0)
    shop.pair_orders[node.level] += orders
    shop.pair_shoppers[node.level] += shoppers


@inlined
def _is_first_together(line: Any, other: Any) -> bool:
    """If both were in orders that the shopper's state has dropped, they may have met there, so the answer is no."""
    forgotten = line.learned > line.stored and other.learned > other.stored
    return not forgotten and not _in_common(line.orders, other.orders)


@inlined
def _in_common(orders: np.ndarray, other_orders: np.ndarray) -> int:
    common = 0
    for word in range(_WORDS):
        common += count_bits(orders[word] & other_orders[word])
    return common


@inlined
def _count_sale(counts: Counts, line: Any, day: float, weight: float, size: int) -> None:
    node = counts.nodes[line.row]
    node.first_sold = min(node.first_sold, day) if node.orders else day
    node.last_seen, counts.stale[line.row] = max(node.last_seen, day), True
    node.orders += weight
    node.order_lines += weight * size
    if line.again:
        return
    add_decayed(counts, day, line.row, 0, weight, 0.0)
    if not line.before and not line.after:
        node.shoppers += weight
    # An order that falls between two others splits the gap between them in two.
    _count_gap(node, line.before, weight)
    _count_gap(node, line.after, weight)
    if line.before and line.after:
        _count_gap(node, line.before + line.after, -weight)


@inlined
def _count_gap(node: Any, periods: int, weight: float) -> None:
    if periods:
        log_days = np.log2(periods * PERIOD_MS / DAY_MS)
        node.repeats += weight
        node.log_gaps += weight * log_days
        node.squared_log_gaps += weight * log_days**2
