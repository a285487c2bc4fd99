"""EGES (Wang et al., 2018): a walk model in which an item is a learned blend of itself, its category, brand and price.

    vector[i] = sum over i's sides s of softmax(attention[i])[s] * side_vector[s]

A side is one piece of side information, such as a brand. An item with no events gets a vector from its sides alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sidecart.models.compiled import cached, inlined
from sidecart.models.embeddings.negatives import Negatives, gather_candidates
from sidecart.models.embeddings.rows import combine, dot
from sidecart.models.embeddings.sampling import distinct
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.skipgram import SkipGramTrainer, contrast
from sidecart.models.embeddings.walks import Node2VecSettings, WalkModel
from sidecart.models.shop import Product
from sidecart.models.tables.ids import IdMap, hashed
from sidecart.models.tables.records import Records

_SIDES = 4  # As many as `_sides` gives.
_ABSENT = 0  # The row of the side that an item has where it has none.


class EgesSettings(Node2VecSettings, frozen=True, kw_only=True):
    q: float = 1.0


def _sides(product: Product) -> list[str]:
    category, price = product.category, product.price
    return [
        f"department {category[0]}" if category else "",
        f"category {list(category)}" if category else "",
        f"brand {product.brand}" if product.brand else "",
        f"price {math.frexp(price)[1]}" if price else "",  # Bands that double.
    ]


class _Blend(NamedTuple):
    sides: np.ndarray  # (items, _SIDES) rows of `shared`.
    attention: np.ndarray  # (items, _SIDES) logits; the item's own is fixed at zero.
    shared: np.ndarray  # (sides, dimensions)


@inlined
def _blend(own: np.ndarray, blend: _Blend, item: int, weights: np.ndarray, out: np.ndarray, row: int) -> float:
    """Writes the item's vector to `out[row]` and its sides' weights to `weights`. Returns its own weight."""
    total = 1.0
    for s in range(_SIDES):
        weights[s] = 0 if blend.sides[item, s] == _ABSENT else np.exp(min(blend.attention[item, s], 20))
        total += weights[s]
    combine(out, row, 0, own, item, 1 / total)
    for s in range(_SIDES):
        weights[s] /= total
        combine(out, row, 1, blend.shared, blend.sides[item, s], weights[s])
    return 1 / total


@cached(nogil=True, fastmath=True, error_model="numpy")
def _compose(own: np.ndarray, blend: _Blend, items: np.ndarray, out: np.ndarray) -> None:
    weights = np.empty(_SIDES, np.float32)
    for item in items:
        _blend(own, blend, item, weights, out, item)


@cached(nogil=True, fastmath=True, error_model="numpy")
def _descend(
    own: np.ndarray, blend: _Blend, contexts: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float
) -> None:
    rows, weights = np.empty(1 + negatives.each, np.uintp), np.empty(_SIDES, np.float32)
    vector, step = np.zeros((1, own.shape[1]), np.float32), np.zeros((1, own.shape[1]), np.float32)
    errors = np.empty(len(rows), np.float32)
    for n in range(len(pairs)):
        item = pairs[n, 0]
        own_weight = _blend(own, blend, item, weights, vector, 0)
        contrast(vector, 0, contexts, rows, gather_candidates(rows, pairs, negatives, n), rate, step, errors)
        combine(own, item, 1, step, 0, own_weight)
        overall = dot(vector, 0, step, 0)
        for s in range(_SIDES):
            side = blend.sides[item, s]
            blend.attention[item, s] += weights[s] * (dot(blend.shared, side, step, 0) - overall)
            combine(blend.shared, side, 1, step, 0, weights[s])


class _BlendTrainer(SkipGramTrainer):
    def __init__(self, settings: EgesSettings) -> None:
        super().__init__(settings)
        self.sides = Records("sides", np.int32, (_SIDES,), size=0)
        self.attention = Records("attention", np.float32, (_SIDES,), size=0)
        self.shared = Records("shared", np.float32, (self.width,), size=_ABSENT + 1)

    def blend(self, items: int) -> _Blend:
        self.sides.grow(items)
        self.attention.grow(items)
        return _Blend(self.sides.rows, self.attention.rows, self.shared.rows)

    def _place(self, vectors: np.ndarray, rows: np.ndarray, pairs: np.ndarray, rng: np.random.Generator) -> None:
        super()._place(vectors, rows, pairs, rng)
        self._blend = self.blend(len(vectors))

    def _descend(self, vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float) -> None:
        _descend(vectors, self._blend, self._contexts.rows, pairs, negatives, rate)

    def _settle(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        super()._settle(vectors, rows)
        self.attention.changed[rows] = True
        self.shared.changed[self.sides.rows[rows]] = True


class Eges(WalkModel):
    """An update republishes only the items that it trained, although the sides that they share have moved too."""

    _trainer: _BlendTrainer

    def __init__(self, settings: EgesSettings) -> None:
        trainer = _BlendTrainer(settings)
        super().__init__(settings, trainer)
        self._inputs = Records("own", np.float32, (settings.dimensions,), size=0)
        self._names = IdMap("side_names", reserved=_ABSENT + 1)
        self.parts += [self._inputs, self._names, trainer.sides, trainer.attention, trainer.shared]

    def describe(self, rows: Sequence[int], products: Sequence[Product]) -> np.ndarray:
        sides = [
            [self._names.row(hashed(side)) if side else _ABSENT for side in _sides(product)] for product in products
        ]
        known, items = len(self._trainer.shared), np.array(rows, np.int32)
        self._trainer.shared.grow(len(self._names.names))
        self._trainer.shared.changed[known:] = True
        self._trainer.sides.upsert(items, np.reshape(sides, (-1, _SIDES)))
        self._inputs.grow(len(self._trainer.sides))
        return self._publish(distinct(items))

    def forget(self, rows: np.ndarray) -> None:
        for table in (self._vectors, self._inputs, self._trainer.sides, self._trainer.attention):
            table.upsert(rows, 0)

    def fit(self, sequences: Sequences) -> np.ndarray:
        super().fit(sequences)
        return self._publish(np.arange(len(self._inputs), dtype=np.int32))

    def _publish(self, rows: np.ndarray) -> np.ndarray:
        self._vectors.grow(len(self._inputs))
        _compose(self._inputs.rows, self._trainer.blend(len(self._inputs)), super()._publish(rows), self.vectors)
        self._vectors.changed[rows] = True
        return rows[self.vectors[rows].any(axis=1)]
