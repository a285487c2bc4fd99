"""What the anchors' shortlists say, merged into one small table for the query.

Sources read their candidates off it, and it tells which anchor a candidate goes with best. That spares looking up a
link for every pair of anchor and candidate.
"""

from typing import Any

from sidecart.models.arithmetic import int64, scatter
from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.workspace import SUPPORTS
from sidecart.models.tables.layout import ITEM, Arrays
from sidecart.models.tables.statistics import finest_group

_CATEGORY_PRIOR_ORDERS = 100.0  # A type with this many orders speaks for itself as much as its category does.
_MOST_IN_CART = 64


@inlined
def support_of(work: Any, row: int) -> Any:
    """Entry 0, which is all zeros, if no anchor supports the row."""
    return work.supports[work.support_index[_place_of(work, row)]]


@inlined
def may_be_supported(work: Any, group: int, row: int) -> bool:
    """False for most products that no older anchor supports by their group, nor any by themselves.

    It is quick to tell.
    """
    index, mask = work.support_index, len(work.support_index) - 1
    return (index[scatter(row) & mask] != 0) | ((index[scatter(group) & mask] != 0) & (work.anchor_count > 1))


@jitable
def merge_shortlists(model: Arrays, work: Any, held: Any) -> None:
    """`held` are the rows of the anchors and the cart."""
    for entry in work.supports[1 : work.support_count + 1]:
        work.support_index[entry.place] = 0
    work.support_count = 0
    for row in held[-_MOST_IN_CART:]:
        product = model.nodes[model.nodes[row].product_row or row]
        for group in (product.type, product.category):
            if group:
                _entry_for(work, int64(group), False).in_cart += 1
    for number in range(work.anchor_count):
        anchor = work.anchors[number]
        node, depth = model.nodes[anchor.row], 80 if number == 0 else 96 // work.anchor_count
        if node.level == ITEM:  # A category stands in for an anchor that the model lacks.
            _add(work, model.shortlists[anchor.row], depth, number, anchor.weight, True)
        group, own = finest_group(node), 1.0
        if node.category and group != node.category:
            own = model.nodes[group].orders / (model.nodes[group].orders + _CATEGORY_PRIOR_ORDERS)
            _add(work, model.shortlists[node.category], depth // 3, number, anchor.weight * (1 - own), False)
        _add(work, model.shortlists[group], depth * 3 // 5, number, anchor.weight * own, False)


@inlined
def _add(work: Any, shortlist: Any, depth: int, anchor: int, scale: float, is_item: bool) -> None:
    for at in range(depth):
        if not shortlist.rows[at]:
            break
        entry, weight = _entry_for(work, int64(shortlist.rows[at]), is_item), scale * shortlist.weights[at]
        entry.total += weight
        if weight > entry.best:
            entry.best, entry.anchor = weight, anchor


@inlined
def _entry_for(work: Any, row: int, is_item: bool) -> Any:
    place = _place_of(work, row)
    if not work.support_index[place]:
        work.support_index[place] = work.support_count = min(work.support_count + 1, SUPPORTS - 1)
        entry = work.supports[work.support_count]
        entry.row, entry.place, entry.is_item = row, place, is_item
        entry.total = entry.best = entry.anchor = entry.in_cart = 0
    return work.supports[work.support_index[place]]


@inlined
def _place_of(work: Any, row: int) -> int:
    at = scatter(row) & (len(work.support_index) - 1)
    while work.support_index[at] and work.supports[work.support_index[at]].row != row:
        at = (at + 1) & (len(work.support_index) - 1)
    return at
