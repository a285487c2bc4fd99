"""Makes a list of the best candidates, with some variety, and says why each is there."""

import math
from typing import Any

import numpy as np
from numba import njit

from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking import sources  # noqa: F401 - Importing it declares them.
from sidecart.models.ranking.declare import SOURCES
from sidecart.models.ranking.scoring import chance_of
from sidecart.models.ranking.user_features import UserFeatures
from sidecart.models.ranking.workspace import COMPLEMENTS, SIMILAR
from sidecart.models.tables.layout import Arrays, record
from sidecart.models.tables.links import link_between
from sidecart.models.tables.nearness import weight_of_nearness
from sidecart.models.tables.substitutes import are_title_variants

# A link has three kinds of evidence, so an item that was listed for its link says which one it has, best first.
_LINK_REASONS = ("bought_together", "bought_next", "viewed_together")
_BOUGHT_TOGETHER, _BOUGHT_NEXT, _VIEWED_TOGETHER = range(3)
REASONS = tuple(dict.fromkeys((*_LINK_REASONS, *(source.reason for source in SOURCES))))

# `because` is a place among the batch's items, or -1.
PICK = record(row="i4", product="i4", reason="i4", because="i4", score="f8", chance="f8")

_REASON = np.array([REASONS.index(source.reason) for source in SOURCES])
_KEEPS_REASON = np.array([source.keeps_reason for source in SOURCES])
_NAMES_ANCHOR = np.array([source.because == "anchor" for source in SOURCES])
_NAMES_RELATED_ANCHOR = np.array([source.because == "if_related" for source in SOURCES])
_IS_RESERVED = np.array([source.reserved for source in SOURCES])

_TAKEN = np.float32(-1e30)
# Multiples of the `variety` setting: for a type that is crowded, for another type of the same category, and for an item
# that the shopper buys themselves.
_CROWDED, _SAME_CATEGORY, _OWN_ITEM = 14.0, 0.4, 0.4
_NEARNESS_STEEPNESS = 11.0  # Scores by nearness are further apart, so it takes more to bring another type forward.
_RESERVED_PLACES = 2  # At the end of a list.
_RELATED_LIFT, _RELATED_SHOPPERS = 1.5, 2  # Enough to name an anchor as the cause.


@jitable
def select(model: Arrays, work: Any, user: UserFeatures, network: Any, picks: np.ndarray) -> int:
    """Greedily. A product is listed once, and among complements each item marks its type down. Returns the length."""
    settings, variety = model.settings[0], model.settings[0].variety * (work.intent == COMPLEMENTS)
    steepness = 1 + _NEARNESS_STEEPNESS * weight_of_nearness(model.shop[0])
    for number in range(work.size):
        candidate = work.candidates[number]
        item, own = model.nodes[candidate.row], user.habits[candidate.habit].times > 0
        work.types[number], work.categories[number] = (
            item.type or -candidate.row,
            item.category if item.type else -number,
        )
        work.products[number], work.adjusted[number] = item.product, work.scores[number]
        work.sensitivities[number] = variety * (_OWN_ITEM if own else steepness)
    reserved = 0  # They are the first candidates.
    while (
        reserved < min(work.size, _RESERVED_PLACES, work.length // 4) and _IS_RESERVED[work.candidates[reserved].source]
    ):
        reserved += 1
    length, ceiling = 0, np.inf
    while length < min(work.length, work.size):
        owed = 0
        for score in work.adjusted[:reserved]:
            owed += score > _TAKEN / 2
        best = _highest(work.adjusted[: reserved if work.length - length <= owed else work.size])
        if work.adjusted[best] < _TAKEN / 2:
            break
        pick, candidate = picks[length], work.candidates[best]
        ceiling, work.adjusted[best], length = min(ceiling, work.adjusted[best]), _TAKEN, length + 1
        if work.intent in (COMPLEMENTS, SIMILAR) and _repeats_a_pick(model, picks[: length - 1], candidate.row):
            length -= 1
            continue
        _give_reason(model, work, candidate, work.matches[best], pick)
        pick.score, pick.chance = ceiling, _rounded(chance_of(network, network.weights[work.intent], best))
        listed = 0
        for earlier in picks[:length]:
            listed += model.nodes[earlier.product].type == work.types[best]
        _mark_down(work, best, np.float32(_CROWDED if listed >= settings.crowded_at else 1))
    _as_shares(picks[:length])
    return length


@inlined
def _repeats_a_pick(model: Arrays, picks: np.ndarray, row: int) -> bool:
    found = False
    for pick in picks:
        found = found or are_title_variants(model.nodes[pick.product], model.nodes[row])
    return found


@inlined
def _mark_down(work: Any, listed: int, for_type: float) -> None:
    type_, category, product = work.types[listed], work.categories[listed], work.products[listed]
    for number in range(work.size):
        alike = (
            for_type
            if work.types[number] == type_
            else np.float32(_SAME_CATEGORY * (work.categories[number] == category))
        )
        marked_down = work.adjusted[number] - alike * work.sensitivities[number]
        work.adjusted[number] = _TAKEN if work.products[number] == product else marked_down


@inlined
def _highest(scores: np.ndarray) -> int:
    best, top = 0, scores[0]
    for number in range(1, len(scores)):
        best, top = (number, scores[number]) if scores[number] > top else (best, top)
    return best


@inlined
def _give_reason(model: Arrays, work: Any, candidate: Any, match: Any, pick: Any) -> None:
    anchor, row, source = work.anchors[match.number], candidate.row, candidate.source
    related = match.lift >= _RELATED_LIFT and match.shoppers >= _RELATED_SHOPPERS
    pick.row, pick.product, pick.reason = candidate.variant, row, _REASON[source]
    pick.because = anchor.place if _NAMES_ANCHOR[source] or (_NAMES_RELATED_ANCHOR[source] and related) else -1
    if _KEEPS_REASON[source] or work.intent == SIMILAR:
        return
    if model.links[match.pair_slot].shoppers >= _RELATED_SHOPPERS:
        pick.reason, pick.because = _BOUGHT_TOGETHER, anchor.place
    elif pick.reason == _BOUGHT_TOGETHER:
        pick.reason = _VIEWED_TOGETHER
        for other in work.anchors[: work.anchor_count]:
            link = link_between(model, other.row, row)
            reason = _BOUGHT_TOGETHER if link.orders else _BOUGHT_NEXT if link.after else _VIEWED_TOGETHER
            better = reason < pick.reason or (reason == pick.reason and other.place == anchor.place)
            if better and (link.orders or link.after or link.viewed):
                pick.reason, pick.because = reason, other.place


@inlined
def _as_shares(picks: np.ndarray) -> None:
    """A softmax of the scores."""
    total = 0.0
    for place in range(len(picks) - 1, -1, -1):
        picks[place].score = math.exp(picks[place].score - picks[0].score)
        total += picks[place].score
    for pick in picks:
        pick.score = _rounded(pick.score / total)


@njit(error_model="numpy", fastmath={"nnan"})  # An exact division, or the result would not print short.
def _rounded(share: float) -> float:
    """To four places, or to two figures if that is finer: a rule could not boost a zero."""
    scale = 1e4
    while share * scale < 10 and scale < 1e20:
        scale *= 10
    return math.floor(share * scale + 0.5) / scale
