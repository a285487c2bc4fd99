"""How much two products go together, by the evidence on the pair itself, on their types and on their categories.

Evidence is thin for a product and thick for its category. So each rung of that ladder is smoothed towards the one
above it, on the candidate's side and then on the anchor's:

    lift(category, category) -> lift(anchor's category, type) -> lift(type, type)
"""

from typing import Any, NamedTuple

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.nearness import (
    excess_near_lift,
    lines_are_in_pick_order,
    near_lift_of_types,
    weight_of_nearness,
)
from sidecart.models.tables.statistics import finest_group, recent_orders, recent_sales, share_of_group

# The rung above counts for as much as this many orders expected by chance, and this many of the anchor's own.
_PRIOR_EXPECTED, _PRIOR_SALES = 3.0, 20.0
# Two items are expected to share at least this part of the orders that independent sales would give them. That floor
# fades once the shop has counted more than _FEW_PAIRS, which is twice the pairs that one order can add.
_LEAST_OF_INDEPENDENT, _FEW_PAIRS = 0.75, 2.0**17
LEAST_RELEVANCE = 0.08  # Below it, an item has nothing to do with an anchor.


class Affinity(NamedTuple):
    shoppers: float  # Who bought the two together.
    chance: float  # The share of the anchor's recent orders that had the other.
    lift: float  # How many times more orders the two share than chance would give;
    shopper_lift: float  # the same, counting each shopper once;
    near_lift: float  # and counting only shoppers who had them at most two lines apart.


@inlined
def _before_any_orders(near_lift: float) -> Affinity:
    """The prior at the top of the ladder. The near lift has a smoothing of its own, and is only handed down."""
    return Affinity(0.0, 0.0, 1.0, 1.0, near_lift)


@inlined
def pair_affinity(model: Arrays, row: int, partner: int) -> Affinity:
    """By the link between two nodes of one level, and nothing else."""
    shop, a, b = model.shop[0], model.nodes[row], model.nodes[partner]
    by_chance = a.pair_near * b.pair_near / (shop.pair_near[a.level] + 1e-3)
    near_lift = (link_between(model, int64(row), int64(partner)).near + 1) / (by_chance + 1)
    return _smoothed(model, int64(row), int64(partner), _before_any_orders(near_lift), 0.0)


@inlined
def have_group_affinity(anchor: Any, item: Any) -> bool:
    return finest_group(anchor) != 0 and finest_group(item) != 0 and finest_group(anchor) != finest_group(item)


@inlined
def group_affinity(model: Arrays, anchor: Any, item: Any) -> Affinity:
    """Between the types of two nodes that `have_group_affinity`. Either may itself be a type or a category."""
    anchor_type, item_type = finest_group(anchor), finest_group(item)
    found = _before_any_orders(near_lift_of_types(model, anchor, item))
    if not anchor.category or not item.category or anchor.category == item.category:
        return _smoothed(model, anchor_type, item_type, found, 1.0)
    found = _smoothed(model, int64(anchor.category), int64(item.category), found, 0.0)
    if item_type != item.category:
        share = share_of_group(model.shop[0], model.nodes[item_type], model.nodes[item.category])
        prior = Affinity(found.shoppers, found.chance * share, found.lift, found.shopper_lift, found.near_lift)
        found = _smoothed(model, int64(anchor.category), item_type, prior, 1.0)
    if anchor_type != anchor.category:
        found = _smoothed(model, anchor_type, item_type, found, 1.0)
    return found


@inlined
def affinity_of(model: Arrays, anchor: int, row: int) -> Affinity:
    """That of two products' types, or their own where they have no different types."""
    a, b = model.nodes[anchor], model.nodes[row]
    return group_affinity(model, a, b) if have_group_affinity(a, b) else pair_affinity(model, anchor, row)


@inlined
def best_affinity(settings: Any, shop: Any, of_types: Affinity, own: Affinity) -> Affinity:
    """Two products' own affinity overrules their types' only if it is much the stronger.

    A moderate lift between two products is often no more than one store's range, or one kind of household.
    """
    overrules = own.lift >= settings.overruling_lift and own.shoppers >= settings.complement_shoppers
    return own if overrules and not is_complement(settings, shop, of_types) else of_types


@inlined
def _smoothed(model: Arrays, row: int, partner: int, prior: Affinity, trust: float) -> Affinity:
    """Chance comes from the margins of the pair counts rather than from sales, since a large order pairs everything."""
    shop, link, a, b = model.shop[0], link_between(model, row, partner), model.nodes[row], model.nodes[partner]
    orders = a.pair_orders * b.pair_orders / (shop.pair_orders[a.level] + 1e-3) + 1e-9
    # One wholesale order can hold most of a small shop's pairs, which would raise the lift of every other pair.
    least = _LEAST_OF_INDEPENDENT * min(_FEW_PAIRS / (shop.pair_orders[a.level] + 1), 1.0)
    orders = max(orders, least * a.orders * b.orders / (shop.counted_orders + 1))
    shoppers = a.pair_shoppers * b.pair_shoppers / (shop.pair_shoppers[a.level] + 1e-3) + 1e-9
    weight, sales = trust * _PRIOR_EXPECTED, trust * _PRIOR_SALES
    return Affinity(
        max(link.shoppers, prior.shoppers * weight / (shoppers + weight)),
        (recent_orders(shop, link) + sales * prior.chance) / (recent_sales(shop, a) + 2 + sales),
        (link.orders + weight * prior.lift) / (orders + weight),
        (link.shoppers + weight * prior.shopper_lift) / (shoppers + weight),
        prior.near_lift,
    )


@inlined
def _excess(settings: Any, shop: Any, affinity: Affinity) -> float:
    """1 or more where the lifts pass a complement's thresholds."""
    excess = min(affinity.lift / settings.complement_lift, affinity.shopper_lift / settings.complement_shopper_lift)
    return max(excess, affinity.near_lift / settings.complement_near_lift * lines_are_in_pick_order(shop))


@inlined
def is_complement(settings: Any, shop: Any, affinity: Affinity) -> bool:
    return (affinity.shoppers >= settings.complement_shoppers) & (_excess(settings, shop, affinity) >= 1)


@inlined
def complement_fit(settings: Any, shop: Any, affinity: Affinity) -> float:
    """`is_complement` by degrees, from 0.03 to 1."""
    support = min(affinity.shoppers / settings.complement_shoppers, 1.0)
    return 0.03 + 0.97 * (support * min(_excess(settings, shop, affinity), 1.0) ** 3) ** 2


@inlined
def relevance(settings: Any, shop: Any, affinity: Affinity, anchor: Any, item: Any) -> float:
    """How much likelier the anchor makes a shopper's own item."""
    nearness = weight_of_nearness(shop)
    by_orders = complement_fit(settings, shop, affinity) * min(affinity.lift, 10.0) / 2
    return (1 - nearness) ** 2 * by_orders + nearness * excess_near_lift(affinity.near_lift, anchor, item) ** 3


@inlined
def closeness(settings: Any, shop: Any, affinity: Affinity) -> float:
    """From 1 for things that merely share a trolley, up to 8 for those that shoppers pick one right after the other."""
    return min(max(affinity.near_lift / settings.complement_near_lift * lines_are_in_pick_order(shop), 1.0), 8.0)
