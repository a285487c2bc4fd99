"""The catalogue entries that a model was trained on, so that rules and exports work from a model store alone."""

import msgspec
import numpy as np

from sidecart.models.shop import Product
from sidecart.models.tables.records import Tensors

_decode = msgspec.json.Decoder(Product).decode


class Entries:
    """By row, kept encoded until one is asked for. Like a table, it is stored whole or as the rows that changed."""

    def __init__(self) -> None:
        self._encoded: dict[int, bytes] = {}
        self._changed: set[int] = set()

    def get(self, row: int) -> Product | None:
        return _decode(encoded) if (encoded := self._encoded.get(row)) else None

    def put(self, row: int, entry: Product | None) -> bool:
        """Says whether that changed anything."""
        encoded = msgspec.json.encode(entry) if entry else b""
        if encoded == self._encoded.get(row, b""):
            return False
        self._encoded[row] = encoded
        self._changed.add(row)
        return True

    def dump(self, whole: bool) -> Tensors:
        entries, self._changed = self._encoded if whole else {r: self._encoded[r] for r in sorted(self._changed)}, set()
        return {"entries/text": np.frombuffer(msgspec.msgpack.encode(entries), np.uint8).copy()} if entries else {}

    def load(self, tensors: Tensors, whole: bool) -> None:
        if whole:
            self._encoded = {}
        if "entries/text" in tensors:
            self._encoded |= msgspec.msgpack.decode(tensors["entries/text"].data, type=dict[int, bytes])
