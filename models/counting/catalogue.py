"""Gives items and categories their rows, and keeps what the catalogue says of them."""

import heapq
import math
import re
from collections.abc import Sequence

import numpy as np

from sidecart.models.counting.graph import Graph
from sidecart.models.counting.regroup import move_to_category
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.shop import Product
from sidecart.models.tables import layout
from sidecart.models.tables.facts import Facts, facts, key
from sidecart.models.tables.ids import Name
from sidecart.models.tables.layout import CATEGORY_LEVELS, CLICKED_ONLY, NEVER_IDLE, ON_SALE, TITLE_WORDS
from sidecart.models.tables.records import Records

_WORD = re.compile(r"\w+")


class Catalogue:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.model, self.stale = graph, graph.model, graph.stale
        self.descriptions = Records(LEARNER_ONLY + "descriptions", layout.DESCRIPTION)
        self.model.by_node.append(self.descriptions)
        self.model.tables.append(self.descriptions)
        self.titles: dict[int, str] = {}  # New or changed, until the sentence encoder has read them.
        self._free: list[int] = []

    def reindex(self) -> None:
        """To be called once the model has been loaded, or rows have been freed."""
        self._free = [row for row, name in enumerate(self.model.names.names) if name is None and row]
        self.titles = {row: title for row, title in self.titles.items() if self.model.names.names[row] is not None}

    def rows(self, items: Sequence[str], status: int = ON_SALE) -> list[int]:
        """An item that the catalogue lacks is still learned, and starts with this status."""
        known = self.model.names.rows
        return [known.get(item) or self._add_item(item, status) for item in items]

    def note_sale(self, rows: list[int], prices: Sequence[float]) -> None:
        """An order confirms that its items exist, and gives a price to those that have none."""
        nodes = self.model.nodes.rows
        statuses, known_prices = nodes["status"], nodes["price"]
        for row, price in zip(rows, prices, strict=True):
            if statuses[row] == CLICKED_ONLY:
                statuses[row] = ON_SALE
            if price and not known_prices[row]:
                known_prices[row] = _positive(price)

    def describe(self, products: Sequence[Product]) -> None:
        model, known = self.model, self.model.names.rows
        products = list({product.item_id: product for product in products}.values())
        self._add_categories([product.category for product in products])
        rows = np.array([known.get(p.item_id) or self._add(p.item_id) for p in products], np.intp)
        model.grow()
        nodes = model.nodes.rows
        words = [[key("word", word) for word in _WORD.findall((p.title or "").lower())[:TITLE_WORDS]] for p in products]
        for field, values in zip(
            Facts._fields, zip(*(facts(p.item_id, p) for p in products), strict=True), strict=False
        ):
            nodes[field][rows] = values
        nodes["brand"][rows] = [key("brand", p.brand) if p.brand else 0 for p in products]
        nodes["price"][rows] = [_positive(p.price) for p in products]
        nodes["rating"][rows] = [_positive(p.rating) for p in products]
        nodes["even_words"][rows], nodes["odd_words"][rows] = np.reshape([*map(_word_bits, words)], (-1, 2)).T
        nodes["has_content"][rows] |= np.array([bool(title) for title in words], bool)
        for field, name in zip(layout.ATTRIBUTES, model.settings.item_attributes, strict=False):
            nodes[field][rows] = [_number(p.attributes.get(name)) for p in products]
        nodes["last_seen"][rows], self.stale.rows[rows] = NEVER_IDLE, True
        self._categorise(rows, np.array([known.get(p.category, 0) for p in products], np.intp))
        self._describe_for_encoder(rows, products, words)

    def restock(self, item: str, in_stock: bool | None, price: float | None) -> None:
        (row,) = self.rows([item])
        node = self.model.nodes.rows[row]
        if in_stock is not None:
            node["status"], node["last_seen"] = ON_SALE if in_stock else layout.SOLD_OUT, NEVER_IDLE
        if price is not None:
            node["price"] = _positive(price)
        self.stale.rows[row] = True

    def retire(self, item: str) -> None:
        """Its counts stay, in case it comes back. From now on it can fall idle."""
        (row,) = self.rows([item])  # Even an unknown item, since its orders may still be in the backlog.
        node = self.model.nodes.rows[row]
        node["status"], node["last_seen"] = layout.RETIRED, self.model.shop.rows["now"][0]
        self.stale.rows[row] = True

    def _add(self, name: Name) -> int:
        row = heapq.heappop(self._free) if self._free else len(self.model.names.names)
        self.model.names.assign(row, name)
        return row

    def _add_item(self, item: str, status: int) -> int:
        row = self._add(item)
        self.model.grow()
        node = self.model.nodes.rows[row]
        node["status"], node["product"] = status, facts(item, None).product
        self.descriptions.put(row, key("id", item), "id")
        self.stale.rows[row] = True
        return row

    def _add_categories(self, paths: list[tuple[str, ...]]) -> None:
        model = self.model
        paths = [path for path in dict.fromkeys(paths) if path and path not in model.names.rows]
        rows, first = np.array([self._add(path) for path in paths], np.intp), len(model.members)
        model.grow()
        model.members.grow(first + len(rows))
        model.members.changed[first:] = self.stale.rows[rows] = True
        nodes = model.nodes.rows
        nodes["status"][rows], nodes["level"][rows], nodes["category"][rows] = layout.NOT_AN_ITEM, layout.CATEGORY, rows
        nodes["members_row"][rows] = first + np.arange(len(rows))
        nodes["family"][rows] = [facts("", Product("", category=path)).family for path in paths]

    def _categorise(self, rows: np.ndarray, categories: np.ndarray) -> None:
        """An item that has sold takes its counts along."""
        nodes = self.model.nodes.rows
        moves = (nodes["category"][rows] != categories) & (nodes["orders"][rows] > 0)
        nodes["category"][rows[~moves]] = categories[~moves]
        for row, category in zip(rows[moves].tolist(), categories[moves].tolist(), strict=True):
            with self._graph.counts(1 + min(int(nodes["link_slots"][row]), len(self.model.members))) as counts:
                move_to_category(counts, row, category)

    def _describe_for_encoder(self, rows: np.ndarray, products: Sequence[Product], words: list[list[int]]) -> None:
        described = self.descriptions.rows[rows]
        titles = [key("title", p.title) if p.title else 0 for p in products]
        for at in np.flatnonzero(described["title"] != titles).tolist() if self.model.settings.titles else ():
            self.titles[int(rows[at])] = products[at].title or ""
        levels = {path: _padded(_levels(path), CATEGORY_LEVELS) for path in {p.category for p in products}}
        described["id"], described["title"] = [key("id", p.item_id) for p in products], titles
        described["category"] = np.reshape([levels[p.category] for p in products], (-1, CATEGORY_LEVELS))
        described["words"] = np.reshape([_padded(title, TITLE_WORDS) for title in words], (-1, TITLE_WORDS))
        # A record that only changes the stock, or a catalogue that is sent again, needs no new vector.
        described["encoded"] *= described == self.descriptions.rows[rows]
        self.descriptions.put(rows, described)


def _number(value: object) -> float:
    """An attribute that is missing, or is no number, counts as 0."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return 0.0
    return max(min(number, 1e12), -1e12) if math.isfinite(number) else 0.0


def _positive(number: float | None) -> float:
    return max(_number(number or 0), 0.0)


def _levels(path: tuple[str, ...]) -> list[int]:
    """The broadest levels, and the leaf."""
    depths = sorted({*range(1, min(len(path), CATEGORY_LEVELS)), len(path)} - {0})
    return [key("category", "\n".join(path[:depth])) for depth in depths]


def _padded(keys: list[int], length: int) -> list[int]:
    return keys + [0] * (length - len(keys))


def _word_bits(words: list[int]) -> list[int]:
    halves = [0, 0]
    for word in words:
        halves[word & 1] |= 1 << (word >> 1) % 63
    return halves
