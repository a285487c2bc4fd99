"""A log's orders as a matrix: the baselines that the model is compared with, and which pairs are complements."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import DAY_MS, Lesson, Order, Product
from sidecart.streams.evaluation.probes import Probe

_DEFAULTS = ModelSettings()  # Complements are judged by the default thresholds, so that any two models compare.

FAMILY_LEVELS = 2
_HALF_LIFE_MS = 60 * DAY_MS
_RECOUNTS = 400  # Of the best sellers, over a whole log.
_ANCHOR_ORDERS = 2000  # The newest, for each anchor.


def _numbered(names: Sequence[object]) -> np.ndarray:
    """Equal names get equal numbers, counting from 0."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)


def _one_hot(columns: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, np.arange(len(columns) + 1)))


class OrderMatrix:
    """A sparse matrix with a row for each order, in time order, and a column for each item ever sold."""

    def __init__(self, products: Sequence[Product], lessons: Sequence[Lesson]) -> None:
        orders = [
            (n, lesson.user_id, lesson.event) for n, lesson in enumerate(lessons) if isinstance(lesson.event, Order)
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
        """The orders that hold this item and came before the lesson at `position`."""
        orders = self.by_item.indices[self.by_item.indptr[column] : self.by_item.indptr[column + 1]]
        return orders[: np.searchsorted(orders, np.searchsorted(self.positions, position))]


class Baselines:
    """Best sellers and bought-together counts.

    Each knows only what came before a probe, and obeys the model's rules: no anchor, and none of its family.
    """

    def __init__(self, baskets: OrderMatrix, count: int) -> None:
        self._baskets, self._count = baskets, count
        self._ranking = lru_cache(1)(self._rank)

    def _sales(self, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items of these orders, with their decayed counts."""
        lines, times = self._baskets.by_order[orders], self._baskets.times[orders]
        weights = np.repeat(0.5 ** ((times.max(initial=0) - times) / _HALF_LIFE_MS), np.diff(lines.indptr))
        items, places = np.unique(lines.indices, return_inverse=True)
        return items, np.bincount(places, weights)

    def _rank(self, orders: int) -> np.ndarray:
        items, sales = self._sales(np.arange(orders))
        return items[np.argsort(-sales, kind="stable")]

    def _allowed(self, ranking: np.ndarray, probe: Probe, excluded: frozenset[str]) -> list[str]:
        baskets, shown = self._baskets, []
        families = set(baskets.families[baskets.known(probe.query.anchors)].tolist())
        for column in ranking:
            if baskets.families[column] not in families and baskets.items[column] not in excluded:
                shown.append(baskets.items[column])
                if len(shown) == self._count:
                    break
        return shown

    def best_sellers(self, probe: Probe, excluded: frozenset[str]) -> list[str]:
        orders, step = (
            int(np.searchsorted(self._baskets.positions, probe.position)),
            len(self._baskets.times) // _RECOUNTS + 1,
        )
        return self._allowed(self._ranking(orders - orders % step), probe, excluded)

    def bought_together(self, probe: Probe, excluded: frozenset[str]) -> list[str]:
        baskets = self._baskets
        orders = [baskets.orders_of(a, probe.position)[-_ANCHOR_ORDERS:] for a in baskets.known(probe.query.anchors)]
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
