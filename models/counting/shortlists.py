"""The work that depends on the anchor alone: each node's best partners, each kind's best sellers, and the shop's."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, kernel, part
from sidecart.models.tables.layout import KIND, MEDIUM_DAYS, ON_SALE, POPULAR, SLOW_DAYS, SOLD_OUT, Arrays
from sidecart.models.tables.links import decayed, fading, fit, is_substitute, kinship, on_sale
from sidecart.models.tables.model import Model

# A new item that several shoppers bought, most of them with this anchor, is shown before the ranker would dare.
_RISING_DAYS, _RISING_SHOPPERS, _RISING_SHARE = 3.0, 2.5, 0.6
UNSOLD = 0.2  # The sales that an item is credited with before it has any.
_LOOK = 0.05  # Of a sale.


@inlined
def _insert(best: Any, row: int, weight: float) -> None:
    at = len(best.rows) - 1
    if weight > best.weights[at]:
        while at and weight > best.weights[at - 1]:
            best.rows[at], best.weights[at] = best.rows[at - 1], best.weights[at - 1]
            at -= 1
        best.rows[at], best.weights[at] = row, weight


@part
def _list_partners(model: Arrays, row: int) -> None:
    shop, node, best = model.shop[0], model.nodes[row], model.shortlists[row]
    fade, rising = fading(shop), 0
    for at in range(len(best.rows)):
        best.rows[at] = best.weights[at] = best.rising[at % len(best.rising)] = 0
    scale = 1 / (node.slow * decayed(shop, node, SLOW_DAYS) + 0.1 * node.shoppers + 1)
    for slot in range(node.start, node.start + node.slots):
        partner, link = model.partners[slot], model.links[slot]
        weight = scale * (
            link.recent * fade + 0.1 * link.shoppers + 0.3 * (link.close + link.after) + 0.05 * link.viewed
        )
        if not partner or (weight <= best.weights[-1] and link.shoppers < _RISING_SHOPPERS) or is_substitute(link):
            continue
        other = model.nodes[partner]
        if node.family and node.family == other.family:
            continue
        if (
            shop.clock - other.first_sold < _RISING_DAYS
            and link.shoppers >= max(_RISING_SHOPPERS, _RISING_SHARE * other.shoppers)
            and other.status != KIND
        ):
            # The newest are kept: the others have had longer to earn a place.
            if rising < len(best.rising):
                best.rising[rising], rising = partner, rising + 1
            else:
                oldest = np.int64(best.rising[1] < best.rising[0])
                best.rising[oldest] = max(best.rising[oldest], partner)
        broad, lift, shopper_lift = kinship(model, row, partner, other.kind)
        _insert(best, partner, weight * fit(model.links[broad], lift, shopper_lift))


@inlined
def share(shop: Any, item: Any, kind: Any) -> float:
    """The item's part of its kind's recent sales."""
    sales = item.slow * decayed(shop, item, SLOW_DAYS) + 2 * item.medium * decayed(shop, item, MEDIUM_DAYS)
    whole = kind.slow * decayed(shop, kind, SLOW_DAYS) + 2 * kind.medium * decayed(shop, kind, MEDIUM_DAYS)
    return (sales + UNSOLD) / (whole + 1)


@kernel
def _list_nodes(model: Arrays, rows: np.ndarray, scratch: np.ndarray) -> None:
    shop, kept = model.shop[0], scratch[0]
    for row in rows:
        _list_partners(model, row)
        if model.nodes[row].status == KIND:
            best = model.members[model.nodes[row].shelf]
            scratch[0] = best
            for at in range(len(best.rows)):
                best.rows[at] = best.weights[at] = 0
            for member in kept.rows:
                item = model.nodes[member]
                if item.kind == row and on_sale(shop, item):
                    _insert(best, member, share(shop, item, model.nodes[row]))
    for row in rows:
        item = model.nodes[row]
        if item.kind and on_sale(shop, item):
            best, listed = model.members[model.nodes[item.kind].shelf], False
            for member in best.rows:
                listed |= member == row
            if not listed:
                _insert(best, row, share(shop, item, model.nodes[item.kind]))


def by_demand(nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Most wanted first. The order does not depend on the clock."""
    items = nodes.take(rows)
    with np.errstate(divide="ignore"):  # Logarithms, since counts may have decayed below what a float can hold.
        demand = np.log2(items["medium"] + 0.1 * items["slow"] + _LOOK * items["looks"]) + items["stamp"] / MEDIUM_DAYS
    return rows[np.argsort(-demand, kind="stable")]


def relist(model: Model, rows: np.ndarray) -> None:
    """Remakes the lists that these nodes' new counts bear on.

    Decay keeps the order of items that did not sell, so a list of best sellers needs only its old self and `rows`.
    """
    nodes = model.nodes.rows
    kinds = np.unique(nodes["kind"][rows])
    rows = np.union1d(rows, kinds[kinds > 0])
    _list_nodes(model.arrays(), rows, model.members.rows[:1].copy())
    model.nodes.changed[rows] = model.shortlists.changed[rows] = model.members.changed[nodes["shelf"][kinds]] = True

    contenders = np.union1d(rows, model.shop.rows["popular"][0])
    wanted = nodes["orders"][contenders] + nodes["views"][contenders] > 0
    best = by_demand(nodes, contenders[wanted & np.isin(nodes["status"][contenders], (ON_SALE, SOLD_OUT))])[:POPULAR]
    model.shop.put(0, np.pad(best, (0, POPULAR - len(best))), "popular")
