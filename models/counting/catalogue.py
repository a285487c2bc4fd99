"""Gives items and kinds their rows, keeps what the catalogue says of them, and takes back the rows of dead items."""

import heapq
import math
import re
from collections.abc import Sequence

import numpy as np

from sidecart.models.compiled import kernel
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.shop import Product
from sidecart.models.tables.facts import facts, key
from sidecart.models.tables.ids import Name
from sidecart.models.tables.layout import FREE, IDLE_DAYS, KIND, ON_SALE, RETIRED, SOLD_OUT, Counts, ints, record
from sidecart.models.tables.links import release
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records

_WORD = re.compile(r"\w+")
_LEVELS, _TITLE_WORDS = 4, 12
_SWEEP_SHARE, _SWEEP_LEAST = 0.1, 64  # A sweep reads the whole model, so it waits until it frees this much.

# The item encoder's input, as hashes. `title` tells whether a title has changed; `encoded`, whether it has been read.
DESCRIPTION = record(id="i4", category=ints(_LEVELS), words=ints(_TITLE_WORDS), title="i4", encoded="i4")


class Catalogue:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.descriptions = Records(LEARNER_ONLY + "descriptions", DESCRIPTION)
        self.stale = Records(LEARNER_ONLY + "stale", np.bool_)
        self.tables = [self.descriptions, self.stale]
        model.by_node += self.tables
        self.titles: dict[int, str] = {}  # New or changed, until the sentence encoder has read them.
        self._free: list[int] = []

    def reindex(self) -> None:
        """To be called once the model has been loaded."""
        self._free = [row for row, name in enumerate(self.model.names.names) if name is None and row]

    def _add(self, name: Name) -> int:
        row = heapq.heappop(self._free) if self._free else len(self.model.names.names)
        self.model.names.assign(row, name)
        return row

    def rows(self, items: Sequence[str]) -> list[int]:
        """An item that the catalogue lacks is still learned."""
        known = self.model.names.rows
        return [known.get(item) or self._add_item(item) for item in items]

    def _add_item(self, item: str) -> int:
        row = self._add(item)
        self.model.grow()
        node = self.model.nodes.rows[row]
        node["status"], node["group"], node["seen"] = ON_SALE, key("group", item), self.model.clock
        self.descriptions.put(row, key("id", item), "id")
        self.stale.rows[row] = True
        return row

    def describe(self, products: Sequence[Product]) -> None:
        model, known = self.model, self.model.names.rows
        products = list({product.item_id: product for product in products}.values())
        paths = [path for path in dict.fromkeys(p.category for p in products) if path and path not in known]
        kinds = np.array([self._add(path) for path in paths], np.intp)
        rows = np.array([known.get(p.item_id) or self._add(p.item_id) for p in products], np.intp)
        model.grow()
        nodes, shelves = model.nodes.rows, len(model.members)
        model.members.grow(shelves + len(kinds))
        model.members.changed[shelves:] = True
        nodes["status"][kinds], nodes["kind"][kinds] = KIND, kinds
        nodes["shelf"][kinds] = shelves + np.arange(len(kinds))
        nodes["family"][kinds] = [facts("", Product("", category=path)).family for path in paths]

        words = [
            [key("word", word) for word in _WORD.findall((p.title or "").lower())[:_TITLE_WORDS]] for p in products
        ]
        for field, values in zip(
            ("status", "family", "group"), zip(*(facts(p.item_id, p) for p in products), strict=True), strict=False
        ):
            nodes[field][rows] = values
        nodes["kind"][rows] = [known.get(p.category, 0) for p in products]
        nodes["brand"][rows] = [key("brand", p.brand) if p.brand else 0 for p in products]
        nodes["price"][rows] = [_sane(p.price) for p in products]
        nodes["rating"][rows] = [_sane(p.rating) for p in products]
        signatures = np.array([_signature(title) for title in words], np.int64).reshape(-1, 2)
        nodes["even_words"][rows], nodes["odd_words"][rows] = signatures.T
        nodes["seen"][rows] = model.clock

        described = self.descriptions.rows[rows]
        titles = [key("title", p.title) if p.title else 0 for p in products]
        for at in np.flatnonzero(described["title"] != titles) if model.settings.titles else ():
            self.titles[int(rows[at])] = products[at].title or ""
        levels = {path: _padded(_levels(path), _LEVELS) for path in {p.category for p in products}}
        described["id"], described["title"] = [key("id", p.item_id) for p in products], titles
        described["category"] = np.reshape([levels[p.category] for p in products], (-1, _LEVELS))
        described["words"] = np.reshape([_padded(title, _TITLE_WORDS) for title in words], (-1, _TITLE_WORDS))
        # A record that only changes the stock, or a catalogue that is sent again, needs no new vector.
        described["encoded"] *= described == self.descriptions.rows[rows]
        self.descriptions.put(rows, described)
        self.stale.rows[rows] = self.stale.rows[kinds] = True

    def restock(self, item: str, in_stock: bool | None, price: float | None) -> None:
        (row,) = self.rows([item])
        node = self.model.nodes.rows[row]
        if in_stock is not None:
            node["status"] = ON_SALE if in_stock else SOLD_OUT
        if price is not None:
            node["price"] = _sane(price)
        self.stale.rows[row] = True

    def retire(self, item: str) -> None:
        if row := self.model.names.rows.get(item):
            self.model.nodes.rows["status"][row] = RETIRED
            self.stale.rows[row] = True

    def sweep(self, counts: Counts) -> np.ndarray:
        """Frees retired and expired items for reuse, if there are enough of them. Returns their rows."""
        model, nodes = self.model, self.model.nodes.rows
        idle = (model.clock - nodes["seen"] >= IDLE_DAYS) & (nodes["status"] != KIND) & (nodes["status"] != FREE)
        dead = idle | (nodes["status"] == RETIRED)
        rows = np.flatnonzero(dead)
        if len(rows) < max(_SWEEP_LEAST, _SWEEP_SHARE * len(nodes)):
            return rows[:0]
        _release_blocks(counts, rows)
        slots = np.flatnonzero(dead[model.partners.rows.clip(0)])
        model.partners.put(slots, 0)
        model.links.put(slots, 0)
        for table, fields in (
            (model.shortlists, ["rows", "rising"]),
            (model.members, ["rows"]),
            (model.neighbours, ["poincare", "graph", "embedding"]),
            (model.shop, ["popular"]),
        ):
            for field in fields:
                struck = dead[table.rows[field]]
                table.rows[field][struck] = 0
                table.changed |= struck.any(axis=1)
        for table in model.by_node:
            table.put(rows, 0)
        for row in rows.tolist():
            model.names.assign(row, None)
            self.titles.pop(row, None)
        self.reindex()
        return rows


@kernel
def _release_blocks(counts: Counts, rows: np.ndarray) -> None:
    for row in rows:
        release(counts, counts.nodes[row].start, counts.nodes[row].slots)


def _sane(number: float | None) -> float:
    return min(number, 1e12) if number and math.isfinite(number) and number > 0 else 0.0


def _levels(path: tuple[str, ...]) -> list[int]:
    """The broadest levels, and the leaf."""
    depths = sorted({*range(1, min(len(path), _LEVELS)), len(path)} - {0})
    return [key("category", "\n".join(path[:depth])) for depth in depths]


def _padded(keys: list[int], length: int) -> list[int]:
    return keys + [0] * (length - len(keys))


def _signature(words: list[int]) -> list[int]:
    halves = [0, 0]
    for word in words:
        halves[word & 1] |= 1 << (word >> 1) % 63
    return halves
