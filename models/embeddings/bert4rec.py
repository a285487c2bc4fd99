"""BERT4Rec (Sun et al., 2019): item vectors learned by hiding items of a sequence and predicting them from the rest.

It departs from the paper to train in minutes on a CPU. The softmax is over sampled negatives and item vectors are
trained by Adagrad on the rows that a step touches, so a step's cost does not depend on the catalogue. Logits are
cosines, and attention starts by copying nearby items.
"""

from collections.abc import Iterator

import faiss
import numpy as np
import torch
from torch.nn.functional import normalize, softplus

from sidecart.models.embeddings.cloze import Cloze, pack
from sidecart.models.embeddings.model import ItemModel
from sidecart.models.embeddings.sampling import distinct, sample_learned
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.settings import Bert4RecSettings
from sidecart.models.embeddings.spaces import SPHERE
from sidecart.models.embeddings.state import ReplayBuffer, ResumableRng
from sidecart.models.tables.records import Records, Tensors

_START = 0.02  # The spread of a new item's vector.
_FIRST_SQUARE = 1e-2  # Adagrad's starting sum: without it, an item's first appearance as a negative is a full step.
_TRUNCATED = 0.5  # The share of sequences that end early with their last item masked, as at prediction time.
_INVERSE_TEMPERATURE = 10.0  # A logit is a cosine times this.
_UPDATE_RATE_SHARE = 0.5


def _scaled(vectors: torch.Tensor) -> torch.Tensor:
    return normalize(vectors) * _INVERSE_TEMPERATURE**0.5


class _Network:
    """The Transformer and its optimiser's moments, as one part of the model's state."""

    def __init__(self, settings: Bert4RecSettings) -> None:
        with torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            self.cloze = Cloze(settings.dimensions, settings.layers, settings.heads, settings.length)
        self.adam = torch.optim.Adam(self.cloze.parameters(), betas=(0.9, 0.98), fused=True)
        self._state: dict[str, torch.Tensor] = {}
        for name, weights in self.cloze.named_parameters():
            moments = {key: torch.zeros_like(weights) for key in ("exp_avg", "exp_avg_sq")} | {"step": torch.zeros(())}
            self.adam.state[weights] = moments
            for key, tensor in {"weights": weights.detach(), **moments}.items():
                self._state[f"network/{name}/{key}"] = tensor
        self.changed = False

    def dump(self, whole: bool) -> Tensors:
        wanted, self.changed = whole or self.changed, False
        return {name: tensor.numpy().flatten() for name, tensor in self._state.items()} if wanted else {}

    def load(self, tensors: Tensors, whole: bool) -> None:
        for name in self._state.keys() & tensors.keys():
            self._state[name].view(-1).numpy()[:] = tensors[name]


