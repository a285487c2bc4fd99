"""Gathers the items that the ranker will score. The rules are applied here, so a barred item takes nobody's place."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, part, prefetch, scatter
from sidecart.models.counting.clock import DAY
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.habits import HABIT, habit_of, is_durable, is_held, rate
from sidecart.models.ranking.workspace import (
    BARRED,
    CLICKS,
    INDEX,
    LEADS,
    REQUEST_HEADER,
    TRAIL,
    TRAIL_PARTNERS,
    R,
    drain,
    pool,
)
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.tables.layout import KIND, LINK, MEMBERS, NODE, SLOW_DAYS, Arrays
from sidecart.models.tables.links import decayed, fading, find, fit, is_substitute, lifts, on_sale

# The most that each source may take of the candidates. Pairs take what is left.
_VIEWED_SHARE, _HABITS_SHARE, _KINDS_SHARE, _NEIGHBOURS_SHARE, _POPULAR_SHARE = 0.3, 0.3, 0.4, 0.05, 0.05
_TRAIL_SHARE = 0.15
_VISIT_DAYS, _LEAST_WEIGHT = 0.25, 0.1
_SUBSTITUTE_ANCHORS = 64
_AHEAD = 12  # Rows fetched before their turn.
_NODE, _LINK, _MEMBERS, _HABIT = (record.itemsize for record in (NODE, LINK, MEMBERS, HABIT))


@inlined
def slot_of(work: Any, row: int) -> int:
    at = scatter(row) & (INDEX - 1)
    while work.index[at] and work.rows[work.index[at] - 1] != row:
        at = (at + 1) & (INDEX - 1)
    return at


@inlined
def clicks_of(request: np.ndarray) -> int:
    """Where the clicks start."""
    return REQUEST_HEADER + request[R.anchors] + request[R.cart] + request[R.keys]


@part
def _begin(nodes: np.ndarray, work: Any, request: np.ndarray) -> None:
    work.size = work.leads = work.browsed = 0
    for at in range(INDEX):
        work.index[at] = 0
    for at in range(BARRED):
        work.barred[at] = False
    anchors, held = request[R.anchors], request[R.anchors] + request[R.cart]
    for place in range(held - 1, -1, -1):
        row = request[REQUEST_HEADER + place]
        work.barred[nodes[row].group % BARRED] = True
        if row and place < anchors:
            work.barred[nodes[row].family % BARRED] = True
            work.browsed |= nodes[row].views > 0
            if work.leads < LEADS:
                work.lead_rows[work.leads], work.lead_places[work.leads] = row, place
                work.leads += 1
    for at in range(REQUEST_HEADER + held, clicks_of(request)):
        work.barred[request[at] % BARRED] = True


@part
def _read_clicks(work: Any, request: np.ndarray) -> None:
    """Dates the anchors, and finds the trail of views that led to them."""
    work.trail = 0
    for lead in range(work.leads):
        work.lead_weights[lead] = 0
    for at in range(len(request) - 3, clicks_of(request) - 1, -3):
        row, fresh = request[at], 1 / (1 + max(request[R.now] - request[at + 2], 0) / (_VISIT_DAYS * DAY))
        anchored = False
        for lead in range(work.leads):
            if work.lead_rows[lead] == row:
                anchored, work.lead_weights[lead] = True, max(work.lead_weights[lead], fresh)
        if row and not anchored and work.trail < TRAIL and request[at + 1] == source.VIEW:
            work.trail_rows[work.trail], work.trail_weights[work.trail] = row, fresh
            work.trail += 1
    # The lines of an order may have had no clicks. A cart item has had one, though it may be too old to be here.
    undated = _LEAST_WEIGHT if request[R.clicks] >= CLICKS else 1
    for lead in range(work.leads):
        work.lead_weights[lead] = max(work.lead_weights[lead] or undated, _LEAST_WEIGHT) if lead else 1


@part
def _is_barred(nodes: np.ndarray, request: np.ndarray, node: Any) -> bool:
    """A variant of an anchor or a cart item (which includes that item), or of an anchor's family."""
    anchors, held = request[R.anchors], request[R.anchors] + request[R.cart]
    for place in range(held):
        other = nodes[request[REQUEST_HEADER + place]]
        if other.group == node.group or (place < anchors and node.family and other.family == node.family):
            return True
    for at in range(REQUEST_HEADER + held, clicks_of(request)):
        if request[at] == node.group or request[at] == node.family:
            return True
    return False


