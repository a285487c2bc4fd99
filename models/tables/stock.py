"""The live catalogue, laid over a recommender's copy of the model."""

import struct
from collections.abc import Iterable

import numpy as np

from sidecart.models.shop import Product
from sidecart.models.tables.facts import Facts, facts, key
from sidecart.models.tables.layout import FREE, ON_SALE, SOLD_OUT
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records

_FIELDS = 4  # The facts, and the number of the category path. Packed, since there may be millions.
_ENTRY = struct.Struct(f"{_FIELDS}i")
_UNKNOWN = bytes(_ENTRY.size)
_AS_LEARNED = -1  # In place of a fact that the live catalogue has not given.


class Stock:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._entries: dict[object, bytes] = {}
        self._by_row = Records("stock", np.int32, (_FIELDS,))
        self._paths: list[tuple[str, ...]] = []
        self._path_numbers: dict[tuple[str, ...], int] = {}
        self.prices: dict[str, float] = {}  # From updates that came without a whole entry.

    def note(self, item_id: str, product: Product | None) -> None:
        self.prices.pop(item_id, None)
        self._enter(item_id, facts(item_id, product), self._path_number(product.category if product else ()))

    def restock(self, item_id: str, in_stock: bool | None, price: float | None) -> None:
        if price is not None:
            self.prices[item_id] = price
        if in_stock is not None:
            entry = self._entries.get(item_id)
            _, family, product, path = (
                _ENTRY.unpack(entry) if entry else (0, _AS_LEARNED, _AS_LEARNED, self._path_number(()))
            )
            self._enter(item_id, Facts(ON_SALE if in_stock else SOLD_OUT, family, product), path)

    def _path_number(self, path: tuple[str, ...]) -> int:
        if (number := self._path_numbers.setdefault(path, len(self._paths))) == len(self._paths):
            self._paths.append(path)
        return number

    def _enter(self, item_id: str, known: Facts, path: int) -> None:
        entry = _ENTRY.pack(*known, path)
        if self._entries.get(item_id) != entry:
            self._entries[item_id] = entry
            if row := self._model.names.rows.get(item_id):
                self._by_row.rows[row] = *known, path
                node = self._model.nodes.rows[row]
                for field, value in zip(Facts._fields, known, strict=True):
                    if value != _AS_LEARNED:
                        node[field] = value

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
        for column, field in enumerate(Facts._fields):
            given = (values[:, 0] != FREE) & (values[:, column] != _AS_LEARNED)
            self._model.nodes.rows[field][rows[given]] = values[given, column]

    def facts(self, item_id: str) -> Facts:
        if row := self._model.names.rows.get(item_id):
            node = self._model.nodes.rows[row]
            return Facts(*(int(node[field]) for field in Facts._fields))
        status, family, product, _ = _ENTRY.unpack(self._entries.get(item_id, _UNKNOWN))
        return Facts(status, max(family, 0), product if product > 0 else key("group", item_id))

    def stranger(self, item_id: str) -> tuple[int, int, int]:
        """For an item that the model lacks: its category's row (or 0) to stand in for it, its product and family."""
        known, entry = self.facts(item_id), self._entries.get(item_id)
        path = self._paths[_ENTRY.unpack(entry)[-1]] if entry else ()
        return self._model.names.rows.get(path, 0), known.product, known.family
