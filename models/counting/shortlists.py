"""Work that is done ahead of any query: each node's best partners, and each category's and the shop's best sellers."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, jitable, kernel
from sidecart.models.intrinsics import prefetch
from sidecart.models.tables.layout import BEST_SELLERS, CATEGORY, ITEM, ON_SALE, SOLD_OUT, Arrays
from sidecart.models.tables.model import Model
from sidecart.models.tables.statistics import (
    affinity_of,
    by_demand,
    complement_fit,
    is_on_sale,
    is_same_family,
    is_substitute,
    recent_orders,
    recent_sales,
    share_of_category,
)


def update_shortlists(model: Model, rows: np.ndarray) -> None:
    """Remakes the lists that these nodes' new counts bear on.

    Decay keeps the order of items that did not sell, so a list of best sellers needs only its old self and `rows`.
    """
    nodes = model.nodes.rows
    categories = np.unique(nodes["category"][rows])
    rows = np.union1d(rows, categories[categories > 0])
    _list_nodes(model.arrays(), rows, model.members.rows[:1].copy())
    model.nodes.changed[rows] = model.shortlists.changed[rows] = True
    model.members.changed[nodes["members_row"][categories]] = True

    contenders = np.union1d(rows, model.shop.rows["best_sellers"][0])
    wanted = nodes["orders"][contenders] + nodes["clicks"][contenders] > 0
    best = by_demand(nodes, contenders[wanted & np.isin(nodes["status"][contenders], (ON_SALE, SOLD_OUT))])[
        :BEST_SELLERS
    ]
    model.shop.put(0, np.pad(best, (0, BEST_SELLERS - len(best))), "best_sellers")


@kernel
def _list_nodes(model: Arrays, rows: np.ndarray, scratch: np.ndarray) -> None:
    for row in rows:
        _list_partners(model, row)
        if model.nodes[row].level == CATEGORY:
            members = model.members[model.nodes[row].members_row]
            scratch[0] = members
            _clear(members)
            for member in scratch[0].rows:
                if model.nodes[member].category == row:
                    _offer_to_category(model, np.int64(member))
    for row in rows:
        _offer_to_category(model, row)


@jitable
def _offer_to_category(model: Arrays, row: int) -> None:
    shop, item = model.shop[0], model.nodes[row]
    if item.category and is_on_sale(shop, item):
        category = model.nodes[item.category]
        members, listed = model.members[category.members_row], False
        for member in members.rows:
            listed |= member == row
        if not listed:
            _insert(members, row, share_of_category(shop, item, category))


@jitable
def _list_partners(model: Arrays, row: int) -> None:
    """A partner's weight is about the chance that it is bought with the node, times its fit as a complement."""
    settings, shop, node, best = model.settings[0], model.shop[0], model.nodes[row], model.shortlists[row]
    _clear(best)
    best.rising[0] = best.rising[1] = 0
    slots = range(node.link_start, node.link_start + node.link_slots)
    for slot in slots:
        prefetch(model.nodes, model.partners[slot])
    scale = 1 / (recent_sales(shop, node) + 0.1 * node.shoppers + 1)
    for slot in slots:
        partner, link = model.partners[slot], model.links[slot]
        other = model.nodes[partner]
        if not partner or is_substitute(settings, link) or is_same_family(node, other):
            continue
        evidence = (
            recent_orders(shop, link) + 0.1 * link.shoppers + 0.3 * (link.close + link.after) + 0.05 * link.viewed
        )
        if scale * evidence > best.weights[-1]:  # The fit is at most 1.
            fit = complement_fit(settings, affinity_of(model, row, partner, other.category))
            _insert(best, partner, scale * evidence * fit)
        if node.level == ITEM and _is_rising(settings, shop, link, other):
            oldest = np.int64(best.rising[1] < best.rising[0])  # The others have had longer to earn a place.
            best.rising[oldest] = max(best.rising[oldest], partner)


@inlined
def _is_rising(settings: Any, shop: Any, link: Any, item: Any) -> bool:
    """A new item that several shoppers bought, most of them with this anchor."""
    enough = max(settings.rising_shoppers, settings.rising_share * item.shoppers)
    return link.shoppers >= enough and shop.now - item.first_sold < settings.rising_days


@inlined
def _clear(best: Any) -> None:
    for at in range(len(best.rows)):
        best.rows[at] = best.weights[at] = 0


@inlined
def _insert(best: Any, row: int, weight: float) -> None:
    at = len(best.rows) - 1
    if weight > best.weights[at]:
        while at and weight > best.weights[at - 1]:
            best.rows[at], best.weights[at] = best.rows[at - 1], best.weights[at - 1]
            at -= 1
        best.rows[at], best.weights[at] = row, weight
