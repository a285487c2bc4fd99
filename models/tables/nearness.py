"""What the order of an order's lines says: things that are picked one right after the other go together.

In a long order nearly everything is bought with everything else, so sharing an order says little, and being at most
two lines apart says much. The *near lift* is how many times more shoppers had a pair that near than chance would give.
"""

from typing import Any

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined
from sidecart.models.tables.layout import GROUP, ITEM, Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.statistics import finest_group

_CATEGORY_PRIOR = 500.0  # A type with this many near pairs speaks for itself as much as its category does.
_TYPE_PRIOR = 10.0  # The types' lift counts for as much as this many of two products' near pairs expected by chance.
_SHORT_ORDER, _LONG_ORDER = 3.0, 8.0  # Mean lines.
_ENOUGH_NEAR_PAIRS, _MOST_WEIGHT = 10_000.0, 0.87
# The lift that means nothing: just under 1, or for things of one family, what standing on one shelf gives them.
_NO_LIFT, _NO_LIFT_IN_FAMILY = 0.9, 2.0
_LEAST_EXCESS, _HIGHEST_LIFT = 0.05, 12.0  # The excess stays above zero, since its logarithm is taken.


@inlined
def lines_are_in_pick_order(shop: Any) -> bool:
    """They are not if the shop sorts them by id."""
    return shop.sorted_orders < 0.5 * shop.long_orders


@inlined
def weight_of_nearness(shop: Any) -> float:
    """The share of a complement's score that nearness decides: none where orders are sorted, short or few."""
    length = min(max((shop.lines / (shop.orders + 1) - _SHORT_ORDER) / (_LONG_ORDER - _SHORT_ORDER), 0.0), 1.0)
    evidence = shop.pair_near[ITEM] / (shop.pair_near[ITEM] + _ENOUGH_NEAR_PAIRS)
    return _MOST_WEIGHT * length * evidence * lines_are_in_pick_order(shop)


@inlined
def near_lift_of_types(model: Arrays, anchor: Any, item: Any) -> float:
    """The anchor's type borrows near pairs from its category, which has them with other categories' types only."""
    if not lines_are_in_pick_order(model.shop[0]):
        return 1.0
    anchor_type, item_type = finest_group(anchor), finest_group(item)
    seen, margin = link_between(model, anchor_type, item_type).near * 1.0, model.nodes[anchor_type].pair_near * 1.0
    if anchor.category and anchor_type != anchor.category and item.category != anchor.category:
        in_category = link_between(model, int64(anchor.category), item_type).near
        seen += _CATEGORY_PRIOR * in_category / (model.nodes[anchor.category].pair_near + 1)
        margin += _CATEGORY_PRIOR
    return (seen + 1) / (margin * model.nodes[item_type].pair_near / (model.shop[0].pair_near[GROUP] + 1e-3) + 1)


@inlined
def near_lift_of_pair(shop: Any, link: Any, anchor: Any, item: Any, lift_of_types: float) -> float:
    by_chance = anchor.pair_near * item.pair_near / (shop.pair_near[ITEM] + 1e-3)
    return (link.near + _TYPE_PRIOR * lift_of_types) / (by_chance + _TYPE_PRIOR)


@inlined
def excess_near_lift(near_lift: float, anchor: Any, item: Any) -> float:
    """What is above chance."""
    no_lift = _NO_LIFT_IN_FAMILY if anchor.family != 0 and anchor.family == item.family else _NO_LIFT
    return max(min(near_lift, _HIGHEST_LIFT) - no_lift, _LEAST_EXCESS)
