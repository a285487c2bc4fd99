"""A log's orders as a matrix: the baselines that the model is compared with, and which pairs are complements."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
from scipy import sparse

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import DAY_MS, Order, Product, TrainingEvent
from sidecart.streams.evaluation.probes import Probe

_DEFAULTS = ModelSettings()  # Complements are judged by the default thresholds, so that any two models compare.

FAMILY_LEVELS = 2
_HALF_LIFE_MS = 60 * DAY_MS
_MOST_ANCHORS = 3  # The newest, whose orders bought-together counts.
_RECOUNTS = 400  # Of the best sellers, over a whole log.
_DEEPEST = 10_000  # Places of a ranking in which other families are looked for.
_ANCHOR_ORDERS = 2000  # The newest, for each anchor.


def _numbered(names: Sequence[object]) -> np.ndarray:
    """Equal names get equal numbers, counting from 0."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)


def _one_hot(columns: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, np.arange(len(columns) + 1)))


class OrderMatrix:
    """A sparse matrix with a row for each order, in time order, and a column for each item ever sold."""

    def __init__(self, products: Sequence[Product], training_events: Sequence[TrainingEvent]) -> None:
        orders = [
            (n, training_event.user_id, training_event.event)
            for n, training_event in enumerate(training_events)
            if isinstance(training_event.event, Order)
        ]
        self.positions, self.times = np.array([(n, order.ts) for n, _, order in orders]).T
        self.users = _numbered([user_id for _, user_id, _ in orders])
        self.columns: dict[str, int] = {}
        lines = [self.columns.setdefault(item, len(self.columns)) for _, _, order in orders for item in order.items]
        starts = np.cumsum([0, *(len(order.items) for _, _, order in orders)])
        self.by_order = sparse.csr_array((np.ones(len(lines), np.float32), lines, starts))
        self.by_item = self.by_order.tocsc()
        self.items = list(self.columns)
        paths = {product.item_id: product.category for product in products}
        # An item without a category is a kind and a family by itself.
        self.kinds = _numbered([paths.get(item) or item for item in self.items])
        self.families = _numbered([paths.get(item, ())[:FAMILY_LEVELS] or item for item in self.items])

    def known(self, items: Sequence[str]) -> list[int]:
        """The columns of those items that were ever sold."""
        return [self.columns[item] for item in items if item in self.columns]

    def orders_of(self, column: int, position: int) -> np.ndarray:
        """The orders that hold this item and came before the training event at `position`."""
        orders = self.by_item.indices[self.by_item.indptr[column] : self.by_item.indptr[column + 1]]
        return orders[: np.searchsorted(orders, np.searchsorted(self.positions, position))]


