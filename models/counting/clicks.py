"""Counts clicks into the nodes, and items viewed together or chosen one after the other into the links."""

import numpy as np

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import kernel
from sidecart.models.counting.decay import add_decayed
from sidecart.models.counting.link_space import link_to
from sidecart.models.tables.layout import Counts, record

CLICK_WEIGHTS = {"view": 1.0, "cart": 3.0}

# Only a shopper's latest view of an item counts, and their latest cart. `replaces` is the day of the one before.
NEW_CLICK = record(row="i8", weight="f8", day="f8", is_first="?", replaces="f8")
# Two items that one shopper viewed together, or else chose in this order.
NEW_PAIR = record(first="i8", second="i8", viewed="?")


@kernel
def count_clicks(counts: Counts, clicks: np.ndarray, pairs: np.ndarray) -> None:
    for click in clicks:
        node = counts.nodes[click.row]
        node.last_seen, counts.stale[click.row] = max(node.last_seen, click.day), True
        node.clicks += click.is_first
        if not click.is_first:
            add_decayed(counts, click.replaces, click.row, 0, 0.0, -click.weight)
        add_decayed(counts, click.day, click.row, 0, 0.0, click.weight)
    for pair in pairs:
        if pair.viewed:
            link_to(counts, pair.first, pair.second).viewed += 1
            link_to(counts, pair.second, pair.first).viewed += 1
            continue
        link_to(counts, pair.first, pair.second).after += 1
        a, b = counts.nodes[pair.first], counts.nodes[pair.second]
        if a.category and b.category and a.category != b.category:
            link_to(counts, int64(a.category), int64(b.category)).after += 1
        if a.type and b.type and a.type != b.type and (a.type != a.category or b.type != b.category):
            link_to(counts, int64(a.type), int64(b.type)).after += 1
