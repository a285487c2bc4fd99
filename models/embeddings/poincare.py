"""Poincare embeddings (Nickel and Kiela, 2017), their Lorentz form (2018), and a Euclidean twin with the same loss."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numba import njit

from sidecart.models.embeddings.descent import EUCLIDEAN, LORENTZ, POINCARE, descend
from sidecart.models.embeddings.sampling import Noise, PairTrainer, Schedule, chunks, shuffled
from sidecart.models.embeddings.spaces import BALL, FLAT, HYPERBOLOID, Space

_START = 1e-3  # New rows are scattered this far on each axis.
_BURN_IN_RATE = 0.1  # Of the full rate.
_INSIDE_PARTNER = 0.9  # A new item starts this far along the line from the origin to a known partner.


class PoincareSettings(Schedule, frozen=True, kw_only=True):
    burn_in: int = 2  # Slow epochs that come first, in which items find their directions while still near the origin.
    # Pairs are (child, ancestor): they are learned one way, and no ancestor is ever a negative. Slower.
    hierarchy: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.burn_in < 0:
            raise ValueError(f"burn_in must be zero or more, not {self.burn_in}")


class _Unlinked(Noise):
    """Strikes out negatives that the anchor is paired with."""

    def __init__(self, pairs: np.ndarray, rows: np.ndarray, popular: float) -> None:
        super().__init__(pairs, rows, popular)
        self._links = np.sort(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1])

    def draw(self, pairs: np.ndarray, negatives: int, rng: np.random.Generator) -> np.ndarray:
        noise = super().draw(pairs, negatives, rng)
        strike_links(noise, pairs, self._links)
        return noise


@njit(cache=True, nogil=True)
def strike_links(noise: np.ndarray, pairs: np.ndarray, links: np.ndarray) -> None:
    for n in range(len(pairs)):
        anchor = np.int64(pairs[n, 0]) << 32
        partners = links[np.searchsorted(links, anchor) : np.searchsorted(links, anchor + (1 << 32))]
        for k in range(noise.shape[1]):
            at = np.searchsorted(partners, anchor | noise[n, k])
            if at < len(partners) and partners[at] == anchor | noise[n, k]:
                noise[n, k] = -1


class PoincareTrainer(PairTrainer):
    space: ClassVar[Space] = BALL
    geometry: ClassVar[int] = POINCARE
    settings: PoincareSettings

    def __init__(self, settings: PoincareSettings | None = None) -> None:
        super().__init__(settings or PoincareSettings())

    def _step(self, vectors: np.ndarray, pairs: np.ndarray, noise: np.ndarray, rate: float, local: bool) -> None:
        descend(vectors, pairs, noise, rate, self.geometry, local)

    def _place(self, vectors: np.ndarray, rows: np.ndarray, pairs: np.ndarray, rng: np.random.Generator) -> None:
        """Beside a known partner if there is one: from the origin it would take many steps to get there."""
        ends = np.concatenate([pairs, pairs[:, ::-1]]) if len(self._memory) else pairs[:0]
        ends = ends[np.isin(ends[:, 0], rows) & ~np.isin(ends[:, 1], rows)]
        vectors[ends[:, 0]] = _INSIDE_PARTNER * vectors[ends[:, 1]]
        vectors[rows] += rng.uniform(-_START, _START, (len(rows), self.width))

    def _settle(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        vectors[rows] = self.space.confine(vectors[rows])

    def _noise(self, pairs: np.ndarray, rows: np.ndarray) -> Noise:
        return (_Unlinked if self.settings.hierarchy else Noise)(pairs, rows, self.settings.popular)

    def _directed(self, pairs: np.ndarray) -> np.ndarray:
        return pairs if self.settings.hierarchy else super()._directed(pairs)

    def _schedule(self, pairs: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
        rate = _BURN_IN_RATE * self.settings.rate
        for _ in range(self.settings.burn_in):
            yield from chunks(shuffled(self._directed(pairs), rng), rate, rate)
        yield from super()._schedule(pairs, rng)


class LorentzTrainer(PoincareTrainer):
    space, geometry = HYPERBOLOID, LORENTZ

    def __init__(self, settings: PoincareSettings | None = None) -> None:
        super().__init__(settings)
        if self.settings.threads > 1:  # Its distances are small differences of large terms: one stale term ruins them.
            raise ValueError("the Lorentz model trains on one thread; the Poincare model can use more")


class EuclideanTrainer(PoincareTrainer):
    space, geometry = FLAT, EUCLIDEAN
