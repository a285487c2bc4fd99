"""An array that grows by rows and knows which of them changed, so that publishing it costs only those."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sidecart.models.patch import LEARNER_ONLY

Tensors = dict[str, np.ndarray]


class Table:
    """New rows are zero. Write through `rows`, then `touch` what was written; `grow` may move the array."""

    def __init__(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = np.float32) -> None:
        self.name = name
        self.rows = self._store = np.zeros((0, *shape), dtype)
        self._changed = np.zeros(0, bool)

    def __len__(self) -> int:
        return len(self.rows)

    def grow(self, size: int) -> None:
        if size > len(self._store):
            store = np.zeros((size + size // 2, *self.rows.shape[1:]), self.rows.dtype)
            store[: len(self)] = self.rows
            self._store, self._changed = store, np.pad(self._changed, (0, len(store) - len(self._changed)))
        if size > len(self):
            self.rows = self._store[:size]

    def touch(self, rows: np.ndarray | slice | int) -> None:
        self._changed[: len(self)][rows] = True

    def put(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.grow(int(rows.max(initial=-1)) + 1)
        self.rows[rows] = values
        self.touch(rows)

    def clear(self, rows: np.ndarray | int) -> None:
        self.grow(rows + 1 if isinstance(rows, int) else int(rows.max(initial=-1)) + 1)
        self.rows[rows] = 0
        self.touch(rows)

    def tensors(self, whole: bool) -> Tensors:
        """Every row, or those touched since the last call."""
        rows = np.arange(len(self)) if whole else np.flatnonzero(self._changed)
        self._changed[rows] = False
        return {f"{self.name}.rows": rows.astype(np.int32), self.name: self.rows[rows]}

    def apply(self, tensors: Tensors) -> np.ndarray:
        """Takes in what `tensors` gave, and returns the rows that it wrote."""
        rows = tensors[f"{self.name}.rows"]
        self.put(rows, tensors[self.name])
        self._changed[rows] = False
        return rows


class Parts:
    """Something whose state is that of its `_parts`, each of which has `tensors` and `apply`."""

    _parts: list[Any]

    def tensors(self, whole: bool) -> Tensors:
        """All of the state, or what changed since the last call."""
        return {name: tensor for part in self._parts for name, tensor in part.tensors(whole).items()}

    def apply(self, tensors: Tensors) -> None:
        """Resumes from `tensors`, given in the order in which they were made."""
        for part in self._parts:
            part.apply(tensors)


class Compartment:
    """Keeps a model's state under one name among the learner's tensors, and out of patches in which it is unchanged."""

    def __init__(self, name: str, model: Parts) -> None:
        self._prefix, self._model = f"{LEARNER_ONLY}{name}/", model

    def dump(self, whole: bool) -> Tensors:
        tensors = self._model.tensors(whole)
        if not whole and not any(len(rows) for name, rows in tensors.items() if name.endswith(".rows")):
            return {}
        return {self._prefix + name: tensor for name, tensor in tensors.items()}

    def load(self, tensors: Tensors) -> None:
        if own := {name.removeprefix(self._prefix): t for name, t in tensors.items() if name.startswith(self._prefix)}:
            self._model.apply(own)
