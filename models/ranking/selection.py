"""Scores the candidates, and makes a list of the best."""

import math
from typing import Any

import numpy as np
from numba import njit

from sidecart.models.compiled import inlined, part
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.features import F
from sidecart.models.simd.dense import dense_columns
from sidecart.models.simd.lanes import LANES, flags, highest, lowest_bit, ranks, spread, where
from sidecart.models.simd.memory import load, put, take
from sidecart.models.tables.layout import FEATURES, NARROW, Arrays
from sidecart.models.tables.links import find

# For anchors that have only a title. The ranker's samples hold too few of them to teach it to trust the graph there.
_COLD_GRAPH = np.float32(6)
_TAKEN = np.float32(-1e30)
_KIND_PLACES, _CROWDED, _VARIANT = 3, 6.0, np.float32(4)  # The last two are multiples of `variety`.
_RISING_PLACES = 2  # At the end of a list.


@part
def score(model: Arrays, work: Any) -> None:
    ranker = model.ranker[0]
    cold = work.leads > 0
    for lead in work.lead_rows[: work.leads]:
        anchor = model.nodes[lead]
        cold &= not anchor.orders and not anchor.kind and (anchor.even_words | anchor.odd_words) != 0
    for first in range(0, work.size, LANES):
        x, node = work.features[first // LANES], model.nodes[take(work.rows, first)]
        dense_columns(x, ranker.first, work.hidden)
        dense_columns(work.hidden, ranker.second, work.narrow)
        total = work.satisfaction * node.satisfaction - _COLD_GRAPH * cold * load(x, F.graph_distance, 0)
        for k in range(FEATURES):
            total += ranker.direct[k] * load(x, k, 0)
        for k in range(NARROW):
            total += ranker.last[k] * load(work.narrow, k, 0)
        # An item that has never sold is not marked down for its kind, or it would never get its chance.
        kind, group = node.kind, node.group
        put(work.kinds, first, where((kind != 0) & (node.orders != 0), kind, 0 - group))
        put(work.groups, first, group)
        put(work.scores, first, where(ranks() < work.size - first, min(max(total, -80), 80), _TAKEN))


@inlined
def _best(work: Any, contenders: int) -> int:
    """Of the first so many."""
    tops = spread(_TAKEN)
    for first in range(0, contenders, LANES):
        tops = max(tops, where(ranks() < contenders - first, take(work.scores, first), _TAKEN))
    best, top = 0, highest(tops)
    for first in range((contenders - 1) // LANES * LANES, -1, -LANES):
        found = flags(take(work.scores, first) == top)
        best = where(found != 0, first + lowest_bit(found), best)
    return best


@inlined
def _explain(model: Arrays, work: Any, number: int, pick: Any) -> None:
    """A shortlist mixes three kinds of link, so the reason is whichever this one has."""
    pick.row, pick.reason = work.rows[number], work.reasons[number]
    pick.because = work.lead_places[work.because[number]]
    if pick.reason == source.POPULAR or pick.reason == source.TRAILED:
        pick.because = -1
    elif pick.reason == source.HABITS or pick.reason == source.VIEWED:
        pick.because = pick.because if work.related[number] else -1
    elif pick.reason == source.PAIRS:
        pick.reason, preferred = source.BROWSED, pick.because
        for lead in range(work.leads):
            link = model.links[find(model.partners, model.nodes[work.lead_rows[lead]], pick.row)]
            reason = source.PAIRS if link.orders else source.NEXT if link.after else source.BROWSED
            linked = link.orders or link.after or link.viewed
            if linked and (reason < pick.reason or (reason == pick.reason and work.lead_places[lead] == preferred)):
                pick.reason, pick.because = reason, work.lead_places[lead]


@njit(error_model="numpy", fastmath={"nnan"})  # An exact division, or the result would not print short.
def _rounded(share: float) -> float:
    """To four places, or to two figures if that is finer: a rule could not boost a zero."""
    scale = 1e4
    while share * scale < 10 and scale < 1e20:
        scale *= 10
    return math.floor(share * scale + 0.5) / scale


@part
def select(model: Arrays, work: Any, picks: np.ndarray) -> int:
    """Greedily, marking a kind down each time that it is listed, most at its third. Returns the list's length."""
    length, rising, ceiling = min(work.length, work.size), 0, np.float32(80)
    while rising < min(work.size, _RISING_PLACES, length // 5) and work.reasons[rising] == source.RISING:
        rising += 1
    # The more there is in the cart, the more kinds deserve a place.
    owed, variety = rising, np.float32(work.variety * min(max(work.leads, 1), 4))
    for place in range(length):
        best = _best(work, rising if length - place <= owed else work.size)
        owed -= best < rising
        _explain(model, work, best, picks[place])
        ceiling = min(ceiling, work.scores[best])
        picks[place].score = ceiling
        kind, group, listed = work.kinds[best], work.groups[best], 0
        for earlier in range(place + 1):
            listed += model.nodes[picks[earlier].row].kind == kind
        crowding = variety * np.float32(_CROWDED if listed == _KIND_PLACES else 1)
        for first in range(0, work.size, LANES):
            scores = take(work.scores, first) - crowding * (take(work.kinds, first) == kind)
            scores -= _VARIANT * variety * (take(work.groups, first) == group)
            put(work.scores, first, where(ranks() == best - first, _TAKEN, scores))
    total = 0.0
    for place in range(length - 1, -1, -1):
        picks[place].score = math.exp(picks[place].score - picks[0].score)
        total += picks[place].score
    for place in range(length):
        picks[place].score = _rounded(picks[place].score / total)
    return length
