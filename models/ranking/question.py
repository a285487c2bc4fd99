"""Queries as kernels get them: a batch is three arrays, of questions, of their items and of their clicks."""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.compiled import part
from sidecart.models.counting.clock import DAY
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.habits import SHOPPER, who_at
from sidecart.models.ranking.workspace import CLICKS, LEADS, TRAIL
from sidecart.models.simd.memory import prefetch
from sidecart.models.tables.layout import NEIGHBOURS, NODE, SHORTLIST, Arrays, record

QUESTION = record(
    now="i8",
    who="i8",  # An address.
    anchors="i8",  # How many items are anchors,
    held="i8",  # how many with the cart, which follows,
    keys="i8",  # and how many then are the groups and families of those that the model lacks.
    views="i8",  # How many clicks are views,
    moves="i8",  # and how many then are carts and uncarts. Each run is oldest first.
)
CLICK = record(row="i4", kind="i4", ts="i8")

_VISIT_DAYS, _LEAST_WEIGHT = 0.25, 0.1
_SHOPPER, _NODE, _SHORTLIST, _NEIGHBOURS = (each.itemsize for each in (SHOPPER, NODE, SHORTLIST, NEIGHBOURS))


class Items(NamedTuple):
    """One query's."""

    anchors: np.ndarray
    held: np.ndarray  # The anchors and the cart.
    keys: np.ndarray


@part
def foresee(model: Arrays, question: Any, rows: np.ndarray) -> None:
    """Asks for what the next query will read first, to come while this one is being scored."""
    prefetch(who_at(question.who).shopper, 0, 0, _SHOPPER)
    for row in rows[: question.held]:
        prefetch(model.nodes, row, 0, _NODE)
    for row in rows[: question.anchors][-LEADS:]:
        prefetch(model.shortlists, row, 0, _SHORTLIST)
        prefetch(model.neighbours, row, 0, _NEIGHBOURS)


@part
def read_anchors(model: Arrays, work: Any, anchors: np.ndarray, first_place: int) -> None:
    work.leads = work.browsed = work.lead_rows[0] = 0
    work.lead_places[0], work.lead_weights[0] = -1, 1
    for place in range(len(anchors) - 1, -1, -1):
        row = anchors[place]
        if row and work.leads < LEADS:
            work.lead_rows[work.leads], work.lead_places[work.leads] = row, first_place + place
            work.leads += 1
        work.browsed |= model.nodes[row].views > 0


@part
def read_clicks(work: Any, now: int, views: np.ndarray, moves: np.ndarray) -> None:
    """Merges the clicks, dates the anchors by them, and finds the trail of views that led there."""
    view, move = len(views) - 1, len(moves) - 1
    work.clicks, work.trail = min(len(views) + len(moves), CLICKS), 0
    for lead in range(1, work.leads):
        work.lead_weights[lead] = 0
    for at in range(work.clicks):
        moved = view < 0 or (move >= 0 and moves[move].ts >= views[view].ts)
        click = moves[move] if moved else views[view]
        view, move = view - (not moved), move - moved
        age = np.float32(max(now - click.ts, 0) * (1 / DAY))
        work.click_rows[at], work.click_kinds[at], work.click_ages[at] = click.row, click.kind, age
        fresh, anchored = 1 / (1 + age / _VISIT_DAYS), False
        for lead in range(work.leads):
            if work.lead_rows[lead] == click.row:
                anchored, work.lead_weights[lead] = True, max(work.lead_weights[lead], fresh)
        if work.trail < TRAIL and click.row and not anchored and click.kind == source.VIEW:
            work.trail_rows[work.trail], work.trail_weights[work.trail] = click.row, fresh
            work.trail += 1
    # The lines of an order may have had no clicks. A cart item has had one, though it may be too old to be here.
    undated = _LEAST_WEIGHT if work.clicks == CLICKS else 1
    for lead in range(1, work.leads):
        work.lead_weights[lead] = max(work.lead_weights[lead] or undated, _LEAST_WEIGHT)
