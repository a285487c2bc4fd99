"""The catalogue entries that a model was trained on, so that rules and exports work from a model store alone."""

import msgspec
import numpy as np

from sidecart.models.shop import Product
from sidecart.models.tables.records import Tensors

_decode = msgspec.json.Decoder(Product).decode
_JOINED, _BOUNDS, _CHANGED = "entries/joined", "entries/bounds", "entries/text"


class Entries:
    """By row, kept encoded until one is asked for. Like a table, it is stored whole or as the rows that changed.

    Whole, the entries lie end to end in one tensor, which is used where it is. A worker seldom reads any.
    """

    def __init__(self) -> None:
        self._changed: set[int] = set()
        self._joined, self._bounds = np.zeros(0, np.uint8), np.zeros(1, np.int64)
        self._newer: dict[int, bytes] = {}  # These take the place of those in `_joined`.

    def _encoded(self, row: int) -> bytes:
        if (newer := self._newer.get(row)) is not None:
            return newer
        return self._joined[self._bounds[row] : self._bounds[row + 1]].tobytes() if row + 1 < len(self._bounds) else b""

    def get(self, row: int) -> Product | None:
        return _decode(encoded) if (encoded := self._encoded(row)) else None

    def put(self, row: int, entry: Product | None) -> bool:
        """Says whether that changed anything."""
        encoded = msgspec.json.encode(entry) if entry else b""
        if encoded == self._encoded(row):
            return False
        self._newer[row] = encoded
        self._changed.add(row)
        return True

    def dump(self, whole: bool) -> Tensors:
        changed, self._changed = {row: self._newer[row] for row in sorted(self._changed)}, set()
        if not whole:
            return {_CHANGED: np.frombuffer(msgspec.msgpack.encode(changed), np.uint8).copy()} if changed else {}
        if self._newer:
            entries = [*map(self._encoded, range(max(max(self._newer) + 1, len(self._bounds) - 1)))]
            self._joined = np.frombuffer(bytearray().join(entries), np.uint8)
            self._bounds, self._newer = np.cumsum([0, *map(len, entries)]), {}
        return {_JOINED: self._joined, _BOUNDS: self._bounds}

    def load(self, tensors: Tensors, whole: bool) -> None:
        if whole:
            self._joined = tensors.get(_JOINED, np.zeros(0, np.uint8))
            self._bounds, self._newer = tensors.get(_BOUNDS, np.zeros(1, np.int64)), {}
        if _CHANGED in tensors:
            self._newer |= msgspec.msgpack.decode(tensors[_CHANGED].data, type=dict[int, bytes])