@part
def _offer(model: Arrays, work: Any, request: np.ndarray, who: Any, rows: np.ndarray, reason: int, room: int) -> None:
    """Takes in the first `room` of `rows` that are new and that the rules allow."""
    shop, nodes, full = model.shop[0], model.nodes, min(work.size + room, MOST_CANDIDATES)
    idle, anchors = (request[R.now] - who.shopper[0].latest) / DAY, REQUEST_HEADER + request[R.anchors]
    for row in rows[: min(room, _AHEAD)]:
        prefetch(nodes, row, 0, _NODE)
    for turn in range(len(rows) * work.uses[reason]):
        if work.size >= full:
            return
        prefetch(nodes, rows[min(turn + _AHEAD, len(rows) - 1)], 0, _NODE)
        row = rows[turn]
        slot, node = slot_of(work, row), nodes[row]
        if work.index[slot] or not on_sale(shop, node):
            continue
        suspect = work.barred[node.group % BARRED] or (node.family and work.barred[node.family % BARRED])
        if suspect and _is_barred(nodes, request, node):
            continue
        habit, kind = habit_of(who.places, who.habits, row), nodes[node.kind]
        if habit and (request[R.only_new] or is_held(who.habits[habit], node, kind, idle)):
            continue
        if is_durable(kind) and habit_of(who.places, who.habits, node.kind):
            continue
        substitute = False
        for at in range(max(REQUEST_HEADER, anchors - _SUBSTITUTE_ANCHORS), anchors * work.browsed):
            substitute |= is_substitute(model.links[find(model.partners, nodes[request[at]], row)])
        if not substitute:
            work.rows[work.size], work.habits[work.size], work.reasons[work.size] = row, habit, reason
            work.size += 1
            work.index[slot] = work.size
            prefetch(nodes, node.kind, 0, _NODE)


