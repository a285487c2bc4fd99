"""Training on pairs of rows against sampled negatives: what the hyperbolic and skip-gram models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Lock

import numpy as np

from sidecart.models.embeddings.negatives import Negatives, NegativeSampler
from sidecart.models.embeddings.settings import CheckedSettings
from sidecart.models.embeddings.state import ReplayBuffer, ResumableRng
from sidecart.models.tables.groups import TableGroup

Chunks = Iterable[tuple[np.ndarray, float]]  # Each is an array of pairs, with its learning rate.
CHUNK = 1 << 15  # Pairs in one call of a kernel: its arrays stay in cache, and threads finish together.


class PairSettings(CheckedSettings, frozen=True, kw_only=True):
    dimensions: int = 32
    window: int = 1  # How many items back in a sequence each item is paired with.
    epochs: int = 20
    rate: float = 0.3  # Falls linearly to zero over a fit.
    negatives: int = 10
    # The share of negatives drawn by frequency; the rest are uniform. Higher discounts best sellers.
    popular: float = 0.5
    update_epochs: int = 5
    update_rate: float = 0.1
    replay: float = 1.0  # Old pairs rehearsed in an update, per new pair.
    memory: int = 1 << 18  # Old pairs kept for that.
    threads: int = 1  # More than one share the vectors without locks, so runs differ.
    seed: int = 0


def distinct(rows: np.ndarray) -> np.ndarray:
    """Sorted, like np.unique, whose hashing is several times slower on row numbers."""
    rows = np.sort(rows, axis=None)
    return rows[np.diff(rows, prepend=-1) != 0]


def sample_learned(vectors: np.ndarray, tries: int, rng: np.random.Generator) -> np.ndarray:
    """A uniform sample of the rows that have been learned, without reading them all."""
    rows = rng.integers(len(vectors), size=tries, dtype=np.int32)
    return rows[vectors[rows].any(axis=1)]


def both_ways(pairs: np.ndarray) -> np.ndarray:
    return np.concatenate([pairs, pairs[:, ::-1]])


def shuffled(pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(pairs.view(np.int64).ravel()).view(np.int32).reshape(-1, 2)


def chunks(pairs: np.ndarray, first_rate: float, last_rate: float) -> Iterator[tuple[np.ndarray, float]]:
    """Cuts pairs into chunks, each with a learning rate on the line from the first rate to the last."""
    for start in range(0, len(pairs), CHUNK):
        yield pairs[start : start + CHUNK], first_rate + (last_rate - first_rate) * start / len(pairs)


class PairTrainer(TableGroup, ABC):
    """Trains the caller's matrix in place. A row of zeros is an item that it has not seen.

    Its own state is a bounded sample of past pairs, which leans towards recent ones.
    """

    def __init__(self, settings: PairSettings) -> None:
        self.settings = settings
        self.width = settings.dimensions
        self._replay = ReplayBuffer(2, settings.memory)
        self._rngs = ResumableRng(settings.seed)
        super().__init__(self._replay, self._rngs)

    @abstractmethod
    def _step(self, vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float, local: bool) -> None:
        """Runs the kernel. If `local`, only vectors of rows that are in `pairs` may move."""

    @abstractmethod
    def _place(self, vectors: np.ndarray, rows: np.ndarray, pairs: np.ndarray, rng: np.random.Generator) -> None:
        """Gives new rows their first vectors."""

    @abstractmethod
    def _settle(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        """Finishes rows that have been trained."""

    def fit(
        self, vectors: np.ndarray, pairs: np.ndarray, schedule: Callable[[np.random.Generator], Chunks] | None = None
    ) -> np.ndarray:
        """Trains on the full schedule, at a cost of `epochs` steps a pair. Returns the rows that changed, sorted.

        A `schedule` replaces the epochs. It must keep to the rows in `pairs`, which are still what is remembered.
        """
        pairs = self._checked(vectors, pairs)
        if not len(pairs):
            return np.zeros(0, np.int32)
        rng, rows = self._begin(vectors, pairs)
        sampler = self._sampler(pairs, rows)
        self._run(vectors, schedule(rng) if schedule else self._epochs(pairs, rng), sampler, rng, local=False)
        self._replay.add(pairs, rng)
        self._settle(vectors, rows)
        return rows

    def update(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Learns new pairs and rehearses as many old ones. Returns the rows that changed, sorted.

        Negatives stay still, so neither the cost nor the rows changed depend on the size of the catalogue.
        """
        pairs = self._checked(vectors, pairs)
        if not len(pairs):
            return np.zeros(0, np.int32)
        settings = self.settings
        rng, _ = self._begin(vectors, pairs)
        old = self._replay.sample(round(settings.replay * len(pairs)), rng)
        self._replay.add(pairs, rng)
        pairs = np.concatenate([pairs, old])
        uniform = np.append(sample_learned(vectors, len(pairs) + settings.negatives, rng), pairs[0])
        both = self._directed(pairs)
        epochs = np.concatenate([shuffled(both, rng) for _ in range(settings.update_epochs)])
        sampler = NegativeSampler(self._replay.rows, uniform, settings.popular)
        self._run(vectors, chunks(epochs, settings.update_rate, settings.update_rate), sampler, rng, local=True)
        rows = distinct(pairs)
        self._settle(vectors, rows)
        return rows

    def _checked(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The kernels check nothing, so everything is checked here. Pairs of a row with itself are dropped."""
        if vectors.dtype != np.float32 or vectors.shape[1:] != (self.width,) or not vectors.flags.carray:
            raise ValueError(f"vectors must be a writable C-contiguous float32 matrix of {self.width} columns")
        if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
            raise ValueError(f"pairs must be integers of shape (n, 2), not {pairs.dtype} of shape {pairs.shape}")
        if len(pairs) and not 0 <= pairs.min() <= pairs.max() < len(vectors):
            raise ValueError(f"pairs name rows {pairs.min()} to {pairs.max()}, but there are {len(vectors)} vectors")
        return np.ascontiguousarray(pairs[pairs[:, 0] != pairs[:, 1]], np.int32)

    def _begin(self, vectors: np.ndarray, pairs: np.ndarray) -> tuple[np.random.Generator, np.ndarray]:
        rng = self._rngs.next()
        rows = distinct(pairs).astype(np.int32)
        self._place(vectors, rows[~vectors[rows].any(axis=1)], pairs, rng)
        return rng, rows

    def _sampler(self, pairs: np.ndarray, rows: np.ndarray) -> NegativeSampler:
        return NegativeSampler(pairs, rows, self.settings.popular)

    def _directed(self, pairs: np.ndarray) -> np.ndarray:
        return both_ways(pairs)

    def _epochs(self, pairs: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
        pairs = shuffled(self._directed(pairs), rng)
        for first_rate, last_rate in self._rates():
            yield from chunks(pairs, first_rate, last_rate)

    def _rates(self) -> list[tuple[float, float]]:
        """The learning rate at the start and end of each epoch."""
        return list(pairwise(np.linspace(self.settings.rate, 0, self.settings.epochs + 1)))

    def _run(
        self,
        vectors: np.ndarray,
        schedule: Chunks,
        sampler: NegativeSampler,
        rng: np.random.Generator,
        local: bool,
    ) -> None:
        waiting, lock = iter(schedule), Lock()

        def work(rng: np.random.Generator) -> None:
            while True:
                with lock:
                    chunk = next(waiting, None)
                if chunk is None:
                    return
                pairs, rate = chunk
                self._step(vectors, pairs, sampler.draw(pairs, self.settings.negatives, rng), float(rate), local)

        if local or self.settings.threads == 1:
            work(rng)
        else:
            with ThreadPoolExecutor(self.settings.threads) as pool:
                list(pool.map(work, rng.spawn(self.settings.threads)))
