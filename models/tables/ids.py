"""The one boundary between the shop's ids and the row numbers that the tables and kernels use."""

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from sidecart.models.tables.records import Tensors

Name = str | tuple[str, ...] | int  # An item's id, a category path, or the hash of an id that must not be stored.


def hashed(name: str) -> int:
    """A 64-bit stand-in for a name that must not be stored, such as a shopper's id."""
    return xxh3_64_intdigest(name.encode())


class IdMap:
    """Maps names to rows (`rows`) and rows back to names (`names`, where None marks a free row).

    Like a table, it is stored whole or as the rows that changed, in tensors whose keys start with `name`. The first
    `reserved` rows are never handed out: by default row 0, so that `rows.get(item_id, 0)` can stand for "unknown".
    """

    def __init__(self, name: str = "names", reserved: int = 1) -> None:
        self._rows_key, self._text_key = f"{name}/rows", f"{name}/text"
        self.rows: dict[Name, int] = {}
        self.names: list[Name | None] = [None] * reserved
        # Callers that cache lookups compare these two by identity, to learn whether their cache still holds.
        self.epoch = object()  # Replaced whenever a row stops meaning what it meant.
        self.edition = object()  # Replaced at any change.
        self._changed: set[int] = set()

    def row(self, name: Name) -> int:
        """The name's row. A new name is given the next row."""
        row = self.rows.get(name)
        if row is None:
            self.assign(row := len(self.names), name)
        return row

    def assign(self, row: int, name: Name | None) -> None:
        """Gives the row to this name, or frees it. Whichever name had the row loses it."""
        self._write(row, name)
        self._changed.add(row)

    def _write(self, row: int, name: Name | None) -> None:
        self.names.extend([None] * (row + 1 - len(self.names)))
        if (old := self.names[row]) is not None:
            self.epoch = object()
            if self.rows.get(old) == row:
                del self.rows[old]
        self.names[row], self.edition = name, object()
        if name is not None:
            self.rows[name] = row

    def dump(self, whole: bool) -> Tensors:
        """Every name, or those assigned since the last call."""
        rows, self._changed = sorted(self._changed), set()
        if not whole and not rows:
            return {}
        text = msgspec.msgpack.encode(self.names if whole else [self.names[row] for row in rows])
        return {
            self._rows_key: np.array([] if whole else rows, np.int32),
            self._text_key: np.frombuffer(text, np.uint8).copy(),
        }

    def written(self, tensors: Tensors) -> list[int]:
        """The rows that a delta names."""
        return tensors[self._rows_key].tolist() if self._rows_key in tensors else []

    def load(self, tensors: Tensors, whole: bool) -> None:
        """Takes in what `dump` gave."""
        if self._text_key not in tensors:
            return
        names = msgspec.msgpack.decode(tensors[self._text_key].data, type=list[Name | None])
        if whole:
            self.names, self.epoch, self.edition = names, object(), object()
            self.rows = {name: row for row, name in enumerate(names) if name is not None}
        else:
            for row, name in zip(self.written(tensors), names, strict=True):
                self._write(row, name)