class Bert4Rec(ItemModel):
    settings: Bert4RecSettings

    def __init__(self, settings: Bert4RecSettings) -> None:
        super().__init__(settings, SPHERE)
        self._network = _Network(settings)
        self._squares = Records("squares", np.float32, size=0)  # Adagrad's sum of squared gradients.
        self._replay = ReplayBuffer(settings.length, settings.memory)  # Each sequence is padded with -1.
        self._rngs = ResumableRng(settings.seed)
        self.parts += [self._network, self._squares, self._replay, self._rngs]

    def fit(self, sequences: Sequences) -> np.ndarray:
        rng, sequences = self._rngs.next(), self._windows(sequences)
        rows = self._initialise(sequences, rng)
        for epoch in range(self.settings.epochs):
            for batch in self._batches(sequences, rng):
                self._step(batch, rows, 1 - epoch / self.settings.epochs, None, rng)
        self._remember(sequences, rng)
        return rows

    def update(self, sequences: Sequences) -> np.ndarray:
        rng, new = self._rngs.next(), self._windows(sequences)
        old = self._replay.sample(len(new.lengths), rng)
        self._remember(new, rng)
        items = np.append(new.items, old[old >= 0])
        starts = np.append(new.starts, new.starts[-1] + np.cumsum((old >= 0).sum(axis=1)))
        sequences = Sequences(items, starts, np.ones(len(items), bool))
        rows = self._initialise(sequences, rng)
        for _ in range(self.settings.update_epochs):
            for batch in self._batches(sequences, rng):
                others = np.append(sample_learned(self.vectors, self.settings.negatives, rng), rows[0])
                self._step(batch, others, _UPDATE_RATE_SHARE, rows, rng)
        return rows

    @torch.no_grad()
    def predict_next(self, sequences: Sequences, k: int, among: np.ndarray) -> np.ndarray:
        ends = sequences.starts[1:]
        sequences = sequences.spans(np.maximum(sequences.starts[:-1], ends - self.settings.length + 1), ends)
        items = np.insert(sequences.items, sequences.starts[1:], -1)
        asked = Sequences(items, sequences.starts + np.arange(len(sequences.starts)), items < 0)
        predictions = self._network.cloze(self._units(items), torch.from_numpy(items < 0), pack(asked)).numpy()
        units = self._units(among).numpy()
        _, places = faiss.knn(predictions, units, min(k, len(among)), faiss.METRIC_INNER_PRODUCT)
        return among[places]

    def _units(self, rows: np.ndarray) -> torch.Tensor:
        return _scaled(torch.from_numpy(self.vectors[rows]))

    def _windows(self, sequences: Sequences) -> Sequences:
        """Cuts sequences into windows, from the end back. A window must have two items, and end in a target."""
        ends = np.repeat(sequences.starts[1:], sequences.lengths)
        lasts = np.flatnonzero(sequences.is_target & ((ends - 1 - np.arange(len(ends))) % self.settings.length == 0))
        firsts = np.maximum(
            np.repeat(sequences.starts[:-1], sequences.lengths)[lasts], lasts + 1 - self.settings.length
        )
        return sequences.spans(firsts[lasts > firsts], lasts[lasts > firsts] + 1)

    def _initialise(self, sequences: Sequences, rng: np.random.Generator) -> np.ndarray:
        """Gives new items their first vectors, and returns the rows of all the items."""
        rows = distinct(sequences.items)
        self._vectors.grow(rows.max(initial=-1) + 1)
        new = rows[~self.vectors[rows].any(axis=1)]
        self._vectors.put(new, rng.normal(0, _START, (len(new), self.settings.dimensions)))
        self._squares.upsert(new, np.full(len(new), _FIRST_SQUARE))
        return rows

    def _remember(self, sequences: Sequences, rng: np.random.Generator) -> None:
        kept = sequences.take(rng.permutation(len(sequences.lengths))[: self.settings.memory])
        padded = np.full((len(kept.lengths), self.settings.length), -1)
        padded[np.arange(self.settings.length) < kept.lengths[:, None]] = kept.items
        self._replay.add(padded, rng)

    def _batches(self, sequences: Sequences, rng: np.random.Generator) -> Iterator[Sequences]:
        """One epoch. In a batch, `is_target` marks the items to hide: at least one of each sequence."""
        order = rng.permutation(len(sequences.lengths))
        firsts, lengths = sequences.starts[order], sequences.lengths[order]
        cut = rng.random(len(order)) < _TRUNCATED
        lengths = np.where(cut, rng.integers(2, lengths + 1), lengths)
        epoch = sequences.spans(firsts, firsts + lengths)
        masked = rng.random(len(epoch.items)) < self.settings.masked
        masked[epoch.starts[:-1] + np.where(cut, lengths - 1, rng.integers(lengths))] = True
        breaks = np.flatnonzero(np.diff(epoch.starts[:-1] // self.settings.batch)) + 1
        for chosen in np.split(np.arange(len(order)), breaks) if len(order) else ():
            yield epoch._replace(is_target=masked).take(chosen)

    def _step(
        self,
        batch: Sequences,
        others: np.ndarray,
        rate_share: float,
        movable: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        """One step, with negatives drawn from `others`. If `movable` is given, only those rows move."""
        settings, network = self.settings, self._network
        negatives = rng.choice(others, min(settings.negatives, len(others)), replace=False)
        rows, places = np.unique(np.append(batch.items, negatives), return_inverse=True)
        vectors = torch.from_numpy(self.vectors[rows]).requires_grad_()
        units = _scaled(vectors).index_select(0, torch.from_numpy(places))
        items, negative_vectors = units.split([len(batch.items), len(negatives)])
        kept = (rng.random(items.shape, np.float32) >= settings.dropout) / np.float32(1 - settings.dropout)
        masked = torch.from_numpy(batch.is_target)
        predictions = _scaled(network.cloze(items, masked, pack(batch), torch.from_numpy(kept)))
        # Cross-entropy against the negatives. A target that was also drawn as one merely competes with itself.
        loss = softplus((predictions @ negative_vectors.T).logsumexp(1) - (predictions * items[masked]).sum(1)).sum()
        network.adam.zero_grad()
        loss.backward()
        network.adam.param_groups[0]["lr"] = rate_share * settings.rate
        network.adam.step()
        network.changed = True

        assert vectors.grad is not None
        moving = slice(None) if movable is None else np.isin(rows, movable)
        rows, gradient = rows[moving], vectors.grad.numpy()[moving]
        squares = self._squares.rows[rows] + np.square(gradient).mean(axis=1)
        self._squares.put(rows, squares)
        rates = rate_share * settings.item_rate / np.sqrt(squares)
        self._vectors.put(rows, self.vectors[rows] - rates[:, None] * gradient)
