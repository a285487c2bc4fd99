"""Any embedding model, in the shop's own ids."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from sidecart.models.embeddings import archive, family
from sidecart.models.embeddings.checks import checked_id, checked_ids, checked_sequences, positive
from sidecart.models.embeddings.neighbours import NeighbourIndex
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.shop import Product
from sidecart.models.tables.groups import TableGroup
from sidecart.models.tables.ids import IdMap

_BATCH = 1024  # Histories read at once.

IdSequences = Iterable[Sequence[str]]


class Near(NamedTuple):
    item_id: str
    distance: float


class Embedding:
    """Vectors for items, learned from what is bought or viewed together. `name` chooses the model.

    >>> model = Embedding("poincare", dimensions=5).fit([["pasta", "sauce"], ["tea", "milk"]] * 50)
    >>> model.nearest("pasta", 1)[0].item_id
    'sauce'
    """

    def __init__(self, name: str = "poincare", **settings: Any) -> None:
        self.name = name
        self._model = family.create(name, **settings)
        self.settings, self.space = self._model.settings, self._model.space
        # Items and shoppers share the model's rows, but only items are in the index.
        self._items, self._users = IdMap(archive.ITEM_IDS, reserved=0), IdMap(archive.USER_IDS, reserved=0)
        self._state = TableGroup(self._model, self._items, self._users)
        self._index = NeighbourIndex(self.settings.dimensions, self.space)

    def __contains__(self, item_id: str) -> bool:
        return self._learned(self._items.rows.get(item_id))

    @property
    def items(self) -> list[str]:
        """The items that have a vector."""
        return [item for item in self._items.rows if isinstance(item, str) and item in self]

    def fit(self, sequences: IdSequences, users: Iterable[str] | None = None) -> Self:
        """Trains on sessions, baskets or histories, each oldest first. Given whose each is, it embeds shoppers too.

        Padding (a blank string, None or NaN) is skipped.
        """
        return self._reindex(self._model.fit(self._numbered(sequences, users)))

    def update(self, sequences: IdSequences, users: Iterable[str] | None = None) -> Self:
        """Learns new sequences, at a cost that does not grow with the past."""
        return self._reindex(self._model.update(self._numbered(sequences, users)))

    def describe(self, products: Iterable[Product]) -> Self:
        """Gives side information, best before `fit`. Only EGES uses it."""
        products = list(products)
        rows = [self._row(self._items, checked_id(product.item_id)) for product in products]
        return self._reindex(self._model.describe(rows, products))

    def vector(self, item_id: str) -> np.ndarray:
        return self._vector(self._items, item_id, "item")

    def user_vector(self, user_id: str) -> np.ndarray:
        return self._vector(self._users, user_id, "user")

    def distance(self, item_id: str, other_id: str) -> float:
        return float(self.space.distance(self.vector(item_id), self.vector(other_id)))

    def nearest(self, item_id: str, k: int = 10) -> list[Near]:
        """The k other items nearest to this one."""
        return self.nearest_each([item_id], k)[0]

    def nearest_each(self, item_ids: Sequence[str], k: int = 10) -> list[list[Near]]:
        """As `nearest`, and much faster than asking one by one."""
        found = self._search([self.vector(item) for item in item_ids], positive(k) + 1)
        return [[near for near in row if near.item_id != item][:k] for item, row in zip(item_ids, found, strict=True)]

    def for_user(self, user_id: str, k: int = 10) -> list[Near]:
        """The k items nearest to a shopper, their own among them."""
        return self._search([self.user_vector(user_id)], k)[0]

    def next_items(self, histories: IdSequences, k: int = 10) -> list[list[str]]:
        """For each history, the k items likeliest to come next that it does not hold; none if it is all unknown.

        BERT4Rec reads the whole history, and the others its last known item.
        """
        known = [[self._items.rows[item] for item in ids if item in self] for ids in checked_sequences(histories)]
        answers: list[list[str]] = [[] for _ in known]
        by_length = sorted((n for n, rows in enumerate(known) if rows), key=lambda n: len(known[n]))
        for start in range(0, len(by_length), _BATCH):
            batch = by_length[start : start + _BATCH]
            sequences, fetch = Sequences.of([known[n] for n in batch]), positive(k) + len(known[batch[-1]])
            found = self._model.predict_next(sequences, fetch, self._index.rows)
            if found is None:
                vectors = self._model.vectors
                found = self._index.search(vectors, vectors[sequences.items[sequences.starts[1:] - 1]], fetch).rows
            for n, rows in zip(batch, found.tolist(), strict=True):
                seen = {-1, *known[n]}
                answers[n] = list(islice((str(self._items.names[row]) for row in rows if row not in seen), k))
        return answers

    def save(self, directory: str | Path) -> None:
        archive.write(directory, self.name, self.settings, self._state)

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        saved = archive.read(directory)
        self = cls(saved.name, **saved.settings)
        self._state.load(saved.tensors, saved.whole)
        return self._reindex(np.flatnonzero(self._model.vectors.any(axis=1)))

    def _learned(self, row: int | None) -> bool:
        return row is not None and bool(self._model.vectors[row : row + 1].any())

    def _vector(self, ids: IdMap, name: str, kind: str) -> np.ndarray:
        if not self._learned(ids.rows.get(name)):
            raise ValueError(f"the model has not learned the {kind} {name!r}")
        return self._model.vectors[ids.rows[name]].copy()

    def _search(self, queries: list[np.ndarray], k: int) -> list[list[Near]]:
        rows, distances = self._index.search(self._model.vectors, np.array(queries), k)
        return [
            [Near(str(self._items.names[row]), distance) for row, distance in zip(*found, strict=True) if row >= 0]
            for found in zip(rows.tolist(), distances.tolist(), strict=True)
        ]

    def _row(self, ids: IdMap, name: str) -> int:
        row = ids.rows.get(name)
        if row is None:
            ids.assign(row := max(len(self._items.names), len(self._users.names)), name)
        return row

    def _numbered(self, sequences: IdSequences, users: Iterable[str] | None) -> Sequences:
        """The sequences in row numbers, with a (user, item) pair for each of their items if `users` are given."""
        numbered = [[self._row(self._items, item) for item in ids] for ids in checked_sequences(sequences)]
        if users is not None:
            owners = [self._row(self._users, user) for user in checked_ids(users)]
            if len(owners) != len(numbered):
                raise ValueError(f"there are {len(numbered)} sequences but {len(owners)} users")
            numbered += [[owner, row] for owner, rows in zip(owners, numbered, strict=True) for row in rows]
        return Sequences.of(numbered)

    def _reindex(self, rows: np.ndarray) -> Self:
        """Brings the index up to date with the rows that have changed."""
        names = self._items.names
        items = [row for row in rows.tolist() if row < len(names) and names[row] is not None]
        self._index.update(self._model.vectors, np.array(items, np.int32))
        return self
