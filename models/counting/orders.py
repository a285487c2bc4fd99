"""Counts one order into the nodes and their links.

What an order adds depends on the shopper's other orders, whether earlier or later, and never on which came first.
"""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import count_bits, int64
from sidecart.models.compiled import inlined, jitable, kernel
from sidecart.models.counting.decay import LEAD_DAYS, add_decayed, forward_weight
from sidecart.models.counting.link_space import link_to
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.history import HEADER, LENGTH, TIME
from sidecart.models.tables.layout import Counts, record
from sidecart.models.tables.statistics import product_of

NEAR_LINES = 2
REACH = 128  # A line is paired with this many on either side, and longer orders count for less.
# Buying again within one period is neither a replenishment nor fresh demand, so it adds to no decayed count.
PERIOD_MS = DAY_MS // 2
_WORDS, _BITS = 4, 63  # One bit for each of the shopper's stored orders.

# A node of the order, and what its shopper has done with it in their other orders.
LINE = record(
    row="i8",
    is_finest="?",  # A product, or the finest group of one. Only such partners count towards a node's margins.
    learned="i8",  # How many of those orders the model has learned, and the latest one's period.
    latest="i8",
    stored="i8",  # How many are in the shopper's state,
    orders=("i8", (_WORDS,)),  # which those are,
    same_period=("i8", (_WORDS,)),  # and which of them fall in this order's period.
    near=("i8", (2, _WORDS)),  # A bit for each line that was near it: in this order, and in the others.
    before="i8",  # Periods back to the nearest earlier one, or 0; and on to the nearest later one.
    after="i8",
    again="?",  # Whether any falls in this order's period.
)


@kernel
def count_order(
    counts: Counts, order: np.ndarray, lines: np.ndarray, items: int, others: np.ndarray, line_of: np.ndarray
) -> None:
    """`lines` are the order's `items` products and then their groups, with the first four fields filled in.

    `order` and `others`, the shopper's other orders, are history streams. `line_of` is zeroed scratch, with a place for
    each node.
    """
    period = order[TIME] // PERIOD_MS
    day = period * PERIOD_MS / DAY_MS - counts.shop[0].origin
    for number in range(len(lines)):
        line_of[lines[number].row] = number + 1
    _recall(counts, period, others, lines, line_of)
    _mark_near(counts.nodes, order, lines, line_of, int64(0))
    _mark_near(counts.nodes, others, lines, line_of, int64(1))
    for line in lines:
        line_of[line.row] = 0
    add_decayed(counts, day, 0, 0, 1.0, 0.0)
    counts.shop[0].counted_orders += 1
    _count_level(counts, lines[:items], int64(0), day)
    _count_level(counts, lines[items:], items, day)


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
            for row in _ladder(counts.nodes, item):
                if line_of[row]:
                    line = lines[line_of[row] - 1]
                    line.stored += not line.orders[word] & bit
                    line.orders[word] |= bit
                    line.same_period[word] |= bit * (periods_later == 0)
                    _note_purchase(line, periods_later)
        at, number = end, number + 1


@inlined
def _ladder(nodes: np.ndarray, item: int) -> tuple[int, int, int]:
    product = product_of(nodes, item)
    return product, int64(nodes[product].type), int64(nodes[product].category)


@jitable
def _mark_near(nodes: np.ndarray, orders: np.ndarray, lines: np.ndarray, line_of: np.ndarray, which: int) -> None:
    at = 0
    while at < len(orders):
        first, at = at + HEADER, at + HEADER + orders[at + LENGTH]
        for position in range(first, at):
            for row in _ladder(nodes, orders[position]):
                if not line_of[row]:
                    continue
                for item in orders[max(position - NEAR_LINES, first) : min(position + NEAR_LINES + 1, at)]:
                    for other in _ladder(nodes, item):
                        number = line_of[other] - 1
                        if number >= 0:
                            lines[line_of[row] - 1].near[which, number // _BITS % _WORDS] |= 1 << number % _BITS


@inlined
def _note_purchase(line: Any, periods_later: int) -> None:
    if periods_later < 0:
        line.before = min(line.before or -periods_later, -periods_later)
    elif periods_later > 0:
        line.after = min(line.after or periods_later, periods_later)
    else:
        line.again = True


@jitable
def _count_level(counts: Counts, lines: np.ndarray, first: int, day: float) -> None:
    """`lines` are all products or all groups, and start at number `first` among the order's."""
    shop, weight = counts.shop[0], min(1.0, (2 * REACH / max(len(lines), 1)) ** 2)
    is_due, recent = day <= shop.now + LEAD_DAYS, weight * forward_weight(counts, min(day, shop.now + LEAD_DAYS))
    for i in range(len(lines)):
        line, node = lines[i], counts.nodes[lines[i].row]
        _count_sale(counts, line, day, weight, len(lines))
        for j in range(max(0, i - REACH), min(len(lines), i + REACH + 1)):
            partner = counts.nodes[lines[j].row]
            if i == j or node.category == lines[j].row or partner.category == line.row:
                continue
            other, link = lines[j], link_to(counts, line.row, lines[j].row)
            shoppers = weight * (not _is_forgotten(line, other) and not _in_common(line.orders, other.orders))
            word, bit = (first + j) // _BITS % _WORDS, 1 << (first + j) % _BITS
            near = (line.near[0, word] & ~line.near[1, word] & bit != 0) * weight * (not _is_forgotten(line, other))
            link.near += near
            link.orders += weight
            link.shoppers += shoppers
            link.close += weight / abs(i - j)
            if other.is_finest:
                add_to_margins(shop, node, line.is_finest, weight, shoppers, near)
            if not _in_common(line.same_period, other.same_period):
                if is_due:
                    link.recent += recent
                else:
                    add_decayed(counts, day, line.row, other.row, weight, 0.0)


@inlined
def add_to_margins(shop: Any, node: Any, is_finest: bool, orders: float, shoppers: float, near: float) -> None:
    node.pair_orders = max(node.pair_orders + orders, 0)  # Rounding must not take an emptied group below 0.
    node.pair_shoppers = max(node.pair_shoppers + shoppers, 0)
    node.pair_near = max(node.pair_near + near, 0)
    if is_finest:
        shop.pair_orders[node.level] += orders
        shop.pair_shoppers[node.level] += shoppers
        shop.pair_near[node.level] += near


@inlined
def _is_forgotten(line: Any, other: Any) -> bool:
    """Both were in orders that the shopper's state has dropped. They may have met there, so this is no first time."""
    return line.learned > line.stored and other.learned > other.stored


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
