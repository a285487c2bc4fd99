"""Counts over all the events that `check` reads. It keeps a few numbers an event, not the events."""

from array import array
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from sidecart.models import guests
from sidecart.models.shop import Click, EngagementFact, Order, Product, RefundFact
from sidecart.streams.events.check.findings import Findings, SuspiciousId
from sidecart.streams.events.facts import Event, Fact, MergeFact, event_type
from sidecart.streams.events.stock import StockUpdate, updated

# Rules of thumb, in orders of two or more items: in all, and holding one item.
FEW_ORDERS, ENOUGH_ORDERS = 100, 1000
ORDERS_AN_ITEM = 5
EXAMPLES = 5
# An id is suspicious if it has this share of the rows, so many rows, and so many times the others' mean.
SUSPICIOUS_SHARE, SUSPICIOUS_ROWS, SUSPICIOUS_TIMES_MEAN = 0.05, 20, 10
COVERED = {"title": "title", "category": "category", "parent": "parent_id", "price": "price"}
COVERED |= {"stock": "in_stock", "image": "image_url", "link": "url"}


class Census:
    """Hashes stand for the ids that make an event a duplicate."""

    def __init__(self) -> None:
        self.items: Counter[str] = Counter()
        self.shoppers: Counter[str] = Counter()
        self.merged: dict[str, str] = {}
        self.catalogue: dict[str, Product] = {}
        self.only_described: dict[str, Product] = {}  # By event rows. Training reads these, but `publish` sends none.
        self.skus: set[str] = set()
        self.partnered: Counter[str] = Counter()
        self.times, self.identities = array("q"), array("q")
        self.orders: set[int] = set()
        self.order_times, self.order_shoppers = array("q"), array("q")
        self.order_lines, self.largest_order = 0, (0, "")
        self.repeated_orders = self.multi_item_orders = self.repeated_items = 0

    def count(self, entry: Event | Product) -> str:
        """Gives the entry's type."""
        if isinstance(entry, Product):
            self._count_product(entry)
            return "item"
        self._count_event(entry.user_id, entry.fact)
        return event_type(entry.fact)

    def _count_event(self, user_id: str, fact: Fact) -> None:
        self.times.append(fact.ts)
        if isinstance(fact, MergeFact):
            if fact.into != user_id:
                self.merged[user_id] = fact.into
            return
        self.shoppers[user_id] += 1
        if isinstance(fact, Click):
            self.items[fact.item_id] += 1
            self.identities.append(hash((user_id, fact.event_id or fact)))
        elif isinstance(fact, Order):
            self._count_order(user_id, fact)
        elif isinstance(fact, RefundFact | EngagementFact):
            self.items.update(fact.items if isinstance(fact, RefundFact) else (fact.item_id,))
            self.identities.append(hash((user_id, fact.id or fact)))

    def _count_product(self, product: Product) -> None:
        earlier = self.catalogue.get(product.item_id)
        self.repeated_items += earlier is not None and not isinstance(product, StockUpdate)
        self.skus.update(str(value) for name, value in product.attributes.items() if name.endswith("sku"))
        self.catalogue[product.item_id] = updated(earlier, replace(product, attributes={}))

    def _count_order(self, user_id: str, order: Order) -> None:
        if (identity := hash((user_id, order.id))) in self.orders:
            self.repeated_orders += 1
            return
        self.orders.add(identity)
        self.order_times.append(order.ts)
        self.order_shoppers.append(hash(user_id))
        self.order_lines += len(order.items)
        self.largest_order = max(self.largest_order, (len(order.items), order.id))
        if order.event_id:
            self.identities.append(hash((user_id, order.event_id)))
        self.items.update(order.items)
        if len(order.items) > 1:
            self.multi_item_orders += 1
            self.partnered.update(order.items)

    def conclude(self, findings: Findings) -> None:
        if self.times:
            findings.first, findings.last = (datetime.fromtimestamp(end(self.times) // 1000, UTC) for end in (min, max))
        findings.shoppers = len((self.shoppers.keys() | self.merged.values()) - self.merged.keys())
        findings.items = len(self.items)
        findings.duplicates = self.repeated_orders + len(self.identities) - len(np.unique(self.identities))
        findings.suspicious += (*self._suspicious_shoppers(), *self._suspicious_items_and_orders())
        findings.orders, findings.multi_item_orders = len(self.orders), self.multi_item_orders
        findings.well_seen_items = sum(count >= ORDERS_AN_ITEM for count in self.partnered.values())
        findings.enough = self.multi_item_orders >= ENOUGH_ORDERS and findings.well_seen_items > 0
        if self.catalogue:
            self._conclude_catalogue(findings)

    def _conclude_catalogue(self, findings: Findings) -> None:
        products = self.catalogue.values()
        findings.catalogued, findings.repeated_items = len(products), self.repeated_items
        for label, name in COVERED.items():
            having = sum(
                (value := getattr(product, name)) is not None and value is not False and value != ()
                for product in products
            )
            findings.coverage[label] = having / len(products)
        # Events may name a product whose catalogue has only its variants.
        known = self.catalogue.keys() | {product.parent_id for product in products}
        unknown = [item for item, _ in self.items.most_common() if item not in known]
        findings.unknown_items, findings.unknown_examples = len(unknown), unknown[:EXAMPLES]
        findings.unknown_are_skus = 2 * len(self.skus.intersection(unknown)) > len(self.items)

    def _suspicious_shoppers(self) -> Iterator[SuspiciousId]:
        total = self.shoppers.total()
        owners, times = np.asarray(self.order_shoppers), np.asarray(self.order_times)
        hashes, orders = np.unique(owners, return_counts=True)
        frequent = set(hashes[orders >= guests.LEAST_ORDERS].tolist())
        for user_id, count in self.shoppers.items():
            own_times = np.sort(times[owners == hash(user_id)]).tolist() if hash(user_id) in frequent else []
            if guests.is_shared(user_id, own_times):
                yield SuspiciousId("user_id", user_id, count, count / total, "separate guests")
            elif _stands_out(count, total, len(self.shoppers)):
                yield SuspiciousId("user_id", user_id, count, count / total, "none")

    def _suspicious_items_and_orders(self) -> Iterator[SuspiciousId]:
        total = self.items.total()
        for item_id, count in self.items.most_common(EXAMPLES):
            if _stands_out(count, total, len(self.items)):
                yield SuspiciousId("item_id", item_id, count, count / total, "none")
        lines, order_id = self.largest_order
        if _stands_out(lines, self.order_lines, len(self.orders)):
            yield SuspiciousId("order_id", order_id, lines, lines / self.order_lines, "none")


def _stands_out(count: int, total: int, ids: int) -> bool:
    others_mean = (total - count) / max(ids - 1, 1)
    return count >= max(SUSPICIOUS_ROWS, SUSPICIOUS_SHARE * total, SUSPICIOUS_TIMES_MEAN * others_mean)
