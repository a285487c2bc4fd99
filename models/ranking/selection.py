"""Makes a list of the best candidates, with some variety, and says why each is there."""

import math
from typing import Any

import numpy as np
from numba import njit

from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.declare import SOURCES
from sidecart.models.ranking.sources import rising_items
from sidecart.models.tables.layout import Arrays, record
from sidecart.models.tables.links import link_between

# A link has three kinds of evidence, so an item that was listed for its link says which one it has, best first.
_LINK_REASONS = ("bought_together", "bought_next", "viewed_together")
_BOUGHT_TOGETHER, _BOUGHT_NEXT, _VIEWED_TOGETHER = range(3)
REASONS = tuple(dict.fromkeys((*_LINK_REASONS, *(source.reason for source in SOURCES))))

PICK = record(row="i4", reason="i4", because="i4", score="f8")  # `because` is a place among the batch's items, or -1.

_REASON = np.array([REASONS.index(source.reason) for source in SOURCES])
_KEEPS_REASON = np.array([source.keeps_reason for source in SOURCES])
_NAMES_ANCHOR = np.array([source.because == "anchor" for source in SOURCES])
_NAMES_RELATED_ANCHOR = np.array([source.because == "if_related" for source in SOURCES])
_RISING = [source.function for source in SOURCES].index(rising_items)

_TAKEN = np.float32(-1e30)
_CROWDED, _VARIANT = 6.0, 4.0  # Multiples of the `variety` setting.
_RISING_PLACES = 2  # At the end of a list.
_RELATED_LIFT, _RELATED_SHOPPERS = 1.5, 2  # Enough to name an anchor as the cause.


@jitable
def select(model: Arrays, work: Any, picks: np.ndarray) -> int:
    """Greedily, marking a category down each time that it is listed. Returns the list's length."""
    settings, length = model.settings[0], min(work.length, work.size)
    for number in range(work.size):
        item = model.nodes[work.candidates[number].row]
        # An item that has never sold is not marked down for its category, or it would never get its chance.
        work.categories[number] = item.category if item.category and item.orders else -item.product
        work.products[number], work.adjusted[number] = item.product, work.scores[number]
    rising = 0  # They are the first candidates.
    while rising < min(work.size, _RISING_PLACES, length // 5) and work.candidates[rising].source == _RISING:
        rising += 1
    # The more there is in the cart, the more categories deserve a place.
    owed, variety, ceiling = rising, settings.variety * min(max(work.anchor_count, 1), 4), np.inf
    for place in range(length):
        best = _highest(work.adjusted[: rising if length - place <= owed else work.size])
        owed -= best < rising
        _give_reason(model, work, work.candidates[best], work.matches[best], picks[place])
        picks[place].score = ceiling = min(ceiling, work.adjusted[best])
        category, product, listed = work.categories[best], work.products[best], 0
        for earlier in picks[: place + 1]:
            listed += model.nodes[earlier.row].category == category
        for_category = np.float32(variety * (_CROWDED if listed == settings.crowded_at else 1))
        for_product = np.float32(variety * _VARIANT)
        for number in range(work.size):
            work.adjusted[number] -= for_category * np.float32(work.categories[number] == category)
            work.adjusted[number] -= for_product * np.float32(work.products[number] == product)
        work.adjusted[best] = _TAKEN
    _as_shares(picks[:length])
    return length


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
    pick.row, pick.reason = row, _REASON[source]
    pick.because = anchor.place if _NAMES_ANCHOR[source] or (_NAMES_RELATED_ANCHOR[source] and related) else -1
    if _KEEPS_REASON[source]:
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
