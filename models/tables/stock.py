"""The live catalogue, laid over a recommender's copy of the model."""

import struct
from collections.abc import Iterable

import numpy as np

from sidecart.models.shop import Product
from sidecart.models.tables.facts import Facts, facts, key
from sidecart.models.tables.layout import FREE, ON_SALE, SOLD_OUT
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records

_FIELDS = 3  # The facts, and the number of the stand-ins. Packed, since there may be millions.
_ENTRY = struct.Struct(f"{_FIELDS}i")
_UNKNOWN = bytes(_ENTRY.size)
_AS_LEARNED = -1  # In place of a fact that the live catalogue has not given.

StandIns = tuple[str, tuple[str, ...]]  # The names whose nodes may answer for an item: its parent, and its category.


class Stock:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._entries: dict[object, bytes] = {}
        self._by_row = Records("stock", np.int32, (_FIELDS,))
        self._stand_ins: list[StandIns] = [("", ())]
        self._numbers: dict[StandIns, int] = {("", ()): 0}
        self.prices: dict[str, float] = {}  # From updates that came without a whole entry.

    def note(self, item_id: str, product: Product | None) -> None:
        self.prices.pop(item_id, None)
        stand_ins = (product.parent_id or "", product.category) if product else ("", ())
        if (number := self._numbers.setdefault(stand_ins, len(self._stand_ins))) == len(self._stand_ins):
            self._stand_ins.append(stand_ins)
        self._enter(item_id, facts(item_id, product), number)

    def restock(self, item_id: str, in_stock: bool | None, price: float | None) -> None:
        if price is not None:
            self.prices[item_id] = price
        if in_stock is not None:
            _, product, number = _ENTRY.unpack(self._entries.get(item_id, _UNKNOWN))
            self._enter(item_id, Facts(ON_SALE if in_stock else SOLD_OUT, product or _AS_LEARNED), number)

    def _enter(self, item_id: str, known: Facts, stand_ins: int) -> None:
        entry = _ENTRY.pack(*known, stand_ins)
        if self._entries.get(item_id) != entry:
            self._entries[item_id] = entry
            if row := self._model.names.rows.get(item_id):
                self._by_row.rows[row] = *known, stand_ins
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
        status, product, _ = _ENTRY.unpack(self._entries.get(item_id, _UNKNOWN))
        return Facts(status, product if product > 0 else key("group", item_id))

    def stand_in(self, item_id: str) -> tuple[int, int]:
        """For an item that the model lacks: the row of its parent or its category (or 0), and its product's hash."""
        parent, category = self._stand_ins[_ENTRY.unpack(self._entries.get(item_id, _UNKNOWN))[-1]]
        known = self._model.names.rows
        return known.get(parent) or known.get(category, 0), self.facts(item_id).product
