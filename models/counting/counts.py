"""Counts orders, clicks and refunds into the nodes and their links."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, kernel, part
from sidecart.models.counting.clock import DAY, tick
from sidecart.models.ranking.history import HEADER, LENGTH, TIME
from sidecart.models.simd.lanes import popcount
from sidecart.models.tables.layout import FAST_DAYS, KIND, MEDIUM_DAYS, SLOW_DAYS, Counts, record
from sidecart.models.tables.links import fading, link_to

_REACH = 128  # A line is paired with this many on either side, and longer orders count for less.
_MOST_REPEATS = 24  # Of one item or pair by one shopper. Beyond it, a habit tells no more about other shoppers.
_CART_LOOKS = 3
_WORDS = 4  # Of 64 bits, one bit for each past order.
_SAME_NEED_DAYS = 0.5  # Buying again this soon is neither a replenishment nor fresh demand.
_LEAD_DAYS, _LEADS, _FOLLOWERS = 14, 4, 4  # An order of few lines leads to the next, if that is of few lines too.

# A node of the order being counted, and what its shopper did with it before.
LINE = record(row="i4", times="i4", last="i8", orders=("i8", (_WORDS,)))


@part
def _wake(counts: Counts, row: int) -> Any:
    """Brings a node's decayed counts up to the clock."""
    node, clock = counts.nodes[row], np.float32(counts.shop[0].clock)
    elapsed = clock - node.stamp
    if elapsed:
        node.fast *= np.exp2(-elapsed / FAST_DAYS)
        node.medium *= np.exp2(-elapsed / MEDIUM_DAYS)
        node.looks *= np.exp2(-elapsed / MEDIUM_DAYS)
        node.glances *= np.exp2(-elapsed / FAST_DAYS)
        node.slow *= np.exp2(-elapsed / SLOW_DAYS)
    node.stamp = node.seen = clock
    counts.stale[row] = True
    return node


@part
def _recall(counts: Counts, past: np.ndarray, lines: np.ndarray, line_of: np.ndarray) -> None:
    at = number = 0
    while at < len(past):
        for position in range(at + HEADER, at + HEADER + past[at + LENGTH]):
            for row in (np.int32(past[position]), counts.nodes[past[position]].kind):
                if line_of[row]:
                    line, word, bit = lines[line_of[row] - 1], number // 64 % _WORDS, 1 << number % 64
                    line.times += not line.orders[word] & bit
                    line.orders[word] |= bit
                    line.last = past[at + TIME]
        at, number = at + HEADER + past[at + LENGTH], number + 1


@inlined
def _is_again(line: Any, ts: int) -> bool:
    return line.times > 0 and ts - line.last <= _SAME_NEED_DAYS * DAY


@inlined
def _count_sale(counts: Counts, line: Any, ts: int, weight: float, size: int) -> None:
    node = _wake(counts, line.row)
    if not node.orders:
        node.first_sold = node.stamp
    node.last_sold = node.stamp
    node.orders += weight
    if not _is_again(line, ts):
        node.fast += weight
        node.medium += weight
        node.slow += weight
    node.size += weight * size
    gap = (ts - line.last) / DAY
    if not line.times:
        node.shoppers += weight
    elif not _is_again(line, ts):
        node.repeats += weight
        node.log_gaps += weight * np.log2(gap)
        node.squared_log_gaps += weight * np.log2(gap) ** 2


