"""Scores the candidates, and makes a list of the best."""

import math
from typing import Any

import numpy as np
from numba import njit

from sidecart.models.compiled import dense, inlined, part
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.features import F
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
    dense(work.features, ranker.first, work.hidden, work.size, True)
    dense(work.hidden, ranker.second, work.narrow, work.size, True)
    cold = work.leads > 0
    for lead in work.lead_rows[: work.leads]:
        anchor = model.nodes[lead]
        cold &= not anchor.orders and not anchor.kind and (anchor.words[0] | anchor.words[1]) != 0
    for number in range(work.size):
        total, node = -_COLD_GRAPH * cold * work.features[number, F.graph_distance], model.nodes[work.rows[number]]
        for k in range(FEATURES):
            total += ranker.direct[k] * work.features[number, k]
        for k in range(NARROW):
            total += ranker.last[k] * work.narrow[number, k]
        work.scores[number] = min(max(total + work.satisfaction * node.satisfaction, -80), 80)
        # An item that has never sold is not marked down for its kind, or it would never get its chance.
        work.kinds[number], work.groups[number] = node.kind if node.kind and node.orders else -node.group, node.group


@inlined
def _explain(model: Arrays, work: Any, number: int, pick: Any) -> None:
    """A shortlist mixes three kinds of link, so the reason is whichever this one has."""
    pick.row, pick.reason, pick.because = work.rows[number], work.reasons[number], work.because[number]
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
    return math.floor(share * 1e4 + 0.5) / 1e4


@part
def select(model: Arrays, work: Any, count: int, picks: np.ndarray) -> int:
    """Greedily, marking a kind down each time that it is listed, most at its third. Returns the list's length."""
    length, rising, ceiling = min(count, work.size), 0, np.float32(80)
    while rising < min(work.size, _RISING_PLACES, length // 5) and work.reasons[rising] == source.RISING:
        rising += 1
    # The more there is in the cart, the more kinds deserve a place.
    owed, variety = rising, np.float32(work.variety * min(max(work.leads, 1), 4))
    for place in range(length):
        contenders = rising if length - place <= owed else work.size
        best = 0
        for number in range(contenders):
            if work.scores[number] > work.scores[best]:
                best = number
        owed -= best < rising
        _explain(model, work, best, picks[place])
        ceiling = min(ceiling, work.scores[best])
        picks[place].score = ceiling
        kind, group, listed = work.kinds[best], work.groups[best], 0
        for earlier in range(place + 1):
            listed += model.nodes[picks[earlier].row].kind == kind
        crowding = variety * np.float32(_CROWDED if listed == _KIND_PLACES else 1)
        for number in range(work.size):
            work.scores[number] -= crowding * (work.kinds[number] == kind)
            work.scores[number] -= _VARIANT * variety * (work.groups[number] == group)
        work.scores[best] = _TAKEN
    total = 0.0
    for place in range(length - 1, -1, -1):
        picks[place].score = math.exp(picks[place].score - picks[0].score)
        total += picks[place].score
    for place in range(length):
        picks[place].score = _rounded(picks[place].score / total)
    return length
