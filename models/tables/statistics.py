"""What the counts say about an item or a pair. Shortlists, features and training targets all use these formulas."""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.arithmetic import fast_exp2
from sidecart.models.compiled import inlined
from sidecart.models.intrinsics import prefetch
from sidecart.models.tables.layout import ON_SALE, Arrays
from sidecart.models.tables.links import link_between, prefetch_link

UNSOLD = 0.2  # The sales that an item is credited with before it has any.


@inlined
def decay(shop: Any, node: Any, half_life: float) -> float:
    """The factor that brings one of a node's decayed counts to today."""
    return fast_exp2((node.decayed_to - shop.now) / half_life)


@inlined
def recent_sales(shop: Any, node: Any) -> float:
    return node.sales_60d * decay(shop, node, 60)


@inlined
def recent_orders(shop: Any, link: Any) -> float:
    """Of a link, or of the shop itself."""
    return link.recent * shop.landmark_decay


@inlined
def share_of_category(shop: Any, item: Any, category: Any) -> float:
    """The item's part of its category's recent sales, with the last few weeks counting most."""
    sales = recent_sales(shop, item) + 2 * item.sales_12d * decay(shop, item, 12)
    whole = recent_sales(shop, category) + 2 * category.sales_12d * decay(shop, category, 12)
    return (sales + UNSOLD) / (whole + 1)


@inlined
def is_on_sale(shop: Any, node: Any) -> bool:
    return node.status == ON_SALE and node.last_seen >= shop.idle_before


class Affinity(NamedTuple):
    """How much an item goes with an anchor. It is that of their categories, or their own if either has none."""

    shoppers: float  # Who bought the two together.
    recent: float  # As a link's.
    lift: float  # How many times more orders the two share than chance would give,
    shopper_lift: float  # and how many times more shoppers.


@inlined
def affinity_nodes(model: Arrays, anchor: int, item: int, category: int) -> tuple[int, int]:
    anchor_category = model.nodes[anchor].category
    both = (anchor_category != 0) & (category != 0)
    return np.int64(anchor_category if both else anchor), np.int64(category if both else item)  # type: ignore[return-value]


@inlined
def affinity_of(model: Arrays, anchor: int, item: int, category: int) -> Affinity:
    """Chance comes from the margins of the pair counts rather than from sales, since a large order pairs everything."""
    row, partner = affinity_nodes(model, anchor, item, category)
    shop, link, a, b = model.shop[0], link_between(model, row, partner), model.nodes[row], model.nodes[partner]
    lift = link.orders * shop.pair_orders[a.level] / (a.pair_orders * b.pair_orders + 1e-3)
    shopper_lift = link.shoppers * shop.pair_shoppers[a.level] / (a.pair_shoppers * b.pair_shoppers + 1e-3)
    return Affinity(link.shoppers, link.recent, lift, shopper_lift)


@inlined
def prefetch_affinity(model: Arrays, anchor: int, item: int, category: int) -> None:
    row, partner = affinity_nodes(model, anchor, item, category)
    prefetch_link(model, row, partner)
    prefetch(model.nodes, partner)


@inlined
def is_complement(settings: Any, affinity: Affinity) -> bool:
    return (
        (affinity.shoppers >= settings.complement_shoppers)
        & (affinity.lift >= settings.complement_lift)
        & (affinity.shopper_lift >= settings.complement_shopper_lift)
    )


@inlined
def complement_fit(settings: Any, affinity: Affinity) -> float:
    """`is_complement` by degrees, from 0.03 to 1."""
    support = min(affinity.shoppers / settings.complement_shoppers, 1.0)
    excess = min(
        affinity.lift / settings.complement_lift, affinity.shopper_lift / settings.complement_shopper_lift, 1.0
    )
    return 0.03 + 0.97 * (support * excess**3) ** 2


@inlined
def is_substitute(settings: Any, link: Any) -> bool:
    """Viewed together, but hardly ever bought together."""
    return (
        link.viewed >= settings.substitute_viewers and link.orders * settings.substitute_viewers_per_order < link.viewed
    )


@inlined
def is_same_family(a: Any, b: Any) -> bool:
    return a.family != 0 and a.family == b.family


def by_demand(nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows, most wanted first. The order does not depend on today's date."""
    items = nodes.take(rows)
    wanted = items["sales_12d"] + 0.1 * items["sales_60d"] + 0.05 * items["clicks_12d"]
    with np.errstate(divide="ignore"):  # Logarithms, since counts may have decayed below what a float can hold.
        demand = np.log2(wanted) + items["decayed_to"] / 12
    return rows[np.lexsort((-items["orders"], -demand))]
