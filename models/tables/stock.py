"""The live catalogue, laid over a recommender's copy of the model."""

import struct
from collections.abc import Iterable

import numpy as np

from sidecart.models.shop import Product
from sidecart.models.tables.facts import Facts, facts, key
from sidecart.models.tables.layout import FREE
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records

_FIELDS = 4  # The facts, and the number of the category path. Packed, since there may be millions.
_ENTRY = struct.Struct(f"{_FIELDS}i")
_UNKNOWN = bytes(_ENTRY.size)


class Stock:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._entries: dict[object, bytes] = {}
        self._by_row = Records("stock", np.int32, (_FIELDS,))
        self._paths: list[tuple[str, ...]] = []
        self._path_numbers: dict[tuple[str, ...], int] = {}

    def note(self, item_id: str, product: Product | None) -> None:
        path, known = product.category if product else (), facts(item_id, product)
        if (number := self._path_numbers.setdefault(path, len(self._paths))) == len(self._paths):
            self._paths.append(path)
        entry = _ENTRY.pack(*known, number)
        if self._entries.get(item_id) != entry:
            self._entries[item_id] = entry
            if row := self._model.names.rows.get(item_id):
                node = self._model.nodes.rows[row]
                node["status"], node["family"], node["group"] = known
                self._by_row.rows[row] = *known, number

    def rename(self, rows: Iterable[int]) -> None:
        """These rows have been given to other items."""
        self._by_row.grow(len(self._model.nodes))
        if self._entries:
            rows, names = list(rows), self._model.names.names
            entries = b"".join([self._entries.get(names[row], _UNKNOWN) for row in rows])
            self._by_row.rows[rows] = np.frombuffer(entries, np.int32).reshape(-1, _FIELDS)

    def impose(self, rows: np.ndarray) -> None:
        """Writes the live facts over these rows, which a patch has just replaced."""
        values = self._by_row.rows[rows]
        stocked = values[:, 0] != FREE
        for column, field in enumerate(Facts._fields):
            self._model.nodes.rows[field][rows[stocked]] = values[stocked, column]

    def facts(self, item_id: str) -> Facts:
        if entry := self._entries.get(item_id):
            return Facts(*_ENTRY.unpack(entry)[:-1])
        if row := self._model.names.rows.get(item_id):
            node = self._model.nodes.rows[row]
            return Facts(*(int(node[field]) for field in Facts._fields))
        return Facts(FREE, 0, key("group", item_id))

    def stranger(self, item_id: str) -> tuple[int, int, int]:
        """For an item that the model lacks: its kind's row (or 0) to stand in for it, its group and its family."""
        if entry := self._entries.get(item_id):
            _, family, group, path = _ENTRY.unpack(entry)
            return self._model.names.rows.get(self._paths[path], 0), group, family
        return 0, key("group", item_id), 0
