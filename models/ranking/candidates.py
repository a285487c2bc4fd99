"""Gathers the items that the ranker will score. The rules are applied here, so a barred item takes nobody's place."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, part, scatter
from sidecart.models.counting.clock import DAY
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.habits import habit_of, is_durable, is_held, rate
from sidecart.models.ranking.workspace import BARRED, INDEX, LEADS, REQUEST_HEADER, R, drain, pool
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.tables.layout import KIND, SLOW_DAYS, Arrays
from sidecart.models.tables.links import decayed, fading, find, fit, is_substitute, lifts, on_sale

# The most that each source may take of the candidates. Pairs take what is left.
_VIEWED_SHARE, _HABITS_SHARE, _KINDS_SHARE, _NEIGHBOURS_SHARE, _POPULAR_SHARE = 0.25, 0.3, 0.4, 0.05, 0.05
_KINDS_WEIGHED = 48
_SUBSTITUTE_ANCHORS = 64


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
    for row in rows[: len(rows) * work.uses[reason]]:
        if work.size >= full:
            return
        slot, node = slot_of(work, row), nodes[row]
        if work.index[slot] or not on_sale(shop, node):
            continue
        suspect = work.barred[node.group % BARRED] or (node.family and work.barred[node.family % BARRED])
        if suspect and _is_barred(nodes, request, node):
            continue
        habit, kind = habit_of(who.index, who.habits, row), nodes[node.kind]
        if habit and (request[R.only_new] or is_held(who.habits[habit], node, kind, idle)):
            continue
        if is_durable(kind) and habit_of(who.index, who.habits, node.kind):
            continue
        substitute = False
        for at in range(max(REQUEST_HEADER, anchors - _SUBSTITUTE_ANCHORS), anchors * work.browsed):
            substitute |= is_substitute(model.links[find(model.partners, nodes[request[at]], row)])
        if not substitute:
            work.rows[work.size], work.habits[work.size], work.reasons[work.size] = row, habit, reason
            work.size += 1
            work.index[slot] = work.size


@part
def _pool_habits(model: Arrays, work: Any, who: Any) -> None:
    """The shopper's own items, by how often they buy them and how well they go with the anchors."""
    shop, shopper = model.shop[0], who.shopper[0]
    for number in shopper.favourites[: min(shopper.liked, 3 * len(shopper.favourites) // (work.leads + 2))]:
        habit, best = who.habits[number], 0.02
        for lead in range(work.leads):
            a, partner = model.nodes[work.lead_rows[lead]], habit.key
            if a.kind and habit.kind:
                a, partner = model.nodes[a.kind], habit.kind
            slot = find(model.partners, a, partner)
            if slot:
                lift, shopper_lift = lifts(shop, model.links[slot], a, model.nodes[partner])
                best = max(best, fit(model.links[slot], lift, shopper_lift) * min(lift, 10.0))
        pool(work, habit.key, best * rate(shopper, habit))


@part
def _pool_kinds(model: Arrays, work: Any, who: Any) -> None:
    """The best sellers of the kinds that go with the anchors, leaning to kinds that this shopper buys."""
    shop, shopper = model.shop[0], who.shopper[0]
    orders = shop.slow * fading(shop) + 1
    for lead in range(work.leads):
        best = model.shortlists[model.nodes[work.lead_rows[lead]].kind]
        for at in range(_KINDS_WEIGHED // min(work.leads, 6)):
            if not best.rows[at]:
                break
            kind, habit = model.nodes[best.rows[at]], who.habits[habit_of(who.index, who.habits, best.rows[at])]
            usual = shopper.weight * kind.slow * decayed(shop, kind, SLOW_DAYS) / orders
            weight, members = best.weights[at] * (habit.weight + 1) / (usual + 1), model.members[kind.shelf]
            for place in range(len(members.rows)):
                if weight * members.weights[place] <= 1e-3 * best.weights[0] * (at > 2):
                    break
                pool(work, members.rows[place], weight * members.weights[place])


@part
def gather(model: Arrays, work: Any, request: np.ndarray, who: Any) -> None:
    _begin(model.nodes, work, request)
    budget = max(work.candidates, min(request[R.count] * 5 // 4, MOST_CANDIDATES))
    leads = work.lead_rows[: work.leads]
    for lead in leads:
        _offer(model, work, request, who, model.shortlists[lead].rising[:], np.int64(source.RISING), np.int64(2))

    for at in range(len(request) - 3, clicks_of(request) - 1, -3):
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

    each = max(int(_NEIGHBOURS_SHARE * budget) // max(work.leads, 1), 1)
    for lead in leads[: int(_NEIGHBOURS_SHARE * budget) + 1]:
        near = model.neighbours[lead]
        _offer(model, work, request, who, near.graph[:], np.int64(source.GRAPH), each)
        _offer(model, work, request, who, near.poincare[:], np.int64(source.POINCARE), each)
        _offer(model, work, request, who, near.embedding[:], np.int64(source.EMBEDDING), each)
    room = max(min(budget - work.size, budget / 4), 2 * request[R.count] - work.size)
    _offer(model, work, request, who, model.shop[0].popular[:], np.int64(source.POPULAR), int(room))