@part
def _pool_habits(model: Arrays, work: Any, who: Any) -> None:
    """The shopper's own items, by how often they buy them and how well they go with the anchors."""
    shop, shopper = model.shop[0], who.shopper[0]
    favourites = shopper.favourites[: min(shopper.liked, 3 * len(shopper.favourites) // (work.leads + 2))]
    for number in favourites:
        prefetch(who.habits, number, 0, _HABIT)
    for at in range(len(favourites)):
        work.pool_rows[at], work.pool_weights[at] = who.habits[favourites[at]].key, 0.02
    for lead in work.lead_rows[: work.leads]:
        item, kind = model.nodes[lead], model.nodes[model.nodes[lead].kind]
        for at in range(len(favourites)):
            habit = who.habits[favourites[at]]
            broad = item.kind and habit.kind
            a, partner = kind if broad else item, habit.kind if broad else habit.key
            work.pool_order[at] = find(model.partners, a, partner)
            prefetch(model.links, work.pool_order[at], 0, _LINK)
            prefetch(model.nodes, partner * (work.pool_order[at] > 0), 0, _NODE)
        for at in range(len(favourites)):
            habit, link = who.habits[favourites[at]], model.links[work.pool_order[at]]
            if link.orders:
                broad = item.kind and habit.kind
                a, partner = kind if broad else item, habit.kind if broad else habit.key
                lift, shopper_lift = lifts(shop, link, a, model.nodes[partner])
                work.pool_weights[at] = max(work.pool_weights[at], fit(link, lift, shopper_lift) * min(lift, 10.0))
    for at in range(len(favourites)):
        work.pool_weights[at] *= rate(shopper, who.habits[favourites[at]])
    work.pooled = len(favourites)


@part
def _pool_kinds(model: Arrays, work: Any, who: Any) -> None:
    """The best sellers of the kinds that go with the anchors, leaning to kinds that this shopper buys."""
    shop, shopper = model.shop[0], who.shopper[0]
    orders = shop.slow * fading(shop) + 1
    for lead in range(work.leads):
        best = model.shortlists[model.nodes[work.lead_rows[lead]].kind]
        kinds = best.rows[: min(work.candidates // 2, 48) // min(work.leads, 6) + 1]
        for row in kinds:
            prefetch(model.nodes, row, 0, _NODE)
        for row in kinds:
            prefetch(model.members, model.nodes[row].shelf, 0, _MEMBERS)
        for at in range(len(kinds)):
            if not best.rows[at]:
                break
            kind, habit = model.nodes[best.rows[at]], who.habits[habit_of(who.places, who.habits, best.rows[at])]
            usual = shopper.weight * kind.slow * decayed(shop, kind, SLOW_DAYS) / orders
            weight, members = best.weights[at] * (habit.weight + 1) / (usual + 1), model.members[kind.shelf]
            for place in range(len(members.rows)):
                if weight * members.weights[place] <= 1e-3 * best.weights[0] * (at > 2):
                    break
                pool(work, members.rows[place], weight * members.weights[place])


@part
def gather(model: Arrays, work: Any, request: np.ndarray, who: Any) -> None:
    _begin(model.nodes, work, request)
    _read_clicks(work, request)
    budget = max(work.candidates, min(request[R.length] * 5 // 4, MOST_CANDIDATES))
    leads = work.lead_rows[: work.leads]
    for lead in leads:
        _offer(model, work, request, who, model.shortlists[lead].rising[:], np.int64(source.RISING), np.int64(2))

    for at in range(len(request) - 3, clicks_of(request) - 1, -3):
        if request[at + 1] == source.VIEW:
            pool(work, request[at], 1.0)
    _offer(
        model, work, request, who, work.pool_order[: drain(work)], np.int64(source.VIEWED), int(_VIEWED_SHARE * budget)
    )
    if not request[R.only_new]:
        _pool_habits(model, work, who)
        _offer(
            model,
            work,
            request,
            who,
            work.pool_order[: drain(work)],
            np.int64(source.HABITS),
            int(_HABITS_SHARE * budget),
        )
    _pool_kinds(model, work, who)
    room = _KINDS_SHARE + _HABITS_SHARE * request[R.only_new]
    _offer(model, work, request, who, work.pool_order[: drain(work)], np.int64(source.KINDS), int(room * budget))

    for lead in leads:
        best = model.shortlists[lead]
        for at in range(len(best.rows) * 2 // (work.leads + 1) * (model.nodes[lead].status != KIND)):
            pool(work, best.rows[at], best.weights[at])
    room = max(budget * (1 - 2 * _NEIGHBOURS_SHARE - _POPULAR_SHARE) - work.size, budget / 8)
    _offer(model, work, request, who, work.pool_order[: drain(work)], np.int64(source.PAIRS), int(room))

    for at in range(work.trail):
        best = model.shortlists[work.trail_rows[at]]
        for place in range(TRAIL_PARTNERS):
            pool(work, best.rows[place], best.weights[place] * work.trail_weights[at])
    _offer(
        model, work, request, who, work.pool_order[: drain(work)], np.int64(source.TRAILED), int(_TRAIL_SHARE * budget)
    )

    each = max(int(_NEIGHBOURS_SHARE * budget) // max(work.leads, 1), 1)
    for lead in leads[: int(_NEIGHBOURS_SHARE * budget) + 1]:
        near = model.neighbours[lead]
        _offer(model, work, request, who, near.graph[:], np.int64(source.GRAPH), each)
        _offer(model, work, request, who, near.poincare[:], np.int64(source.POINCARE), each)
        _offer(model, work, request, who, near.embedding[:], np.int64(source.EMBEDDING), each)
    room = max(min(budget - work.size, budget / 4), 2 * request[R.length] - work.size)
    _offer(model, work, request, who, model.shop[0].popular[:], np.int64(source.POPULAR), int(room))
