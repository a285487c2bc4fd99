"""State that is made of several tables, such as that of an embedding model, and is stored as one."""

from typing import Protocol

import msgspec
import numpy as np

from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables.records import Tensors

_POINCARE_TENSORS = ("memory", "memory.rows", "rounds")


class Storable(Protocol):
    """What `Records`, `IdMap` and `TableGroup` have in common."""

    def dump(self, whole: bool) -> Tensors:
        """All of the state, or what changed since the last call."""

    def load(self, tensors: Tensors, whole: bool) -> None:
        """Takes in what `dump` gave, in the order in which it gave it."""


class TableGroup:
    """Dumps and loads its `parts` together. Their tensors' names must differ."""

    def __init__(self, *parts: Storable) -> None:
        self.parts = list(parts)

    def dump(self, whole: bool) -> Tensors:
        return {name: tensor for part in self.parts for name, tensor in part.dump(whole).items()}

    def load(self, tensors: Tensors, whole: bool) -> None:
        for part in self.parts:
            part.load(tensors, whole)


class Namespace:
    """Keeps some state among the tensors that only the learner reads, as `learner/NAME/...`."""

    def __init__(self, name: str, state: Storable) -> None:
        self._prefix, self._state = f"{LEARNER_ONLY}{name}/", state

    def dump(self, whole: bool) -> Tensors:
        return {self._prefix + name: tensor for name, tensor in self._state.dump(whole).items()}

    def load(self, tensors: Tensors) -> None:
        """Takes its own tensors, if there are any, out of all those of a patch."""
        if "learner/memory.rows" in tensors:  # In tensor layout 2, the Poincare trainer had no namespace.
            tensors = tensors | {f"learner/poincare/{name}": tensors[f"learner/{name}"] for name in _POINCARE_TENSORS}
        own = {name.removeprefix(self._prefix): t for name, t in tensors.items() if name.startswith(self._prefix)}
        if any(name.endswith(".rows") for name in own):
            own = upgrade_dotted(own)
        self._state.load(own, whole=any(name.endswith("/length") for name in own))


def upgrade_dotted(tensors: Tensors) -> Tensors:
    """Converts a group's tensors from tensor layout 2 or saved format 1. The result is loaded as a delta.

    Those formats stored every table as the row numbers `NAME.rows` and their values `NAME`, even when it was whole.
    """
    upgraded = {}
    for key, tensor in tensors.items():
        name, rows = key.removeprefix(LEARNER_ONLY), tensors.get(f"{key}.rows")
        if name in ("rounds", "walks"):  # The counters of `ResumableRng` had no row numbers.
            rows = np.zeros(1, np.int32)
        if rows is None:
            upgraded[name] = tensor
        elif tensor.dtype == np.uint64:  # The hashed names of an id map.
            text = np.frombuffer(msgspec.msgpack.encode(tensor.tolist()), np.uint8)
            upgraded |= {f"{name}/rows": rows, f"{name}/text": text}
        else:
            upgraded |= {f"{name}/rows": rows, f"{name}/values": tensor}
    return upgraded
