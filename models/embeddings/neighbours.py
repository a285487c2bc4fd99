"""Nearest neighbours through faiss, in any of the spaces.

faiss proposes candidates by inner product in float32, which blurs near the rim of a hyperbolic space, so they are
fetched generously and ordered by exact distance. A small catalogue is searched whole, and the answer is exact. A large
one is split into cells by direction; a search visits the cells that point its way, and one that holds the shallowest
items, which are near to everything.
"""

import math
from typing import Any, NamedTuple

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned

from sidecart.models.embeddings.checks import positive
from sidecart.models.embeddings.sampling import distinct
from sidecart.models.embeddings.spaces import BALL, Space
from sidecart.models.tables.records import Records

_ROUNDING = 4 * float(np.finfo(np.float32).eps)  # faiss's rounding error, relative to |query key| |item key|.
_BATCH = 1 << 15  # Rows, or candidates, held in float64 at once.
_MOST_FETCHED = 4096  # More candidates than this within rounding of each other are as good as tied.
_SAMPLE_PER_CELL = 24
_CORE_CELLS = 8  # The cell of shallow items is this many times the usual size.
_REGROW = 8  # Cells are drawn afresh when the catalogue has grown this many times over.


class Nearest(NamedTuple):
    """Both (queries, k), nearest first. Where there are fewer than k items, rows are -1 and distances infinite."""

    rows: np.ndarray
    distances: np.ndarray


class _FlatIndex:
    """Every key, packed together for a brute-force search."""

    def __init__(self, width: int) -> None:
        self._keys, self._rows = Records("keys", np.float32, (width,), size=0), Records("rows", np.int64, size=0)
        self._slots = Records("slots", np.int64)  # By row: its place in those two, counting from 1.

    def put(self, rows: np.ndarray, keys: np.ndarray) -> None:
        self._slots.grow(rows[-1] + 1)
        new = rows[self._slots.rows[rows] == 0]
        self._slots.rows[new] = len(self._keys) + 1 + np.arange(len(new))
        slots = self._slots.rows[rows] - 1
        self._keys.upsert(slots, keys)
        self._rows.upsert(slots, rows)

    def search(self, query_keys: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        products, slots = faiss.knn(query_keys, self._keys.rows, k, faiss.METRIC_INNER_PRODUCT)
        return products, np.where(slots < 0, -1, self._rows.rows[slots])


class _InvertedFile:
    """An inverted file whose cells are chosen here, since faiss would choose them by the wrong geometry."""

    def __init__(self, sample: np.ndarray, cells: int, visits: int) -> None:
        kmeans = faiss.Kmeans(sample.shape[1] - 1, cells, niter=8, spherical=True, min_points_per_centroid=1)
        directions = np.ascontiguousarray(sample[:, 1:])
        faiss.normalize_L2(directions)
        kmeans.train(directions)
        self._directions = kmeans.index
        self._core, self._core_depth = cells, np.quantile(sample[:, 0], min(_CORE_CELLS / cells, 1))
        width = sample.shape[1]
        self._index: Any = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, cells + 1, faiss.METRIC_INNER_PRODUCT)
        self._index.is_trained = True
        self._index.nprobe = min(visits, cells) + 1
        self._index.set_direct_map_type(faiss.DirectMap.Hashtable)  # type: ignore[attr-defined]

    def put(self, rows: np.ndarray, keys: np.ndarray) -> None:
        cells = self._directions.assign(keys[:, 1:], 1).ravel()
        cells[keys[:, 0] < self._core_depth] = self._core
        self._index.remove_ids(faiss.IDSelectorArray(rows))
        add_preassigned(self._index, keys, cells, rows)

    def search(self, query_keys: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        cells = self._directions.assign(query_keys[:, 1:], self._index.nprobe - 1)
        cells = np.pad(cells, ((0, 0), (0, 1)), constant_values=self._core)
        return self._index.search_preassigned(query_keys, k, cells, None)


class NeighbourIndex:
    """An index over the caller's matrix, which is passed to each call since it may move as it grows."""

    def __init__(self, dimensions: int, space: Space = BALL, exact_up_to: int = 1 << 17, visits: int = 32) -> None:
        self.space, self.visits = space, visits
        self._store: _FlatIndex | _InvertedFile = _FlatIndex(1 + dimensions)
        self._capacity = exact_up_to
        self._held = Records("held", np.bool_)  # By row: whether it is in the index.
        self._count = 0

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self._held.rows)

    def update(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        """Adds these rows, or moves them to where they now are. Only rows given here are ever found."""
        rows = distinct(rows).astype(np.int64)
        self._held.grow(len(vectors))
        self._count += int(np.count_nonzero(~self._held.rows[rows]))
        self._held.put(rows, True)
        if self._count > self._capacity:
            rows, cells = self.rows, math.isqrt(4 * self._count)
            sample = np.random.default_rng(0).choice(rows, _SAMPLE_PER_CELL * cells)
            self._store = _InvertedFile(self._keys(vectors[sample]), cells, self.visits)
            self._capacity = _REGROW * self._count
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            self._store.put(batch, self._keys(vectors[batch]))

    def search(self, vectors: np.ndarray, queries: np.ndarray, k: int) -> Nearest:
        """The k rows nearest to each of the points `queries` (n, dimensions). An item is its own nearest."""
        positive(k)
        found = Nearest(np.full((len(queries), k), -1, np.int32), np.full((len(queries), k), np.inf))
        pending, fetch = np.arange(len(queries) if self._count else 0), k + k // 4 + 8
        while len(pending):
            batches = np.array_split(pending, min(len(pending), 1 + len(pending) * fetch // _BATCH))
            unsure = []
            for batch in batches:
                found.rows[batch], found.distances[batch], sure = self._rescore(vectors, queries[batch], k, fetch)
                unsure.append(batch[~sure])
            pending, fetch = np.concatenate(unsure), 4 * fetch
        return found

    def _keys(self, vectors: np.ndarray) -> np.ndarray:
        return self.space.keys(vectors).astype(np.float32)

    def _rescore(self, vectors: np.ndarray, queries: np.ndarray, k: int, fetch: int) -> tuple[np.ndarray, ...]:
        """The best k of `fetch` candidates, and whether they beat the last candidate by more than faiss's rounding."""
        query_keys = self.space.query_keys(queries).astype(np.float32)
        products, rows = self._store.search(query_keys, fetch)
        distances = np.where(rows < 0, np.inf, self.space.distance(queries[:, None], vectors[rows]))
        best = np.argsort(distances, axis=1, kind="stable")[:, :k]
        nearest = np.take_along_axis(rows, best, 1)
        rounding = (
            _ROUNDING * np.linalg.norm(query_keys, axis=1) * np.linalg.norm(self._keys(vectors[nearest[:, -1]]), axis=1)
        )
        clear = products[:, k - 1] - rounding > products[:, -1]
        sure = clear | (rows[:, -1] < 0) | (fetch >= _MOST_FETCHED)
        return nearest, np.take_along_axis(distances, best, 1), sure
