"""The growable table in which every model keeps its numbers, stored whole or as the rows that changed."""

import numpy as np
from numpy.typing import DTypeLike

Tensors = dict[str, np.ndarray]

# Zero rows at the end of a whole table. Workers map it from one file, and go on sharing it until they outgrow these.
_SPARE = 0.05


def _plain(rows: np.ndarray) -> np.ndarray:
    """Records as bytes, since a tensor has no fields."""
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize) if rows.dtype.names else rows


def _opaque(rows: np.ndarray) -> np.ndarray:
    """Each row as one block of bytes, which numpy copies in one move rather than field by field."""
    return rows.reshape(-1).view(np.dtype((np.void, rows[:1].nbytes)))


class Records:
    """An array of rows that remembers which of them changed, so that a model version can hold only those.

    Write with `put`, or write to `rows` and mark `changed` yourself. New rows are zero. Growing may move both arrays,
    so keep no reference to them across it. A row is a numpy record, or an array of `shape`.

    Whole, a table is the tensors `NAME/values` and `NAME/length`. A delta is `NAME/rows` and `NAME/values`.
    """

    def __init__(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = (), size: int = 1) -> None:
        self.name = name
        self._adopt(np.zeros((size, *shape), dtype))

    def __len__(self) -> int:
        return len(self.rows)

    def _adopt(self, rows: np.ndarray) -> None:
        self.rows = self._store = rows
        self.changed = self._marks = np.zeros(len(rows), bool)

    def reserve(self, capacity: int) -> tuple[np.ndarray, np.ndarray]:
        """`rows` and `changed` with at least this much room behind them. Untouched room takes no memory."""
        if capacity > len(self._store):
            store = np.zeros((capacity + capacity // 2, *self.rows.shape[1:]), self.rows.dtype)
            marks, size = np.zeros(len(store), bool), len(self)
            store[:size].view(np.uint8)[:], marks[:size] = self.rows.view(np.uint8), self.changed
            self._store, self._marks, self.rows, self.changed = store, marks, store[:size], marks[:size]
        return self._store, self._marks

    def detach(self) -> None:
        """Moves the rows out of the memory that a patch gave them."""
        self.reserve(len(self._store) + 1)

    def grow(self, size: int) -> None:
        if size > len(self):
            store, marks = self.reserve(size)
            self.rows, self.changed = store[:size], marks[:size]

    def put(self, rows: np.ndarray | int, values: object, field: str | None = None) -> None:
        """Writes these rows, or one field of them."""
        (self.rows[field] if field else self.rows)[rows] = values
        self.changed[rows] = True

    def upsert(self, rows: np.ndarray | int, values: object) -> None:
        """As `put`, but the table first grows to hold the rows."""
        self.grow(rows + 1 if isinstance(rows, int) else int(rows.max(initial=-1)) + 1)
        self.put(rows, values)

    def dump(self, whole: bool) -> Tensors:
        """Every row, as a view; or a copy of those changed since the last call."""
        if whole:
            self.changed[:] = False
            room = len(self) + int(_SPARE * len(self))
            values = _plain(self.reserve(room)[0][:room])
            return {f"{self.name}/values": values, f"{self.name}/length": np.array([len(self)])}
        rows = np.flatnonzero(self.changed)
        self.changed[rows] = False
        if not len(rows):
            return {}
        return {f"{self.name}/rows": rows.astype(np.int32), f"{self.name}/values": _plain(self.rows).take(rows, axis=0)}

    def prepare(self, tensors: Tensors) -> None:
        """Does the slow part of loading a delta ahead, changing no value: makes room, and takes over shared pages."""
        if len(rows := self.written(tensors)):
            store = _opaque(self.reserve(int(rows[-1]) + 1)[0])
            store[rows] = store[rows]

    def written(self, tensors: Tensors) -> np.ndarray:
        """The rows that a delta writes."""
        return tensors.get(f"{self.name}/rows", np.zeros(0, np.int32))

    def load(self, tensors: Tensors, whole: bool) -> None:
        """Takes in what `dump` gave. A whole table is kept as it is, not copied."""
        if whole and f"{self.name}/values" not in tensors:  # The table is newer than the version.
            self._adopt(np.zeros((min(len(self), 1), *self.rows.shape[1:]), self.rows.dtype))
        elif whole:
            values = np.require(tensors[f"{self.name}/values"], requirements=["C", "W"])
            self._adopt(values.view(self.rows.dtype).reshape(-1, *self.rows.shape[1:]))
            length = int(tensors[f"{self.name}/length"][0])
            self.rows, self.changed = self._store[:length], self._marks[:length]
        elif len(rows := self.written(tensors)):
            self.grow(int(rows[-1]) + 1)
            _opaque(self.rows)[rows] = _opaque(tensors[f"{self.name}/values"])
