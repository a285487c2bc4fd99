"""Any embedding model, in the shop's own ids."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from sidecart.models.embeddings import archive, family
from sidecart.models.embeddings.ids import checked_id, checked_ids, positive
from sidecart.models.embeddings.neighbours import Neighbours
from sidecart.models.embeddings.trails import Trails
from sidecart.models.shop import Product

_BATCH = 1024  # Histories read at once.

Sequences = Iterable[Sequence[str]]


class Near(NamedTuple):
    item_id: str
    distance: float


class Embedding:
    """
    >>> model = Embedding("poincare", dimensions=5).fit([["pasta", "sauce"], ["tea", "milk"]] * 50)
    >>> model.nearest("pasta", 1)[0].item_id
    'sauce'
    """

    def __init__(self, name: str = "poincare", **settings: Any) -> None:
        self.name = name
        self._model = family.create(name, **settings)
        self.settings, self.space = self._model.settings, self._model.space
        self._items: dict[str, int] = {}
        self._users: dict[str, int] = {}  # Shoppers are rows like any other, but are never in the index.
        self._ids: list[str] = []  # By row.
        self._index = Neighbours(self.settings.dimensions, self.space)

    def __contains__(self, item_id: str) -> bool:
        return self._learned(self._items.get(item_id))

    @property
    def items(self) -> list[str]:
        """Those that have a vector."""
        return [item for item in self._items if item in self]

    def fit(self, sequences: Sequences, users: Iterable[str] | None = None) -> Self:
        """Trains on sessions, baskets or histories, each oldest first. Given whose each is, it embeds shoppers too."""
        return self._reindex(self._model.fit(self._trails(sequences, users)))

    def update(self, sequences: Sequences, users: Iterable[str] | None = None) -> Self:
        """Learns new sequences, at a cost that does not grow with the past."""
        return self._reindex(self._model.update(self._trails(sequences, users)))

    def describe(self, products: Iterable[Product]) -> Self:
        """Gives side information, best before `fit`. Only EGES uses it."""
        products = list(products)
        return self._reindex(
            self._model.describe([self._row(self._items, product.item_id) for product in products], products)
        )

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

    def next_items(self, histories: Sequences, k: int = 10) -> list[list[str]]:
        """For each history, the k items likeliest to come next that it does not hold; none if it is all unknown.

        BERT4Rec reads the whole history, and the others its last known item.
        """
        known = [[self._items[item] for item in checked_ids(history) if item in self] for history in histories]
        answers: list[list[str]] = [[] for _ in known]
        by_length = sorted((n for n, rows in enumerate(known) if rows), key=lambda n: len(known[n]))
        for start in range(0, len(by_length), _BATCH):
            batch = by_length[start : start + _BATCH]
            trails, fetch = Trails.of([known[n] for n in batch]), positive(k) + len(known[batch[-1]])
            found = self._model.follow(trails, fetch, self._index.rows)
            if found is None:
                vectors = self._model.vectors
                found = self._index.search(vectors, vectors[trails.items[trails.starts[1:] - 1]], fetch).rows
            for n, rows in zip(batch, found.tolist(), strict=True):
                seen = {-1, *known[n]}
                answers[n] = list(islice((self._ids[row] for row in rows if row not in seen), k))
        return answers

    def save(self, directory: str | Path) -> None:
        manifest = archive.Manifest(self.name, msgspec.to_builtins(self.settings), self._items, self._users)
        archive.write(directory, manifest, self._model.tensors(whole=True))

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        manifest, tensors = archive.read(directory)
        self = cls(manifest.model, **manifest.settings)
        self._items, self._users = manifest.items, manifest.users
        self._ids = [""] * (len(self._items) + len(self._users))
        for name, row in (*self._items.items(), *self._users.items()):
            self._ids[row] = name
        self._model.apply(tensors)
        return self._reindex(np.flatnonzero(self._model.vectors.any(axis=1)))

    def _learned(self, row: int | None) -> bool:
        return row is not None and bool(self._model.vectors[row : row + 1].any())

    def _vector(self, rows: dict[str, int], name: str, kind: str) -> np.ndarray:
        if not self._learned(rows.get(name)):
            raise ValueError(f"the model has not learned the {kind} {name!r}")
        return self._model.vectors[rows[name]].copy()

    def _search(self, queries: list[np.ndarray], k: int) -> list[list[Near]]:
        rows, distances = self._index.search(self._model.vectors, np.array(queries), k)
        return [
            [Near(self._ids[row], distance) for row, distance in zip(*found, strict=True) if row >= 0]
            for found in zip(rows.tolist(), distances.tolist(), strict=True)
        ]

    def _row(self, rows: dict[str, int], name: str) -> int:
        row = rows.get(name)
        if row is None:
            row = rows[checked_id(name)] = len(self._ids)
            self._ids.append(name)
        return row

    def _trails(self, sequences: Sequences, users: Iterable[str] | None) -> Trails:
        trails = [[self._row(self._items, item) for item in checked_ids(sequence)] for sequence in sequences]
        if users is not None:
            owners = [self._row(self._users, user) for user in users]
            if len(owners) != len(trails):
                raise ValueError(f"there are {len(trails)} sequences but {len(owners)} users")
            trails += [[owner, row] for owner, trail in zip(owners, trails, strict=True) for row in trail]
        return Trails.of(trails)

    def _reindex(self, rows: np.ndarray) -> Self:
        items = [row for row in rows.tolist() if self._items.get(self._ids[row]) == row]
        self._index.update(self._model.vectors, np.array(items, np.int32))
        return self
