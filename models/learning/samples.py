"""The ranker's training samples: a list's candidates with their features as they stood, and what was then bought."""

import numpy as np

from sidecart.models.compiled import inlined, kernel
from sidecart.models.metrics import ideal_dcg
from sidecart.models.ranking.ranker import Scored
from sidecart.models.ranking.scoring import FEATURES
from sidecart.models.ranking.workspace import ANCHORS
from sidecart.models.tables.layout import Arrays, floats, ints, record
from sidecart.models.tables.model import Model
from sidecart.models.tables.statistics import affinity_of, is_complement, is_same_family

KEPT = 100_000
_CANDIDATES, _HARD, _LEAST_RANDOM = 40, 14, 8
_BOUGHT_LINES = 96
_COINCIDENCE = 0.2  # What an item bought with the anchor no more than by chance earns, against one bought more often.
_IDEAL = np.array([ideal_dcg(max(hits, 1), 10) for hits in range(11)])  # The best DCG@10, by the number of hits.

SAMPLE = record(
    log_weights=floats(_CANDIDATES),  # Of how many candidates each stands for; -inf for padding.
    rows=ints(_CANDIDATES),
    anchors=ints(ANCHORS),
    bought=ints(_BOUGHT_LINES),  # Candidates or not.
    weight="f4",  # How many lists it stands for.
    user="i8",  # A hash, for erasure.
    serial="i8",  # 0 for an empty place.
)


class Samples:
    """A ring of the newest. Its pages take memory only once they are written."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.records = np.zeros(KEPT, SAMPLE)
        self.features = np.zeros((KEPT, _CANDIDATES, len(FEATURES)), np.float16)
        self.count = self.trained = 0  # Serial numbers: the latest, and the latest that the ranker has seen.

    def keep(self, scored: Scored, bought: np.ndarray, user: int, weight: float, serial: int = 0) -> int:
        """Keeps what was bought, the candidates that scored best, and a random few to stand for the rest.

        Returns the sample's serial number, by which it can be written again when more is bought.
        """
        hits = (scored.rows[:, None] == bought).any(axis=1)
        if not (found := int(np.count_nonzero(hits))):
            return serial
        order = np.argsort(-scored.scores - 1000 * hits, kind="stable")
        certain = min(found + _HARD, _CANDIDATES - _LEAST_RANDOM, len(order))
        self._rng.shuffle(order[certain:])
        kept = order[:_CANDIDATES]
        if not serial or serial <= self.count - KEPT:
            serial = self.count = self.count + 1
        place = (serial - 1) % KEPT
        self.records[place] = 0
        self.features[place, : len(kept)] = scored.features[kept]
        sample = self.records[place]
        sample["rows"][: len(kept)] = scored.rows[kept]
        sample["anchors"][: len(scored.anchors)] = scored.anchors
        sample["log_weights"][certain:] = np.log(max((len(order) - certain) / (_CANDIDATES - certain), 1))
        sample["log_weights"][len(kept) :] = -np.inf
        sample["bought"][: len(bought)] = bought[:_BOUGHT_LINES]
        sample["weight"], sample["user"], sample["serial"] = weight, user, serial
        return serial

    def forget(self, user: int) -> None:
        theirs = np.flatnonzero(self.records["user"][: self.count] == user)
        self.records[theirs] = self.features[theirs] = 0

    def drop(self, rows: np.ndarray) -> None:
        """Strikes out rows that are about to mean other items."""
        for field in ("rows", "anchors", "bought"):
            values = self.records[: self.count][field]
            values[np.isin(values, rows)] = 0

    def places(self) -> np.ndarray:
        """Of the samples held, oldest first."""
        serials = self.records["serial"][: self.count]
        return np.argsort(serials)[np.count_nonzero(serials == 0) :]

    def gains(self, model: Model, places: np.ndarray) -> np.ndarray:
        """(samples, candidates): what showing each candidate would have earned."""
        gains = np.zeros((len(places), _CANDIDATES), np.float32)
        _gains(model.arrays(), self.records, places, model.settings.any_purchase, gains)
        return gains


@inlined
def relation(model: Arrays, anchor: int, row: int) -> tuple[bool, bool]:
    """Whether an item is a complement of an anchor; and whether it is at least bought with it well above chance."""
    settings, item = model.settings[0], model.nodes[row]
    affinity, apart = affinity_of(model, anchor, row, item.category), not is_same_family(model.nodes[anchor], item)
    return apart and is_complement(settings, affinity), apart and affinity.lift >= settings.complement_lift


@kernel
def _gains(model: Arrays, samples: np.ndarray, places: np.ndarray, any_purchase: float, gains: np.ndarray) -> None:
    """Each list is worth the same however much was bought, as in NDCG. Complements are judged on today's counts."""
    for number in range(len(places)):
        sample, lines, complements, complement_places = samples[places[number]], 0, 0, 0
        for row in sample.bought:
            if not row:
                continue
            fits = related = False
            for anchor in sample.anchors:
                if anchor:
                    fits_anchor, above_chance = relation(model, anchor, row)
                    fits, related = fits or fits_anchor, related or above_chance
            lines, complements = lines + 1, complements + fits
            for at in range(_CANDIDATES):
                if sample.rows[at] == row:
                    gains[number, at] = any_purchase * (1.0 if related else _COINCIDENCE)
                    complement_places |= int(fits) << at
        best_of_any, best = _IDEAL[min(lines, len(_IDEAL) - 1)], _IDEAL[min(complements, len(_IDEAL) - 1)]
        for at in range(_CANDIDATES):
            gains[number, at] = sample.weight * (gains[number, at] / best_of_any + (complement_places >> at & 1) / best)
