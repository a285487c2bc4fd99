"""Gives items their rows, and keeps what the catalogue says of them.

Variants, the items that share a `parent_id`, are learned as one *product*: the node of the parent's id has all their
counts and links. An item with no parent is a product by itself.
"""

import heapq
import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from sidecart.models.catalogue.descriptions import Descriptions
from sidecart.models.catalogue.fees import counts_as_fee
from sidecart.models.catalogue.taxonomy import Taxonomy
from sidecart.models.catalogue.titles import size_of, term_bits, terms, tokens
from sidecart.models.counting.graph import Graph
from sidecart.models.counting.regroup import join_product
from sidecart.models.shop import Product
from sidecart.models.tables import layout
from sidecart.models.tables.facts import facts, key
from sidecart.models.tables.ids import Name
from sidecart.models.tables.layout import CLICKED_ONLY, NEVER_IDLE, ON_SALE, PARENT_ONLY, SOLD_OUT


class Catalogue:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.model, self.stale = graph, graph.model, graph.stale
        self.descriptions, self._taxonomy = Descriptions(self.model), Taxonomy(graph, self._add)
        self._free: list[int] = []

    def reindex(self) -> None:
        """To be called once the model has been loaded, or rows have been freed."""
        self._free = [row for row, name in enumerate(self.model.names.names) if name is None and row]
        self.descriptions.forget(self._free)

    def rows(self, items: Sequence[str], status: int = ON_SALE) -> list[int]:
        """An item that the catalogue lacks is still learned, and starts with this status."""
        known = self.model.names.rows
        return [known.get(item) or self._add_item(item, status) for item in items]

    def products(self, items: Sequence[str], status: int = ON_SALE) -> list[int]:
        """The rows that count for these items: 0 for a fee."""
        rows, nodes = self.rows(items, status), self.model.nodes.rows
        parents, fees = nodes["product_row"], nodes["is_fee"]
        return [0 if fees[row] else int(parents[row]) or row for row in rows]

    def note_sale(self, items: Sequence[str], prices: Sequence[float]) -> None:
        """An order confirms that its items exist, and says which variants sell."""
        rows, nodes = self.rows(items), self.model.nodes.rows
        statuses, sold = nodes["status"], nodes["own_orders"]
        for row in rows:
            if statuses[row] in (CLICKED_ONLY, PARENT_ONLY):
                statuses[row] = ON_SALE
            sold[row] += 1
        self.stale.rows[rows] = True
        self.note_prices(items, prices)

    def note_prices(self, items: Sequence[str], prices: Sequence[float]) -> None:
        """What was paid stands in for a price that the catalogue does not give."""
        known = self.model.names.rows
        for item, price in zip(items, prices, strict=True):
            if price and (row := known.get(item)) and not self.model.nodes.rows["price"][row]:
                self.model.nodes.put(row, _positive(price), "price")

    def foresee_sales(self, items: Iterable[str]) -> None:
        """The lines of a log that is about to be counted. Types are learned before that, and go by what sells."""
        known = self.model.names.rows
        self._taxonomy.foreseen_lines = np.array([known.get(item, 0) for item in items], np.intp)

    def review_types(self) -> None:
        self._taxonomy.review()

    def describe(self, products: Sequence[Product]) -> None:
        """An entry that is sent again with at most a new stock or price costs no more than that change."""
        entries, changed = self.model.entries, {}
        products = list({product.item_id: product for product in products}.values())
        rows = self.rows([product.item_id for product in products])
        for row, product in zip(rows, products, strict=True):
            if entries.put(row, replace(product, in_stock=True, price=None)):
                changed[row] = product
        self._set_offers(np.array(rows, np.intp), products)
        if changed:
            self._set_facts(np.array([*changed]), [*changed.values()])
            self._set_products(changed)

    def restock(self, item: str, in_stock: bool | None, price: float | None) -> None:
        (row,) = self.rows([item])
        node = self.model.nodes.rows[row]
        if in_stock is not None:
            node["status"], node["last_seen"] = ON_SALE if in_stock else SOLD_OUT, NEVER_IDLE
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
        node["is_fee"] = counts_as_fee(self.model.settings, item, None)
        node["listed_at"], self.stale.rows[row] = self.model.shop.rows["now"][0], True
        self.descriptions.put(row, key("id", item), "id")
        return row

    def _set_offers(self, rows: np.ndarray, products: Sequence[Product]) -> None:
        nodes = self.model.nodes.rows
        statuses = np.array([ON_SALE if product.in_stock else SOLD_OUT for product in products], np.int32)
        prices = np.array([_positive(product.price) for product in products], np.float32)
        prices = np.where(prices > 0, prices, nodes["price"][rows])
        self.stale.rows[rows] |= (nodes["status"][rows] != statuses) | (nodes["price"][rows] != prices)
        self.stale.rows[rows] |= nodes["last_seen"][rows] != NEVER_IDLE
        nodes["status"][rows], nodes["price"][rows], nodes["last_seen"][rows] = statuses, prices, NEVER_IDLE

    def _set_facts(self, rows: np.ndarray, products: Sequence[Product]) -> None:
        nodes = self.model.nodes.rows
        nodes["brand"][rows] = [key("brand", p.brand) if p.brand else 0 for p in products]
        nodes["rating"][rows] = [_positive(p.rating) for p in products]
        nodes["is_fee"][rows] = [counts_as_fee(self.model.settings, p.item_id, p.title) for p in products]
        for field, name in zip(layout.ATTRIBUTES, self.model.settings.item_attributes, strict=False):
            nodes[field][rows] = [_number(p.attributes.get(name)) for p in products]
        hashes = [[key("word", term) for term in terms(p.title or "")[-layout.TITLE_TERMS :]] for p in products]
        self._taxonomy.terms.put(rows, [[*each, *[0] * (layout.TITLE_TERMS - len(each))] for each in hashes])
        nodes["even_words"][rows], nodes["odd_words"][rows] = np.array([*map(term_bits, hashes)]).T
        nodes["size"][rows] = [size_of(p.title or "") for p in products]
        nodes["has_content"][rows] |= np.array([bool(p.title) for p in products])
        self.descriptions.describe(rows, products)
        self.stale.rows[rows] = True

    def _set_products(self, changed: dict[int, Product]) -> None:
        """Ties variants to their parents, and then places the products. A parent takes what it lacks from a variant."""
        products: dict[int, Product] = {}
        for row, entry in changed.items():
            parent = (
                0 if entry.parent_id in (None, entry.item_id) else self.rows([entry.parent_id or ""], PARENT_ONLY)[0]
            )
            self._set_parent(row, entry, parent)
            if not parent:
                products.setdefault(row, entry)
            elif self.model.entries.get(parent) is None and parent not in products:
                products[parent] = replace(entry, item_id=entry.parent_id or "", parent_id=None)
                self._set_facts(np.array([parent]), [products[parent]])
                self.model.nodes.rows["price"][parent] = self.model.nodes.rows["price"][row]
            elif (
                entry.category and not (own := products.get(parent) or self.model.entries.get(parent) or entry).category
            ):
                products[parent] = replace(own, category=entry.category)
        self._taxonomy.place(np.array([*products], np.intp), [product.category for product in products.values()])

    def _set_parent(self, row: int, entry: Product, parent: int) -> None:
        nodes = self.model.nodes.rows
        nodes["product"][row] = facts(entry.item_id, entry).product
        if parent:
            nodes["options"][row], nodes["last_seen"][parent], self.stale.rows[parent] = (
                _options(entry),
                NEVER_IDLE,
                True,
            )
            nodes["members_row"][parent] = nodes["members_row"][parent] or self.model.add_members()
            self.model.shop.put(0, 1, "has_variants")
        if parent and not nodes["product_row"][row] and (nodes["orders"][row] or nodes["category"][row]):
            # Both leave their groups while their counts are joined, so that no group has any of them twice.
            groups, nowhere = [nodes[field][[parent]] for field in ("category", "type")], np.zeros(2, np.int32)
            self._taxonomy.move(np.array([row, parent]), nowhere, nowhere)
            with self._graph.counts(1 + int(nodes["link_slots"][row])) as counts:
                join_product(counts, row, parent)
            self._taxonomy.move(np.array([parent]), *groups)
        self.stale.rows[nodes["product_row"][row]] = True
        nodes["product_row"][row] = parent


def _number(value: object) -> float:
    """An attribute that is missing, or is no number, counts as 0."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return 0.0
    return max(min(number, 1e12), -1e12) if math.isfinite(number) else 0.0


def _positive(number: float | None) -> float:
    return max(_number(number or 0), 0.0)


def _options(variant: Product) -> list[int]:
    """Hashes of what may be its size or colour.

    Whatever all of a product's variants share has no effect on a choice.
    """
    values = [str(value).casefold() for value in variant.attributes.values() if isinstance(value, str | int)]
    found = dict.fromkeys([*tokens(variant.item_id)[-1:], *tokens(variant.title or "")[-3:], *values])
    return [*(key("option", text) % 0xFFFF + 1 for text in found), *[0] * layout.OPTIONS][: layout.OPTIONS]
