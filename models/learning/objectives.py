"""What each intent's ranker is trained towards: the gain of having listed an item that was then bought.

complements  1 if it is a complement of the newest anchor; less for an older anchor or a late pick, and more for
             things that shoppers pick one right after the other. Any other item earns at most `any_purchase`.
next         1 for the very next pick, and a little for the later ones.
for_you      1 for any item of the next order.
similar      1 for any substitute that was bought.

Gains are divided by the best DCG that the list could have had, so a large order is worth little more than a small one.
"""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined, jitable, kernel
from sidecart.models.metrics import ideal_dcg
from sidecart.models.ranking.workspace import COMPLEMENTS, NEXT
from sidecart.models.tables.affinity import affinity_of, best_affinity, closeness, is_complement, pair_affinity
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.substitutes import is_same_family, is_substitute, may_be_substitute

_IDEAL = np.array([ideal_dcg(max(hits, 1), 10) for hits in range(11)])  # By the number of hits.
_COINCIDENCE = 0.2  # Of `any_purchase`, for an item that is bought with the anchor no more than by chance.
_SAME_FAMILY = 0.1  # For a complement from the anchor's own narrow family, which is often only more of the same.
_LATER_PICK = 0.3
_PICKS_TO_HALF = 8.0


@kernel
def work_out_gains(
    model: Arrays, intent: int, samples: np.ndarray, places: np.ndarray, gains: np.ndarray, hits: np.ndarray
) -> None:
    """Fills in both (samples, candidates). Complements are judged on today's counts."""
    for number in range(len(places)):
        sample, lines, complements = samples[places[number]], 0, 0
        for row in sample.bought:
            lines += row != 0
            complements += intent == COMPLEMENTS and row != 0 and _as_complement(model, sample, int64(row))[0] > 0
        for at in range(len(sample.rows)):
            for place in range(len(sample.bought) if sample.rows[at] else 0):
                if sample.bought[place] == sample.rows[at]:
                    gain = _gain(model, intent, sample, place, _IDEAL[min(lines, 10)], _IDEAL[min(complements, 10)])
                    gains[number, at], hits[number, at] = sample.weight * gain, 1


@inlined
def _gain(model: Arrays, intent: int, sample: Any, place: int, ideal: float, ideal_of_complements: float) -> float:
    soon = 1 / (1 + place / _PICKS_TO_HALF) if sample.in_sequence else 1.0
    if intent == COMPLEMENTS:
        worth, related = _as_complement(model, sample, int64(sample.bought[place]))
        anyway = model.settings[0].any_purchase * (1.0 if related else _COINCIDENCE)
        return soon * worth / ideal_of_complements + anyway / ideal
    if intent == NEXT and sample.in_sequence:
        return 1.0 if place == 0 else _LATER_PICK * soon / ideal
    return 1 / ideal


@jitable
def _as_complement(model: Arrays, sample: Any, row: int) -> tuple[float, bool]:
    best, any_related = 0.0, False
    for number in range(len(sample.anchors)):
        if sample.anchors[number]:
            worth, related = complement_worth(model, int64(sample.anchors[number]), row)
            best, any_related = max(best, sample.anchor_weights[number] * worth), any_related or related
    return best, any_related


@jitable
def complement_worth(model: Arrays, anchor: int, row: int) -> tuple[float, bool]:
    """0 for an item that is no complement; and whether it is at least bought with the anchor well above chance."""
    settings, shop, a, b = model.settings[0], model.shop[0], model.nodes[anchor], model.nodes[row]
    if anchor == row or (may_be_substitute(a, b) and is_substitute(model, anchor, row)):
        return 0.0, False
    affinity = affinity_of(model, anchor, row)
    if is_complement(settings, shop, best_affinity(settings, shop, affinity, pair_affinity(model, anchor, row))):
        more_of_the_same = a.is_narrow and is_same_family(a, b)
        return closeness(settings, shop, affinity) * (_SAME_FAMILY if more_of_the_same else 1.0), True
    return 0.0, affinity.lift >= settings.complement_lift


@kernel
def has_partner(model: Arrays, anchor: int, rows: np.ndarray) -> bool:
    found = False
    for row in rows:
        found = found or complement_worth(model, anchor, int64(row))[1]
    return found
