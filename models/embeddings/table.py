"""The state of the embedding and satisfaction models, published by the rows that changed."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables.records import Records, Tensors


class Table(Records):
    """Starts empty, and grows to hold whatever row is written. Its tensors are plain arrays, whole or not."""

    def __init__(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = np.float32) -> None:
        super().__init__(name, dtype, shape, size=0)

    def put(self, rows: np.ndarray | int, values: object, field: str | None = None) -> None:
        self.grow(rows + 1 if isinstance(rows, int) else int(rows.max(initial=-1)) + 1)
        super().put(rows, values, field)

    def touch(self, rows: np.ndarray | slice | int) -> None:
        self.changed[rows] = True

    def clear(self, rows: np.ndarray | int) -> None:
        self.put(rows, 0)

    def tensors(self, whole: bool) -> Tensors:
        """Every row, or those touched since the last call."""
        rows = np.arange(len(self)) if whole else np.flatnonzero(self.changed)
        self.changed[rows] = False
        return {f"{self.name}.rows": rows.astype(np.int32), self.name: self.rows[rows]}

    def apply(self, tensors: Tensors) -> np.ndarray:
        """Takes in what `tensors` gave, and returns the rows that it wrote."""
        rows = tensors[f"{self.name}.rows"]
        self.put(rows, tensors[self.name])
        self.changed[rows] = False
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
