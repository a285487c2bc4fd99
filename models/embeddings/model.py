"""What every embedding model can do, in terms of row numbers. `Embedding` puts the shop's ids on top."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from sidecart.models.embeddings.spaces import Space
from sidecart.models.embeddings.table import Parts, Table
from sidecart.models.embeddings.trails import Trails
from sidecart.models.shop import Product

VECTORS = "vectors"  # The one table that a recommender needs; the rest of a model's tensors are for the learner.


class ItemModel(Parts, ABC):
    def __init__(self, settings: Any, space: Space) -> None:
        self.settings, self.space = settings, space
        self._vectors = Table(VECTORS, (settings.dimensions,))
        self._parts = [self._vectors]

    @property
    def vectors(self) -> np.ndarray:
        """(rows, dimensions). A row that is zero, or past the end, has not been learned."""
        return self._vectors.rows

    def padded(self, rows: int) -> np.ndarray:
        """`vectors`, with at least this many rows."""
        self._vectors.grow(rows)
        return self.vectors

    def forget(self, rows: np.ndarray) -> None:
        """For rows that are about to stand for other items."""
        self._vectors.clear(rows)

    @abstractmethod
    def fit(self, trails: Trails) -> np.ndarray:
        """Trains on the full schedule. Returns the rows that changed, sorted."""

    @abstractmethod
    def update(self, trails: Trails) -> np.ndarray:
        """Learns new trails, at a cost that does not grow with the past. Returns the rows that changed, sorted."""

    def describe(self, rows: Sequence[int], products: Sequence[Product]) -> np.ndarray:
        """Tells the model what these rows are, if it uses side information. Returns the rows that changed."""
        return np.zeros(0, np.int32)

    def follow(self, trails: Trails, k: int, among: np.ndarray) -> np.ndarray | None:
        """(trails, k): the rows of `among` likeliest to come next, if the model reads whole sequences."""
        return None