@part
def _count_level(counts: Counts, lines: np.ndarray, first: int, end: int, ts: int) -> None:
    """Counts lines[first:end], which are all items or all kinds."""
    shop, fade = counts.shop[0], fading(counts.shop[0])
    weight = min(1.0, (2 * _REACH / max(end - first, 1)) ** 2)
    for i in range(first, end):
        line, node = lines[i], counts.nodes[lines[i].row]
        # A kind is a staple of many shoppers, so the bound on habits is for items alone.
        most = 64 * _WORDS if node.status == KIND else _MOST_REPEATS
        if line.times < most:
            _count_sale(counts, line, ts, weight, end - first)
        orders = shoppers = 0.0
        for j in range(max(first, i - _REACH), min(end, i + _REACH + 1)):
            before = 0
            for word in range(_WORDS):
                before += popcount(line.orders[word] & lines[j].orders[word])
            if i != j and before < min(most, 2 * _MOST_REPEATS):
                link = link_to(counts, line.row, lines[j].row, fade)
                again = before > 0 and _is_again(line, ts) and _is_again(lines[j], ts)
                link.orders += weight
                link.recent += weight / fade * (not again)
                link.shoppers += weight * (not before)
                link.close += weight / abs(i - j) * (not again)
                orders, shoppers = orders + weight, shoppers + weight * (not before)
        node.pair_orders += orders
        node.pair_shoppers += shoppers
        shop.pair_orders[np.int64(node.status == KIND)] += orders
        shop.pair_shoppers[np.int64(node.status == KIND)] += shoppers


@part
def _count_sequel(counts: Counts, lead: int, follower: int) -> None:
    """`follower` was chosen after `lead`."""
    fade, lead_kind, kind = fading(counts.shop[0]), counts.nodes[lead].kind, counts.nodes[follower].kind
    if lead and follower and lead != follower:
        link_to(counts, lead, follower, fade).after += 1
        if lead_kind and kind and lead_kind != kind:
            link_to(counts, lead_kind, kind, fade).after += 1


@kernel
def count_order(counts: Counts, order: np.ndarray, past: np.ndarray, lines: np.ndarray, line_of: np.ndarray) -> None:
    """`order` and `past` are history streams. `lines` (two an item) and `line_of` (by node) are zeroed scratch."""
    shop, ts, items = counts.shop[0], order[TIME], order[LENGTH]
    tick(shop, ts)
    shop.slow += 1 / fading(shop)
    end = items
    for i in range(items):
        row = order[HEADER + i]
        lines[i].row, line_of[row] = row, i + 1
        kind = counts.nodes[row].kind
        if kind and not line_of[kind]:
            lines[end].row, line_of[kind] = kind, end + 1
            end += 1
    _recall(counts, past, lines, line_of)
    _count_level(counts, lines, np.int64(0), items, ts)
    _count_level(counts, lines, items, end, ts)

    last = at = 0
    while at < len(past):
        last, at = at, at + HEADER + past[at + LENGTH]
    if at and items <= _FOLLOWERS and past[last + LENGTH] <= _LEADS and ts - past[last + TIME] < _LEAD_DAYS * DAY:
        for position in range(last + HEADER, at):
            for i in range(items):
                if not lines[i].times:
                    _count_sequel(counts, past[position], order[HEADER + i])
    for i in range(end):
        line_of[lines[i].row] = 0


@inlined
def _count_click(counts: Counts, ts: int, row: int, earlier: np.ndarray, viewing: bool) -> None:
    """`earlier` are the items viewed just before a view, or carted before a cart."""
    tick(counts.shop[0], ts)
    node, fade = _wake(counts, row), fading(counts.shop[0])
    node.views += 1
    node.looks += 1 if viewing else _CART_LOOKS
    node.glances += 1 if viewing else _CART_LOOKS
    if node.kind:
        _wake(counts, np.int64(node.kind))
    for other in earlier:
        if not viewing:
            _count_sequel(counts, other, row)
        elif other:
            link_to(counts, row, other, fade).viewed += 1
            link_to(counts, other, row, fade).viewed += 1


@kernel
def count_clicks(counts: Counts, clicks: np.ndarray) -> None:
    """For each: its time, whether it is a view, how many rows follow, its own row, and the earlier ones."""
    at = 0
    while at < len(clicks):
        end = at + 3 + clicks[at + 2]
        _count_click(counts, clicks[at], clicks[at + 3], clicks[at + 4 : end], clicks[at + 1] != 0)
        at = end
