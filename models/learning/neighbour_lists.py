"""Each item's nearest neighbours in one space, found through faiss ahead of time."""

import numpy as np

from sidecart.models.embeddings.neighbours import NeighbourIndex
from sidecart.models.embeddings.spaces import Space
from sidecart.models.tables.layout import IN_RANGE, NEIGHBOURS, NOT_AN_ITEM
from sidecart.models.tables.model import Model

_EXACT_UP_TO, _VISITS = 8192, 8
_FETCHED = 20  # More than are kept, since the nearest are often the anchor's own type.


class NeighbourLists:
    """Fills one field of the `neighbours` table. The index is not stored: it is built when first needed."""

    def __init__(self, model: Model, field: str, space: Space) -> None:
        self.model, self.field, self.space = model, field, space
        self._index: NeighbourIndex | None = None

    def reset(self) -> None:
        self._index = None

    def moved(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        if self._index and len(rows):
            self._index.update(vectors, rows)

    def search(self, vectors: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> None:
        """Finds the `vectors` nearest to each of `queries[rows]`. Rows of zeros are items that have no vector."""
        nodes = self.model.nodes.rows
        rows = rows[queries[rows].any(axis=1)]
        if not len(rows):
            return
        if self._index is None:
            self._index = NeighbourIndex(vectors.shape[1], self.space, _EXACT_UP_TO, _VISITS)
            self._index.update(
                vectors,
                np.flatnonzero(vectors.any(axis=1) & (nodes["status"] != NOT_AN_ITEM) & (nodes["product_row"] == 0)),
            )
        found = self._index.search(vectors, queries[rows], _FETCHED).rows.clip(0)
        fitting = (nodes["product"][found] != nodes["product"][rows, None]) & np.isin(nodes["status"][found], IN_RANGE)
        if self.field != "similar":
            fitting &= (nodes["type"][found] != nodes["type"][rows, None]) | (nodes["type"][found] == 0)
        found *= fitting
        first = np.argsort(found == 0, axis=1, kind="stable")[:, : NEIGHBOURS[self.field].shape[0]]
        self.model.neighbours.put(rows, np.take_along_axis(found, first, axis=1), self.field)
