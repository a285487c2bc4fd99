"""What every embedding model can do, in terms of row numbers. `Embedding` puts the shop's ids on top."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.spaces import Space
from sidecart.models.shop import Product
from sidecart.models.tables.groups import TableGroup
from sidecart.models.tables.records import Records


class ItemModel(TableGroup, ABC):
    """A subclass adds whatever else it must store to `parts`."""

    def __init__(self, settings: Any, space: Space) -> None:
        self.settings, self.space = settings, space
        self._vectors = Records("vectors", np.float32, (settings.dimensions,), size=0)
        super().__init__(self._vectors)

    @property
    def vectors(self) -> np.ndarray:
        """(rows, dimensions). A row that is zero, or past the end, has not been learned."""
        return self._vectors.rows

    def padded(self, rows: int) -> np.ndarray:
        """`vectors`, with at least this many rows."""
        self._vectors.grow(rows)
        return self.vectors

    def forget(self, rows: np.ndarray) -> None:
        """Clears rows that are about to stand for other items."""
        self._vectors.upsert(rows, 0)

    @abstractmethod
    def fit(self, sequences: Sequences) -> np.ndarray:
        """Trains on the full schedule. Returns the rows that changed, sorted."""

    @abstractmethod
    def update(self, sequences: Sequences) -> np.ndarray:
        """Learns new sequences, at a cost that does not grow with the past. Returns the rows that changed, sorted."""

    def describe(self, rows: Sequence[int], products: Sequence[Product]) -> np.ndarray:
        """Tells the model what these rows are, if it uses side information. Returns the rows that changed."""
        return np.zeros(0, np.int32)

    def predict_next(self, sequences: Sequences, k: int, among: np.ndarray) -> np.ndarray | None:
        """(sequences, k): the rows of `among` likeliest to come next. None unless the model reads whole sequences."""
        return None
