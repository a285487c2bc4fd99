"""Gathers the items that the ranker will score. The rules are applied here, so a barred item takes nobody's place."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, part, scatter
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.habits import FAVOURITES, Who, crowd_of, habit_of, is_durable, is_held
from sidecart.models.ranking.pool import drain, pool
from sidecart.models.ranking.question import Items
from sidecart.models.ranking.workspace import INDEX, TRAIL_PARTNERS
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.simd.lanes import LANES, Lanes, flags, lowest_bit, ranks, spread
from sidecart.models.simd.memory import prefetch, put, take
from sidecart.models.tables.layout import KIND, MEMBERS, NODE, SHORTLIST, SLOW_DAYS, Arrays
from sidecart.models.tables.links import (
    decayed,
    expect,
    expect_link,
    fading,
    find,
    fit,
    is_substitute,
    kin,
    kinship,
    on_sale,
)

# The most that each source may take of the candidates. Pairs take what is left.
_VIEWED_SHARE, _HABITS_SHARE, _KINDS_SHARE, _NEIGHBOURS_SHARE, _POPULAR_SHARE = 0.3, 0.3, 0.4, 0.05, 0.05
_TRAIL_SHARE = 0.15
_SUBSTITUTE_ANCHORS = 64
_FAINT = 1e-3  # Of the best kind's weight.
_NODE, _MEMBERS, _SHORTLIST = NODE.itemsize, MEMBERS.itemsize, SHORTLIST.itemsize


@inlined
def slot_of(work: Any, row: int) -> int:
    at = scatter(row) & (INDEX - 1)
    while work.index[at] and work.rows[work.index[at] - 1] != row:
        at = (at + 1) & (INDEX - 1)
    return at


@inlined
def _is_barred(nodes: np.ndarray, items: Items, group: Lanes, family: Lanes) -> Lanes:
    """A variant of an anchor or a cart item (which includes that item), or of an anchor's family."""
    variant = related = group != group
    for row in items.held:
        variant |= group == nodes[row].group
    for row in items.anchors:
        related |= family == nodes[row].family
    for key in items.keys:
        variant |= (group == key) | (family == key)
    return variant | (related & (family != 0))


@inlined
def _allowed(model: Arrays, work: Any, items: Items, who: Who, rows: Lanes) -> tuple[Lanes, Lanes]:
    """Which of these the rules allow, and the shopper's habit of each."""
    nodes, node, habits = model.nodes, model.nodes[rows], habit_of(who, rows)
    kinds, allowed = node.kind, on_sale(model.shop[0], node) & ~_is_barred(nodes, items, node.group, node.family)
    if flags(allowed & (habits != 0)):
        held = work.only_new | is_held(who.habits[habits], node, crowd_of(nodes, rows, kinds), work.idle)
        allowed &= (habits == 0) | ~held
    durable = is_durable(nodes[kinds])
    if flags(allowed & durable):
        allowed &= ~durable | (habit_of(who, kinds) == 0)
    if work.browsed:
        for anchor in items.anchors[-_SUBSTITUTE_ANCHORS:]:
            allowed &= ~is_substitute(model.links[find(model.partners, nodes[anchor], rows)])
    return allowed, habits


@part
def _screen(model: Arrays, work: Any, items: Items, who: Who) -> int:
    """A bit for each of `work.offered` that the rules allow."""
    rows = take(work.offered, 0)
    prefetch(model.nodes, rows, 0, _NODE)
    allowed, habits = _allowed(model, work, items, who, rows)
    put(work.offered_habits, 0, habits)
    return flags(allowed)


@inlined
def _take_in(work: Any, allowed: int, reason: int, full: int) -> None:
    """Those of `work.offered` that are new, until there are `full` candidates."""
    allowed, full = allowed * work.uses[reason], min(full, MOST_CANDIDATES)
    while allowed and work.size < full:
        lane, allowed = lowest_bit(allowed), allowed & (allowed - 1)
        row, number = work.offered[lane], work.size
        slot = slot_of(work, row)
        if not work.index[slot]:
            work.rows[number], work.habits[number], work.reasons[number] = row, work.offered_habits[lane], reason
            work.index[slot] = work.size = number + 1


@part
def _offer(model: Arrays, work: Any, items: Items, who: Who, rows: np.ndarray, reason: int, full: int) -> None:
    """Takes in rows that are new and that the rules allow, in their order, until there are `full` candidates."""
    for first in range(0, len(rows) * work.uses[reason], LANES):
        if work.size >= min(full, MOST_CANDIDATES):
            return
        if full - work.size > LANES // 2:
            prefetch(model.nodes, take(rows, first + LANES), 0, _NODE)
        put(work.offered, 0, take(rows, first))
        _take_in(work, _screen(model, work, items, who), reason, full)


@inlined
def _offer_pool(model: Arrays, work: Any, items: Items, who: Who, reason: int, room: int) -> None:
    _offer(model, work, items, who, work.pool_order[: drain(work)], reason, work.size + room)


@inlined
def _offer_neighbours(model: Arrays, work: Any, items: Items, who: Who, lead: int, each: int) -> None:
    near = model.neighbours[lead]
    put(work.offered, 0, take(near.graph, 0))
    put(work.offered, len(near.graph), take(near.poincare, 0))
    allowed, of_graph = _screen(model, work, items, who), (1 << len(near.graph)) - 1
    _take_in(work, allowed & of_graph, np.int64(source.GRAPH), work.size + each)
    _take_in(work, allowed & ~of_graph, np.int64(source.POINCARE), work.size + each)
    if near.embedding[0]:
        _offer(model, work, items, who, near.embedding[:], np.int64(source.EMBEDDING), work.size + each)


