"""Skip-gram with negative sampling (Mikolov et al., 2013), and Item2Vec (Barkan and Koenigstein, 2016).

loss(x, y) = -log sigmoid(vector[x] . context[y]) - sum over negatives c of log sigmoid(-vector[x] . context[c])
"""

from collections.abc import Iterator

import numpy as np

from sidecart.models.compiled import cached, inlined
from sidecart.models.embeddings.model import ItemModel
from sidecart.models.embeddings.negatives import Negatives, line_up, look_ahead
from sidecart.models.embeddings.sampling import CHUNK, PairTrainer, Schedule, both_ways, chunks, shuffled
from sidecart.models.embeddings.spaces import SPHERE
from sidecart.models.embeddings.table import Table
from sidecart.models.embeddings.trails import Trails
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.simd.lanes import LANES, spread
from sidecart.models.simd.memory import dot, load, mix, store

_EDGE, _STEPS = 8, 64  # The sigmoid is tabulated this far each way, at this many points a unit.
_SIGMOID = (1 / (1 + np.exp(np.linspace(_EDGE, -_EDGE, int(2 * _EDGE * _STEPS) + 1)))).astype(np.float32)
_FASTEST = 0.5  # Above this rate, vectors grow without bound.


class SkipGramSettings(Schedule, frozen=True, kw_only=True):
    window: int = 3  # The most; each item draws its own from 1 up, so that near items count for more.
    rate: float = 0.025
    popular: float = 0.75
    update_epochs: int = 3
    update_rate: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.rate, self.update_rate) > _FASTEST:
            raise ValueError(f"skip-gram's rate and update_rate must be at most {_FASTEST}")


@inlined
def contrast(
    inputs: np.ndarray, row: int, contexts: np.ndarray, rows: np.ndarray, count: int, rate: float, work: tuple
) -> None:
    """Moves the contexts `rows[:count]`, of which the first is the true one, and leaves the input's step in `work`."""
    step, errors = work
    for k in range(count):
        logit = min(max(dot(inputs, row, contexts, rows[k]), -_EDGE), _EDGE)
        errors[k] = -_SIGMOID[min(np.uint32((logit + _EDGE) * _STEPS), len(_SIGMOID) - 1)]
    errors[0] += 1
    for column in range(0, inputs.shape[1], LANES):
        x, gradient = rate * load(inputs, row, column), spread(0)
        for k in range(count):
            context = load(contexts, rows[k], column)
            gradient += errors[k] * context
            store(contexts, rows[k], column, context + errors[k] * x)
        store(step, 0, column, rate * gradient)


@cached(nogil=True, fastmath=True, error_model="numpy")
def _skip(vectors: np.ndarray, contexts: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float) -> None:
    rows = np.empty(1 + negatives.each, np.intp)
    step, errors = np.zeros((1, vectors.shape[1]), np.float32), np.empty(len(rows), np.float32)
    for n in range(len(pairs)):
        look_ahead(vectors, contexts, pairs, negatives, n)
        contrast(vectors, pairs[n, 0], contexts, rows, line_up(rows, pairs, negatives, n), rate, (step, errors))
        mix(vectors, pairs[n, 0], step, 0, 1, 1)


class SkipGramTrainer(PairTrainer):
    def __init__(self, settings: Schedule) -> None:
        super().__init__(settings)
        self._contexts = Table(LEARNER_ONLY + "contexts", (self.width,))
        self._parts.append(self._contexts)

    def _step(self, vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float, local: bool) -> None:
        self._descend(vectors, pairs, negatives, rate)
        if local:
            self._contexts.touch(negatives.rows)

    def _descend(self, vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float) -> None:
        _skip(vectors, self._contexts.rows, pairs, negatives, rate)

    def _place(self, vectors: np.ndarray, rows: np.ndarray, pairs: np.ndarray, rng: np.random.Generator) -> None:
        self._contexts.grow(len(vectors))
        vectors[rows] = rng.uniform(-1, 1, (len(rows), self.width)) / self.width

    def _settle(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        self._contexts.touch(rows)


class Item2Vec(ItemModel):
    """Skip-gram on the trails as they are. The walk models change what it reads."""

    def __init__(self, settings: SkipGramSettings, trainer: SkipGramTrainer | None = None) -> None:
        super().__init__(settings, SPHERE)
        self._trainer = trainer or SkipGramTrainer(settings)
        self._inputs = self._vectors
        self._parts.append(self._trainer)

    def fit(self, trails: Trails) -> np.ndarray:
        self._inputs.grow(trails.items.max(initial=-1) + 1)
        # Context can hold items that no fresh item is next to, and every row trained on must be declared.
        links = trails._replace(fresh=np.ones_like(trails.fresh)).pairs(1)
        return self._publish(self._trainer.fit(self._inputs.rows, links, lambda rng: self._course(trails, rng)))

    def update(self, trails: Trails) -> np.ndarray:
        self._inputs.grow(trails.items.max(initial=-1) + 1)
        return self._publish(self._trainer.update(self._inputs.rows, self._new_pairs(trails)))

    def _new_pairs(self, trails: Trails) -> np.ndarray:
        return trails.pairs(self.settings.window)

    def _publish(self, rows: np.ndarray) -> np.ndarray:
        self._inputs.touch(rows)
        return rows

    def _corpus(self, trails: Trails, rng: np.random.Generator) -> Iterator[tuple[Trails, float]]:
        """Blocks of trails to read, each with its share of the whole fit."""
        count, blocks = len(trails.lengths), 1 + len(trails.items) // CHUNK
        for _ in range(self.settings.epochs):
            for chosen in np.array_split(rng.permutation(count), blocks):
                yield trails.take(chosen), len(chosen) / count / self.settings.epochs

    def _course(self, trails: Trails, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
        rate = self.settings.rate
        for block, share in self._corpus(trails, rng):
            pairs = block.pairs(rng.integers(self.settings.window, size=len(block.items)) + 1)
            first, rate = rate, rate - share * self.settings.rate
            yield from chunks(shuffled(both_ways(pairs), rng), first, rate)
