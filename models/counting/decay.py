"""Adds events to the decayed counts, each with the weight that its own time gives it.

A sum of such weights is the same in any order. An event that is far ahead of the shop's "now" would outweigh all the
others, so its weight is deferred until the shop gets there. That also covers the first shoppers after a quiet month.
"""

import numpy as np

from sidecart.models.compiled import inlined, jitable, kernel
from sidecart.models.counting.link_space import link_to
from sidecart.models.tables.layout import Counts
from sidecart.models.tables.links import slot_of

LEAD_DAYS = 1.0  # How far an event may be ahead of "now" and count at once.
MOST_DEFERRED = 1_000_000  # Only the two shoppers furthest ahead can have any. Past this, their weights are dropped.


@inlined
def add_decayed(counts: Counts, day: float, row: int, partner: int, sales: float, clicks: float) -> None:
    """Adds to a node; with a `partner`, to the link between the two; and with neither, to the shop's own orders."""
    shop = counts.shop[0]
    if day > shop.now + LEAD_DAYS:
        if shop.deferred < len(counts.deferred):
            entry = counts.deferred[shop.deferred]
            entry.day, entry.row, entry.partner, entry.sales, entry.clicks = day, row, partner, sales, clicks
            shop.deferred += 1
    elif partner:
        if slot_of(counts, counts.nodes[row], partner):  # It may have given way to a stronger link meanwhile.
            link_to(counts, row, partner).recent += sales * forward_weight(counts, day)
    elif row:
        _add_to_node(counts, np.float32(day), np.int64(row), np.float32(sales), np.float32(clicks))
    else:
        shop.recent += sales * forward_weight(counts, day)


@inlined
def forward_weight(counts: Counts, day: float) -> float:
    return np.exp2((day - counts.shop[0].landmark) / 60)


@jitable
def _add_to_node(counts: Counts, day: float, row: int, sales: float, clicks: float) -> None:
    """`clicks` is negative where a shopper's earlier click gives way to their latest."""
    node = counts.nodes[row]
    latest = max(node.decayed_to, day)
    waited, age = latest - node.decayed_to, latest - day
    node.sales_2d = decayed_sum(node.sales_2d, waited, sales, age, 2)
    node.sales_12d = decayed_sum(node.sales_12d, waited, sales, age, 12)
    node.sales_60d = decayed_sum(node.sales_60d, waited, sales, age, 60)
    node.clicks_2d = decayed_sum(node.clicks_2d, waited, clicks, age, 2)
    node.clicks_12d = decayed_sum(node.clicks_12d, waited, clicks, age, 12)
    node.decayed_to, counts.stale[row] = latest, True
    if sales:
        node.last_sold = max(node.last_sold, day)


@inlined
def decayed_sum(count: float, count_age: float, added: float, added_age: float, half_life: float) -> float:
    return max(count * np.exp2(-count_age / half_life) + added * np.exp2(-added_age / half_life), 0)


@kernel
def add_due(counts: Counts) -> None:
    """Adds the deferred weights that the clock has reached. The others are deferred again, and so close up."""
    waiting, counts.shop[0].deferred = counts.shop[0].deferred, 0
    for entry in counts.deferred[:waiting]:
        add_decayed(counts, entry.day, entry.row, entry.partner, entry.sales, entry.clicks)
