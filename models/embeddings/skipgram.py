"""Skip-gram with negative sampling (Mikolov et al., 2013), and Item2Vec (Barkan and Koenigstein, 2016).

loss(x, y) = -log sigmoid(vector[x] . context[y]) - sum over negatives c of log sigmoid(-vector[x] . context[c])
"""

from collections.abc import Iterator

import numpy as np

from sidecart.models.compiled import cached, inlined
from sidecart.models.embeddings.model import ItemModel
from sidecart.models.embeddings.negatives import Negatives, gather_candidates
from sidecart.models.embeddings.rows import combine, dot
from sidecart.models.embeddings.sampling import CHUNK, PairSettings, PairTrainer, both_ways, chunks, shuffled
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.spaces import SPHERE
from sidecart.models.tables.records import Records

_EDGE, _STEPS = 8, 64  # The sigmoid is tabulated this far each way, at this many points a unit.
_SIGMOID = (1 / (1 + np.exp(np.linspace(_EDGE, -_EDGE, int(2 * _EDGE * _STEPS) + 1)))).astype(np.float32)
_HIGHEST_RATE = 0.5  # Above this rate, vectors grow without bound.


class SkipGramSettings(PairSettings, frozen=True, kw_only=True):
    window: int = 3  # The most; each item draws its own from 1 up, so that near items count for more.
    rate: float = 0.025
    popular: float = 0.75
    update_epochs: int = 3
    update_rate: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.rate, self.update_rate) > _HIGHEST_RATE:
            raise ValueError(f"skip-gram's rate and update_rate must be at most {_HIGHEST_RATE}")


@inlined
def contrast(
    inputs: np.ndarray,
    row: int,
    contexts: np.ndarray,
    candidates: np.ndarray,
    count: int,
    rate: float,
    step: np.ndarray,
    errors: np.ndarray,
) -> None:
    """One step of the loss for `inputs[row]` against `count` candidates, of which the first is the true context.

    It moves the candidates' rows of `contexts`, and writes the input's own move to `step[0]` for the caller to apply.
    `errors` is scratch space, with an entry for each candidate.
    """
    for d in range(step.shape[1]):
        step[0, d] = 0
    for k in range(count):
        logit = min(max(dot(inputs, row, contexts, candidates[k]), -_EDGE), _EDGE)
        errors[k] = (k == 0) - _SIGMOID[min(np.uint32((logit + _EDGE) * _STEPS), len(_SIGMOID) - 1)]
    for k in range(count):
        combine(step, 0, 1, contexts, candidates[k], rate * errors[k])
        combine(contexts, candidates[k], 1, inputs, row, rate * errors[k])


@cached(nogil=True, fastmath=True, error_model="numpy")
def _descend(vectors: np.ndarray, contexts: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float) -> None:
    candidates, step = np.empty(1 + negatives.each, np.uintp), np.empty((1, vectors.shape[1]), np.float32)
    errors = np.empty(len(candidates), np.float32)
    for n in range(len(pairs)):
        count = gather_candidates(candidates, pairs, negatives, n)
        contrast(vectors, pairs[n, 0], contexts, candidates, count, rate, step, errors)
        combine(vectors, pairs[n, 0], 1, step, 0, 1)


class SkipGramTrainer(PairTrainer):
    def __init__(self, settings: PairSettings) -> None:
        super().__init__(settings)
        self._contexts = Records("contexts", np.float32, (self.width,), size=0)
        self.parts.append(self._contexts)

    def _step(self, vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float, local: bool) -> None:
        self._descend(vectors, pairs, negatives, rate)
        if local:
            self._contexts.changed[negatives.rows] = True

    def _descend(self, vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float) -> None:
        _descend(vectors, self._contexts.rows, pairs, negatives, rate)

    def _place(self, vectors: np.ndarray, rows: np.ndarray, pairs: np.ndarray, rng: np.random.Generator) -> None:
        self._contexts.grow(len(vectors))
        vectors[rows] = rng.uniform(-1, 1, (len(rows), self.width)) / self.width

    def _settle(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        self._contexts.changed[rows] = True


class Item2Vec(ItemModel):
    """Skip-gram on the sequences as they are. The walk models change what it reads."""

    def __init__(self, settings: SkipGramSettings, trainer: SkipGramTrainer | None = None) -> None:
        super().__init__(settings, SPHERE)
        self._trainer = trainer or SkipGramTrainer(settings)
        self._inputs = self._vectors
        self.parts.append(self._trainer)

    def fit(self, sequences: Sequences) -> np.ndarray:
        self._inputs.grow(sequences.rows_needed)
        # Context can hold items that no target is next to, and every row trained on must be declared.
        links = sequences._replace(is_target=np.ones_like(sequences.is_target)).pairs(1)
        return self._publish(self._trainer.fit(self._inputs.rows, links, lambda rng: self._schedule(sequences, rng)))

    def update(self, sequences: Sequences) -> np.ndarray:
        self._inputs.grow(sequences.rows_needed)
        return self._publish(self._trainer.update(self._inputs.rows, self._new_pairs(sequences)))

    def _new_pairs(self, sequences: Sequences) -> np.ndarray:
        """The pairs that an update learns."""
        return sequences.pairs(self.settings.window)

    def _publish(self, rows: np.ndarray) -> np.ndarray:
        """Marks the rows that were trained as changed, and returns those that have a vector."""
        self._inputs.changed[rows] = True
        return rows

    def _corpus(self, sequences: Sequences, rng: np.random.Generator) -> Iterator[tuple[Sequences, float]]:
        """Blocks of sequences to read, each with its share of the whole fit."""
        count, blocks = len(sequences.lengths), 1 + len(sequences.items) // CHUNK
        for _ in range(self.settings.epochs):
            for chosen in np.array_split(rng.permutation(count), blocks):
                yield sequences.take(chosen), len(chosen) / count / self.settings.epochs

    def _schedule(self, sequences: Sequences, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
        rate = self.settings.rate
        for block, share in self._corpus(sequences, rng):
            pairs = block.pairs(rng.integers(self.settings.window, size=len(block.items)) + 1)
            first, rate = rate, rate - share * self.settings.rate
            yield from chunks(shuffled(both_ways(pairs), rng), first, rate)
