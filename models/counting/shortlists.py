"""The work that depends on the anchor alone: each node's best partners, each kind's best sellers, and the shop's."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, kernel, part
from sidecart.models.simd.lanes import LANES, bits, flags, lowest_bit, popcount, ranks, where
from sidecart.models.simd.memory import prefetch, put, take
from sidecart.models.tables.layout import KIND, MEDIUM_DAYS, ON_SALE, POPULAR, SLOW_DAYS, SOLD_OUT, Arrays
from sidecart.models.tables.links import MOST_SLOTS, decayed, expect, fading, fit, is_substitute, kin, kinship, on_sale
from sidecart.models.tables.model import Model

# A new item that several shoppers bought, most of them with this anchor, is shown before the ranker would dare.
_RISING_DAYS, _RISING_SHOPPERS, _RISING_SHARE = 3.0, 2.5, 0.6
UNSOLD = 0.2  # The sales that an item is credited with before it has any.
_LOOK = 0.05  # Of a sale.
_HALVINGS = 11  # Of the range of a float, which leaves an eighth of a doubling.


@inlined
def _insert(best: Any, row: int, weight: float) -> None:
    at = len(best.rows) - 1
    if weight > best.weights[at]:
        while at and weight > best.weights[at - 1]:
            best.rows[at], best.weights[at] = best.rows[at - 1], best.weights[at - 1]
            at -= 1
        best.rows[at], best.weights[at] = row, weight


@inlined
def _note_rising(best: Any, partner: int) -> None:
    """The newest are kept: the others have had longer to earn a place."""
    oldest = np.int64(best.rising[1] < best.rising[0])
    best.rising[oldest] = max(best.rising[oldest], partner)


@part
def _weigh_partners(model: Arrays, row: int, weights: np.ndarray) -> None:
    """One weight for each of the node's slots."""
    shop, node, best = model.shop[0], model.nodes[row], model.shortlists[row]
    fade, scale = fading(shop), 1 / (node.slow * decayed(shop, node, SLOW_DAYS) + 0.1 * node.shoppers + 1)
    partners = model.partners[node.start : node.start + node.slots]
    for first in range(0, len(partners), LANES):
        prefetch(model.nodes, take(partners, first), 0, 1)
    for first in range(0, len(partners), LANES):
        expect(model, *kin(model.nodes, row, take(partners, first), model.nodes[take(partners, first)].kind))
    for first in range(0, len(partners), LANES):
        rows = take(partners, first)
        other, link = model.nodes[rows], model.links[(ranks() + (node.start + first)) * (rows != 0)]
        shoppers, fitting = link.shoppers, (rows != 0) & ~is_substitute(link)
        fitting &= (other.family != node.family) | (node.family == 0)
        weight = link.recent * fade + 0.1 * shoppers + 0.3 * (link.close + link.after) + 0.05 * link.viewed
        broad, lift, shopper_lift = kinship(model, row, rows, other.kind)
        put(weights, first, where(fitting, scale * weight * fit(model.links[broad], lift, shopper_lift), 0))
        if node.status != KIND and flags(shoppers >= _RISING_SHOPPERS):
            fitting &= shop.clock - other.first_sold < _RISING_DAYS
            rising = flags(fitting & (shoppers >= max(_RISING_SHOPPERS, _RISING_SHARE * other.shoppers)))
            while rising:
                _note_rising(best, partners[first + lowest_bit(rising)])
                rising &= rising - 1


@inlined
def _threshold(weights: np.ndarray, wanted: int) -> float:
    """A weight that a few more than `wanted` exceed, so that the rest need not be tried."""
    low, high = 0, np.int64(bits(1e30))
    for _ in range(_HALVINGS * (len(weights) > wanted)):
        middle, above = (low + high) // 2, 0
        for first in range(0, len(weights), LANES):
            above += popcount(flags(bits(take(weights, first)) > middle))
        low, high = where(above >= wanted, middle, low), where(above >= wanted, high, middle)
    return np.int32(low).view(np.float32)  # type: ignore[return-value]


@part
def _list_partners(model: Arrays, row: int, weights: np.ndarray) -> None:
    node, best = model.nodes[row], model.shortlists[row]
    for at in range(len(best.rows)):
        best.rows[at] = best.weights[at] = best.rising[at % len(best.rising)] = 0
    _weigh_partners(model, row, weights)
    least = _threshold(weights[: node.slots], len(best.rows))
    for first in range(0, node.slots, LANES):
        waiting = flags(take(weights, first) > least)
        while waiting:
            slot, waiting = first + lowest_bit(waiting), waiting & (waiting - 1)
            _insert(best, model.partners[node.start + slot], weights[slot])


@inlined
def share(shop: Any, item: Any, kind: Any) -> float:
    """The item's part of its kind's recent sales."""
    sales = item.slow * decayed(shop, item, SLOW_DAYS) + 2 * item.medium * decayed(shop, item, MEDIUM_DAYS)
    whole = kind.slow * decayed(shop, kind, SLOW_DAYS) + 2 * kind.medium * decayed(shop, kind, MEDIUM_DAYS)
    return (sales + UNSOLD) / (whole + 1)


@kernel
def _list_nodes(model: Arrays, rows: np.ndarray, scratch: np.ndarray, weights: np.ndarray) -> None:
    shop, kept = model.shop[0], scratch[0]
    for row in rows:
        _list_partners(model, row, weights)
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
    _list_nodes(model.arrays(), rows, model.members.rows[:1].copy(), np.zeros(MOST_SLOTS, np.float32))
    model.nodes.changed[rows] = model.shortlists.changed[rows] = model.members.changed[nodes["shelf"][kinds]] = True

    contenders = np.union1d(rows, model.shop.rows["popular"][0])
    wanted = nodes["orders"][contenders] + nodes["views"][contenders] > 0
    best = by_demand(nodes, contenders[wanted & np.isin(nodes["status"][contenders], (ON_SALE, SOLD_OUT))])[:POPULAR]
    model.shop.put(0, np.pad(best, (0, POPULAR - len(best))), "popular")
