"""Takes back the rows of items that will not be wanted again, so that a shop's turnover does not fill the memory."""

import numpy as np

from sidecart.models.compiled import kernel
from sidecart.models.counting.graph import Graph
from sidecart.models.counting.link_space import release
from sidecart.models.tables.layout import CLICKED_ONLY, CLOCK_QUORUM, FREE, ITEM, Counts

# Until there are this many to free, an idle item keeps its counts, and has them still if it ever comes back.
LEAST_ROWS, LEAST_SHARE = 50_000, 0.1


def sweep(graph: Graph) -> np.ndarray:
    """Frees idle items, and ids that only a shopper or two have clicked on. Returns their rows."""
    model, nodes = graph.model, graph.model.nodes.rows
    dead = (
        (nodes["last_seen"] < model.shop.rows["idle_before"][0]) & (nodes["level"] == ITEM) & (nodes["status"] != FREE)
    )
    dead |= (nodes["status"] == CLICKED_ONLY) & (nodes["clicks"] < CLOCK_QUORUM)
    dead[nodes["product_row"][~dead]] = False
    rows = np.flatnonzero(dead)
    if len(rows) < max(LEAST_ROWS, LEAST_SHARE * len(nodes)):
        return rows[:0]
    with graph.counts(0) as counts:
        _release_links(counts, rows)
    slots = np.flatnonzero(dead[model.partners.rows.clip(0)])
    model.partners.put(slots, 0)
    model.links.put(slots, 0)
    deferred = graph.deferred.rows
    graph.deferred.put(np.flatnonzero(dead[deferred["row"]] | dead[deferred["partner"]]), 0)
    for table, fields in (
        (model.shortlists, ["rows", "rising", "rivals"]),
        (model.members, ["rows", "on_trial"]),
        (model.neighbours, ["poincare", "graph", "embedding", "similar"]),
        (model.shop, ["best_sellers"]),
    ):
        for field in fields:
            struck = dead[table.rows[field]]
            table.rows[field][struck] = 0
            table.changed |= struck.any(axis=1)
    model.opinions.put(rows[rows < len(model.opinions)], 0)
    for table in model.by_node:
        table.put(rows, 0)
    for row in rows.tolist():
        model.names.assign(row, None)
        model.entries.put(row, None)
    return rows


@kernel
def _release_links(counts: Counts, rows: np.ndarray) -> None:
    for row in rows:
        release(counts, counts.nodes[row].link_start, counts.nodes[row].link_slots)
