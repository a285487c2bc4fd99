"""What a model keeps between updates besides its weights."""

import numpy as np
from xxhash import xxh3_64_intdigest

from sidecart.models.embeddings.table import Parts, Table
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables.records import Tensors


class Memory(Table):
    """A bounded sample of past examples, which leans towards recent ones."""

    def __init__(self, width: int, capacity: int) -> None:
        super().__init__(LEARNER_ONLY + "memory", (width,), np.int32)
        self._capacity = capacity

    def add(self, examples: np.ndarray, rng: np.random.Generator) -> None:
        """Fills up, then overwrites at random."""
        empty = np.arange(len(self), min(self._capacity, len(self) + len(examples)))
        self.put(np.append(empty, rng.integers(self._capacity, size=len(examples) - len(empty))), examples)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.rows, min(count, len(self)))


class Dice:
    """A new generator for each round of training, so that a resumed model draws what the original would have."""

    def __init__(self, seed: int, name: str = "rounds") -> None:
        self._seed, self._name, self._rounds = seed, LEARNER_ONLY + name, 0

    def next(self) -> np.random.Generator:
        self._rounds += 1
        return np.random.default_rng([self._seed, self._rounds])

    def tensors(self, whole: bool) -> Tensors:
        return {self._name: np.array([self._rounds])}

    def apply(self, tensors: Tensors) -> None:
        self._rounds = int(tensors[self._name][0])


def met_rows(vectors: np.ndarray, tries: int, rng: np.random.Generator) -> np.ndarray:
    """A uniform sample of the rows that have been learned, without reading them all."""
    rows = rng.integers(len(vectors), size=tries, dtype=np.int32)
    return rows[vectors[rows].any(axis=1)]


class Names(Table):
    """Gives names rows, by their 64-bit hashes so that they can be published as a tensor."""

    def __init__(self, name: str) -> None:
        super().__init__(LEARNER_ONLY + name, (), np.uint64)
        self._rows: dict[int, int] = {}

    def find(self, name: str) -> int | None:
        return self._rows.get(xxh3_64_intdigest(name.encode()))

    def assign(self, name: str, row: int) -> int:
        """Whatever name had the row loses it."""
        if row < len(self):
            del self._rows[int(self.rows[row])]
        self.grow(row + 1)
        self.rows[row] = key = xxh3_64_intdigest(name.encode())
        self.touch(row)
        self._rows[key] = row
        return row

    def row(self, name: str) -> int:
        found = self.find(name)
        return self.assign(name, len(self)) if found is None else found

    def apply(self, tensors: Tensors) -> np.ndarray:
        rows = tensors[f"{self.name}.rows"]
        for key in self.rows[rows[rows < len(self)]].tolist():
            del self._rows[key]
        self._rows.update(zip(tensors[self.name].tolist(), rows.tolist(), strict=True))
        return super().apply(tensors)


class RecentNames(Parts):
    """As `Names`, but once it is full each new name takes the row of the oldest."""

    def __init__(self, name: str, capacity: int) -> None:
        self._names, self._capacity = Names(name), capacity
        self._added = Table(f"{LEARNER_ONLY}{name}_added", (), np.int64)
        self._added.grow(1)
        self._parts = [self._names, self._added]
        self.find = self._names.find

    def add(self, name: str) -> int:
        row = self._names.assign(name, int(self._added.rows[0]) % self._capacity)
        self._added.rows[0] += 1
        self._added.touch(0)
        return row
