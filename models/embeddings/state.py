"""What a model keeps between updates besides its weights."""

import numpy as np

from sidecart.models.tables.records import Records


class ReplayBuffer(Records):
    """A bounded sample of past examples, leaning towards recent ones. Updates rehearse it so as not to forget."""

    def __init__(self, width: int, capacity: int) -> None:
        super().__init__("memory", np.int32, (width,), size=0)
        self._capacity = capacity

    def add(self, examples: np.ndarray, rng: np.random.Generator) -> None:
        """Fills up, then overwrites at random."""
        empty = np.arange(len(self), min(self._capacity, len(self) + len(examples)))
        self.upsert(np.append(empty, rng.integers(self._capacity, size=len(examples) - len(empty))), examples)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.rows, min(count, len(self)))


class ResumableRng(Records):
    """Seeds each round of training with its number, so that a resumed model draws what the original would have."""

    def __init__(self, seed: int, name: str = "rounds") -> None:
        super().__init__(name, np.int64)
        self._seed = seed

    def next(self) -> np.random.Generator:
        self.put(0, self.rows[0] + 1)
        return np.random.default_rng([self._seed, self.rows[0]])