class Baselines:
    """The shopper's usual items, bought-together counts and best sellers.

    Each knows only what came before a probe, and lists no anchor. For `complements` it leaves out the newest anchor's
    family, and for `similar` it keeps to that anchor's category.
    """

    def __init__(self, baskets: OrderMatrix, count: int) -> None:
        self._baskets, self._count = baskets, count
        self._ranking = lru_cache(None)(self._rank)  # Each group of probes goes through the same few hundred.

    def _sales(self, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items of these orders, with their decayed counts."""
        lines, times = self._baskets.by_order[orders], self._baskets.times[orders]
        sales = lines.T @ 0.5 ** ((times.max(initial=0) - times) / _HALF_LIFE_MS)
        return (items := np.flatnonzero(sales > 0).astype(np.int32)), sales[items]

    def _rank(self, orders: int) -> np.ndarray:
        items, sales = self._sales(np.arange(orders))
        return items[np.argsort(-sales, kind="stable")]

    def _allowed(self, ranking: np.ndarray, probe: Probe, excluded: frozenset[str]) -> list[str]:
        baskets, excluded = self._baskets, excluded.union(probe.query.anchors)
        columns: Iterable[int] = ranking
        for newest in baskets.known(probe.query.anchors[-1:]):
            if probe.intent == "similar":
                columns = ranking[baskets.kinds[ranking] == baskets.kinds[newest]]
            elif probe.intent == "complements":
                family = baskets.families[newest]
                columns = (column for column in ranking[:_DEEPEST] if baskets.families[column] != family)
        items = (baskets.items[column] for column in columns)
        return list(islice((item for item in items if item not in excluded), self._count))

    def lists(self, probe: Probe) -> tuple[list[str], ...]:
        """One for each baseline, in the order of the report's METHODS."""
        orders = probe.query.visit.past.orders if probe.repeats == "never" else ()
        owned = frozenset(item for order in orders for item in order.items)
        return self.usual_items(probe, owned), self.bought_together(probe, owned), self.best_sellers(probe, owned)

    def usual_items(self, probe: Probe, excluded: frozenset[str]) -> list[str]:
        """The shopper's nth latest order counts 1 / n. Best sellers fill the list."""
        weights: defaultdict[int, float] = defaultdict(float)
        for back, order in enumerate(reversed(probe.query.visit.past.orders), 1):
            for column in self._baskets.known(order.items):
                weights[column] += 1 / back
        shown = self._allowed(np.array(sorted(weights, key=lambda column: -weights[column]), np.intp), probe, excluded)
        return list(dict.fromkeys(shown + self.best_sellers(probe, excluded)))[: self._count]

    def best_sellers(self, probe: Probe, excluded: frozenset[str]) -> list[str]:
        orders, step = (
            int(np.searchsorted(self._baskets.positions, probe.position)),
            len(self._baskets.times) // _RECOUNTS + 1,
        )
        return self._allowed(self._ranking(orders - orders % step), probe, excluded)

    def bought_together(self, probe: Probe, excluded: frozenset[str]) -> list[str]:
        baskets = self._baskets
        orders = [
            baskets.orders_of(a, probe.position)[-_ANCHOR_ORDERS:]
            for a in baskets.known(probe.query.anchors[-_MOST_ANCHORS:])
        ]
        items, sales = self._sales(np.concatenate([np.zeros(0, np.intp), *orders]))
        shown = self._allowed(items[np.argsort(-sales, kind="stable")], probe, excluded)
        return list(dict.fromkeys(shown + self.best_sellers(probe, excluded)))[: self._count]


class Complements:
    """Kinds of different families that the whole log has together far more often than chance, and for many shoppers."""

    def __init__(self, baskets: OrderMatrix) -> None:
        self._baskets = baskets
        self._by_order = (baskets.by_order @ _one_hot(baskets.kinds)).sign().tocsr()
        self._by_kind = self._by_order.tocsc()
        sizes = np.diff(self._by_order.indptr)
        self._order_margins = self._by_order.T @ (sizes - 1.0)
        self._shopper_margins = np.array(
            [self._cooccurrences(kind)[2].sum() for kind in range(self._by_order.shape[1])], float
        )
        self._partners = lru_cache(None)(self._find)

    def _cooccurrences(self, kind: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The other kinds in this one's orders, with how many orders and how many shoppers had each."""
        orders = self._by_kind.indices[self._by_kind.indptr[kind] : self._by_kind.indptr[kind + 1]]
        lines, width = self._by_order[orders], self._by_order.shape[1]
        users = np.repeat(self._baskets.users[orders], np.diff(lines.indptr))
        kinds, together = np.unique(lines.indices, return_counts=True)
        _, shoppers = np.unique(np.unique(users * width + lines.indices) % width, return_counts=True)
        return kinds[kinds != kind], together[kinds != kind], shoppers[kinds != kind]

    def _find(self, kind: int) -> frozenset[int]:
        kinds, together, shoppers = self._cooccurrences(kind)

        def above_chance(counts: np.ndarray, margins: np.ndarray, lift: float) -> np.ndarray:
            return counts * margins.sum() >= lift * margins[kind] * margins[kinds]

        fitting = (
            (shoppers >= _DEFAULTS.complement_shoppers)
            & above_chance(together, self._order_margins, _DEFAULTS.complement_lift)
            & above_chance(shoppers, self._shopper_margins, _DEFAULTS.complement_shopper_lift)
        )
        return frozenset(kinds[fitting].tolist())

    def among(self, probe: Probe) -> frozenset[str]:
        """The wanted items that are complements of an anchor."""
        baskets = self._baskets
        anchors = baskets.known(probe.query.anchors)
        return frozenset(
            baskets.items[item]
            for item in baskets.known(list(probe.wanted))
            for anchor in anchors
            if baskets.families[item] != baskets.families[anchor]
            and baskets.kinds[item] in self._partners(baskets.kinds[anchor])
        )
