"""The ranker's training samples: a list's candidates with their features as they stood, and what was then bought."""

from typing import NamedTuple

import numpy as np

from sidecart.models.ranking.ranker import Scored
from sidecart.models.ranking.scoring import FEATURES
from sidecart.models.ranking.workspace import ANCHORS
from sidecart.models.tables.layout import floats, ints, record

CANDIDATES, _HARD, _LEAST_RANDOM = 40, 14, 8  # Of a list: those kept, and among them the best-scored and the random.
_BOUGHT_LINES = 96
MISSES_KEPT = 0.2  # The share of the lists with no hit that are kept. They teach only the chance of a purchase.

SAMPLE = record(
    log_weights=floats(CANDIDATES),  # Of how many candidates each stands for; -inf for padding.
    rows=ints(CANDIDATES),
    anchors=ints(ANCHORS),
    anchor_weights=floats(ANCHORS),
    bought=ints(_BOUGHT_LINES),  # Candidates or not.
    in_sequence="?",  # Whether `bought` is in the order in which it was picked, starting with the very next pick.
    weight="f4",  # How many lists it stands for.
    user="i8",  # A hash, for erasure.
    serial="i8",  # 0 for an empty place.
)


class Answer(NamedTuple):
    """What was bought after a list."""

    bought: list[int]
    in_sequence: bool


class Samples:
    """A ring of one intent's newest samples. Its pages take memory only once they are written."""

    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self.capacity, self._rng = capacity, rng
        self.records = np.zeros(capacity, SAMPLE)
        self.features = np.zeros((capacity, CANDIDATES, len(FEATURES)), np.float16)
        self.count = self.trained = 0  # Serial numbers: the latest, and the latest that the ranker has seen.

    def keep(self, scored: Scored, answer: Answer, user: int, weight: float, luck: float, serial: int = 0) -> int:
        """Keeps what was bought, the candidates that scored best, and a random few to stand for the rest.

        `luck`, from 0 to 1, decides whether a list with no hit is kept. Returns the sample's serial number, by which it
        can be written again when more is bought.
        """
        bought = np.array(answer.bought[:_BOUGHT_LINES], np.int32)
        hits = (scored.rows[:, None] == bought).any(axis=1)
        found = int(np.count_nonzero(hits))
        if not found and (luck >= MISSES_KEPT or not len(hits)):
            return serial
        order = np.argsort(-scored.scores - 1000 * hits, kind="stable")
        certain = min(found + _HARD, CANDIDATES - _LEAST_RANDOM, len(order))
        self._rng.shuffle(order[certain:])
        kept = order[:CANDIDATES]
        if not serial or serial <= self.count - self.capacity:
            serial = self.count = self.count + 1
        place = (serial - 1) % self.capacity
        self.records[place] = 0
        self.features[place, : len(kept)] = scored.features[kept]
        sample = self.records[place]
        sample["rows"][: len(kept)], sample["bought"][: len(bought)] = scored.rows[kept], bought
        sample["anchors"][: len(scored.anchors)] = scored.anchors
        sample["anchor_weights"][: len(scored.anchors)] = scored.anchor_weights
        sample["log_weights"][certain:] = np.log(max((len(order) - certain) / (CANDIDATES - certain), 1))
        sample["log_weights"][len(kept) :] = -np.inf
        sample["weight"], sample["in_sequence"] = weight if found else weight / MISSES_KEPT, answer.in_sequence
        sample["user"], sample["serial"] = user, serial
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