@part
def _fetch(model: Arrays, work: Any, who: Who) -> None:
    """Asks for what the sources will read, so that the waits overlap."""
    nodes, rows, kinds = model.nodes, who.shopper[0].favourites, who.shopper[0].favourite_kinds
    for lead in work.lead_rows[: work.leads]:
        prefetch(model.shortlists, nodes[lead].kind, 0, _SHORTLIST)
        for first in range(0, _favourites(work, who), LANES):
            expect(model, *kin(nodes, lead, take(rows, first), take(kinds, first)))
    for lead in work.lead_rows[: work.leads]:
        prefetch(nodes, take(model.shortlists[nodes[lead].kind].rows, 0), 0, _NODE)
        for first in range(0, _favourites(work, who), LANES):
            expect_link(model, *kin(nodes, lead, take(rows, first), take(kinds, first)))


@inlined
def _favourites(work: Any, who: Who) -> int:
    """How many are weighed: fewer for a larger cart."""
    return min(who.shopper[0].liked, 3 * FAVOURITES // (work.leads + 2)) * (not work.only_new)


@part
def _pool_habits(model: Arrays, work: Any, who: Who) -> None:
    """The shopper's own items, by how often they buy them and how well they go with the anchors."""
    shopper = who.shopper[0]
    work.pooled = _favourites(work, who)
    for first in range(0, work.pooled, LANES):
        rows, kinds, weights = take(shopper.favourites, first), take(shopper.favourite_kinds, first), spread(0.02)
        for lead in work.lead_rows[: work.leads]:
            slots, lift, shopper_lift = kinship(model, lead, rows, kinds)
            weights = max(weights, fit(model.links[slots], lift, shopper_lift) * min(lift, 10.0))
        put(work.pool_rows, first, rows)
        put(work.pool_weights, first, weights * take(shopper.favourite_rates, first))


@part
def _pool_kinds(model: Arrays, work: Any, who: Who) -> None:
    """The best sellers of the kinds that go with the anchors, leaning to kinds that this shopper buys."""
    shop, shopper = model.shop[0], who.shopper[0]
    activity = shopper.weight / (shop.slow * fading(shop) + 1)
    for lead in range(work.leads):
        best = model.shortlists[model.nodes[work.lead_rows[lead]].kind]
        kinds = best.rows[: min(work.candidates // 2, 48) // min(work.leads, 6) + 1]
        for first in range(0, len(kinds), LANES):
            rows = take(kinds, first)
            kind, habit = model.nodes[rows], who.habits[habit_of(who, rows)]
            prefetch(model.members, kind.shelf, 0, _MEMBERS)
            usual = activity * kind.slow * decayed(shop, kind, SLOW_DAYS)
            put(work.kind_weights, first, take(best.weights, first) * (habit.weight + 1) / (usual + 1))
        for at in range(len(kinds)):
            if not kinds[at]:
                break
            members = model.members[model.nodes[kinds[at]].shelf]
            pool(work, members.rows[:], members.weights[:], work.kind_weights[at], _FAINT * best.weights[0] * (at > 2))


@part
def gather(model: Arrays, work: Any, items: Items, who: Who) -> None:
    """Reasons are cast to int64, or numba would compile `_offer` once for each."""
    _fetch(model, work, who)
    work.size = 0
    for at in range(INDEX):
        work.index[at] = 0
    budget = max(work.candidates, min(work.length * 5 // 4, MOST_CANDIDATES))
    leads = work.lead_rows[: work.leads]
    for lead in leads:
        rising = model.shortlists[lead].rising
        if rising[0] | rising[1]:
            _offer(model, work, items, who, rising[:], np.int64(source.RISING), work.size + len(rising))

    views = 0
    for at in range(work.clicks):
        work.pool_order[views] = work.click_rows[at]
        views += (work.click_kinds[at] == source.VIEW) & (work.click_rows[at] != 0)
    full = work.size + int(_VIEWED_SHARE * budget)
    _offer(model, work, items, who, work.pool_order[:views], np.int64(source.VIEWED), full)
    _pool_habits(model, work, who)
    _offer_pool(model, work, items, who, np.int64(source.HABITS), int(_HABITS_SHARE * budget))
    _pool_kinds(model, work, who)
    room = (_KINDS_SHARE + _HABITS_SHARE * work.only_new) * budget
    _offer_pool(model, work, items, who, np.int64(source.KINDS), int(room))

    for lead in leads:
        best = model.shortlists[lead]
        depth = len(best.rows) * 2 // (work.leads + 1) * (model.nodes[lead].status != KIND)
        pool(work, best.rows[:depth], best.weights[:depth], 1.0, 0.0)
    room = max(budget * (1 - 2 * _NEIGHBOURS_SHARE - _POPULAR_SHARE) - work.size, budget / 8)
    _offer_pool(model, work, items, who, np.int64(source.PAIRS), int(room))

    for at in range(work.trail):
        best = model.shortlists[work.trail_rows[at]]
        pool(work, best.rows[:TRAIL_PARTNERS], best.weights[:TRAIL_PARTNERS], work.trail_weights[at], 0.0)
    _offer_pool(model, work, items, who, np.int64(source.TRAILED), int(_TRAIL_SHARE * budget))

    each = max(int(_NEIGHBOURS_SHARE * budget) // max(work.leads, 1), 1)
    for lead in leads[: int(_NEIGHBOURS_SHARE * budget) + 1]:
        _offer_neighbours(model, work, items, who, lead, each)
    room = max(min(budget - work.size, budget / 4), 2 * work.length - work.size)
    _offer(model, work, items, who, model.shop[0].popular[:], np.int64(source.POPULAR), work.size + int(room))
    put(work.rows, work.size, ranks() * 0)
    put(work.habits, work.size, ranks() * 0)
