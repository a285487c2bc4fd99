"""Poincare embeddings (Nickel and Kiela, 2017), their Lorentz form (2018), and a Euclidean twin with the same loss."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from sidecart.models.embeddings.descent import EUCLIDEAN, LORENTZ, POINCARE, descend
from sidecart.models.embeddings.model import ItemModel
from sidecart.models.embeddings.negatives import FilteredNegativeSampler, Negatives, NegativeSampler
from sidecart.models.embeddings.sampling import PairSettings, PairTrainer, both_ways
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.spaces import BALL, FLAT, HYPERBOLOID, Space

_START = 1e-3  # New rows are scattered this far on each axis.
_BURN_IN_RATE = 0.1  # Of the full rate.
_INSIDE_PARTNER = 0.9  # A new item starts this far along the line from the origin to a known partner.


class PoincareSettings(PairSettings, frozen=True, kw_only=True):
    burn_in: int = 2  # Slow epochs that come first, in which items find their directions while still near the origin.
    # Pairs are (child, ancestor): they are learned one way, and no ancestor is ever a negative. Slower.
    hierarchy: bool = False


class PoincareTrainer(PairTrainer):
    space: ClassVar[Space] = BALL
    geometry: ClassVar[int] = POINCARE
    settings: PoincareSettings

    def __init__(self, settings: PoincareSettings | None = None) -> None:
        super().__init__(settings or PoincareSettings())

    def _step(self, vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float, local: bool) -> None:
        descend(vectors, pairs, negatives, rate, self.geometry, local)

    def _place(self, vectors: np.ndarray, rows: np.ndarray, pairs: np.ndarray, rng: np.random.Generator) -> None:
        """Starts a new item beside a known partner if it has one: from the origin it would take many steps."""
        ends = both_ways(pairs) if len(self._replay) else pairs[:0]
        ends = ends[np.isin(ends[:, 0], rows) & ~np.isin(ends[:, 1], rows)]
        vectors[ends[:, 0]] = _INSIDE_PARTNER * vectors[ends[:, 1]]
        vectors[rows] += rng.uniform(-_START, _START, (len(rows), self.width))

    def _settle(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        vectors[rows] = self.space.confine(vectors[rows])

    def _sampler(self, pairs: np.ndarray, rows: np.ndarray) -> NegativeSampler:
        sampler = FilteredNegativeSampler if self.settings.hierarchy else NegativeSampler
        return sampler(pairs, rows, self.settings.popular)

    def _directed(self, pairs: np.ndarray) -> np.ndarray:
        return pairs if self.settings.hierarchy else super()._directed(pairs)

    def _rates(self) -> list[tuple[float, float]]:
        slow = _BURN_IN_RATE * self.settings.rate
        return [(slow, slow)] * self.settings.burn_in + super()._rates()


class LorentzTrainer(PoincareTrainer):
    space, geometry = HYPERBOLOID, LORENTZ

    def __init__(self, settings: PoincareSettings | None = None) -> None:
        super().__init__(settings)
        if self.settings.threads > 1:  # Its distances are small differences of large terms: one stale term ruins them.
            raise ValueError("the Lorentz model trains on one thread; the Poincare model can use more")


class EuclideanTrainer(PoincareTrainer):
    space, geometry = FLAT, EUCLIDEAN


class MetricModel(ItemModel):
    """A trainer of any of the three geometries, with vectors of its own and the interface of the other models."""

    def __init__(self, settings: PoincareSettings, trainer: type[PoincareTrainer]) -> None:
        super().__init__(settings, trainer.space)
        self._trainer = trainer(settings)
        self.parts.append(self._trainer)

    def fit(self, sequences: Sequences) -> np.ndarray:
        return self._train(self._trainer.fit, sequences)

    def update(self, sequences: Sequences) -> np.ndarray:
        return self._train(self._trainer.update, sequences)

    def _train(self, train: Callable[[np.ndarray, np.ndarray], np.ndarray], sequences: Sequences) -> np.ndarray:
        self._vectors.grow(sequences.rows_needed)
        rows = train(self.vectors, sequences.pairs(self.settings.window))
        self._vectors.changed[rows] = True
        return rows
