"""What the counts say about one node. Shortlists, features and training targets all use these formulas."""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import fast_exp2, int64
from sidecart.models.compiled import inlined
from sidecart.models.tables.layout import ON_SALE, PARENT_ONLY

UNSOLD = 0.2  # The sales that an item is credited with before it has any.


@inlined
def product_of(nodes: np.ndarray, row: int) -> int:
    """The row that has an item's counts: its parent's if it is a variant."""
    return int64(nodes[row].product_row) or int64(row)


@inlined
def finest_group(node: Any) -> int:
    """Its type, or else its category, or 0."""
    return int64(node.type or node.category)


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
def share_of_group(shop: Any, item: Any, group: Any) -> float:
    """The item's part of its type's or category's recent sales, with the last few weeks counting most."""
    sales = recent_sales(shop, item) + 2 * item.sales_12d * decay(shop, item, 12)
    whole = recent_sales(shop, group) + 2 * group.sales_12d * decay(shop, group, 12)
    return min((sales + UNSOLD) / (whole + 1), 1.0)


@inlined
def is_listable(shop: Any, node: Any) -> bool:
    """Whether it is a product that a list may hold, as itself or as one of its variants."""
    for_sale = node.status == ON_SALE or node.status == PARENT_ONLY
    return for_sale and node.last_seen >= shop.idle_before and not node.is_fee and not node.product_row


@inlined
def is_on_trial(settings: Any, shop: Any, item: Any) -> bool:
    """A new item is shown now and then, until it has sold, drawn clicks or had its time."""
    untested = item.orders < settings.trial_orders and item.clicks < 10 * settings.trial_orders
    return untested and shop.now - item.listed_at < settings.trial_days


def by_demand(nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows, most wanted first."""
    return rows[demand_order(nodes, rows)]


def demand_order(nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The places of the rows in that order, which does not depend on today's date."""
    items = nodes.take(rows)
    wanted = items["sales_12d"] + 0.1 * items["sales_60d"] + 0.05 * items["clicks_12d"]
    with np.errstate(divide="ignore"):  # Logarithms, since counts may have decayed below what a float can hold.
        demand = np.log2(wanted) + items["decayed_to"] / 12
    return np.lexsort((-items["orders"], -demand))
