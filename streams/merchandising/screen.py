"""What one set of rules says of each item, remembered, since the same items are on list after list."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from itertools import chain
from typing import Any, TypeVar

from sidecart.models.shop import Product
from sidecart.streams.merchandising.matching import RuleSet

T = TypeVar("T")

MOST_ITEMS = 100_000


class ItemCache(dict[str, T]):
    """By item id, what `judge` says of the item. An item that is missing is judged when it is looked up."""

    def __init__(self, judge: Callable[[Product], T], product: Callable[[str], Product]) -> None:
        self._judge, self._product = judge, product

    def __missing__(self, item_id: str) -> T:
        if len(self) >= MOST_ITEMS:
            self.clear()
        verdict = self[item_id] = self._judge(self._product(item_id))
        return verdict


class Quota:
    """One count that a cap keeps. Each exists once, so that comparing two is quick."""

    __slots__ = ("most",)

    def __init__(self, most: int) -> None:
        self.most = most


class Screen:
    """Its owner calls `forget` when an item's entry changes."""

    def __init__(self, rules: RuleSet, product: Callable[[str], Product]) -> None:
        self._rules, self._product = rules, product
        self._caches: dict[Hashable, ItemCache[Any]] = {}
        self._quotas: dict[Hashable, Quota] = {}
        self._smallest_cap = min((cap.rule.most for cap in rules.caps.selectors), default=1)
        self._quotas_by_item = self.cached("quotas", self._quotas_of)

    def cached(self, key: Hashable, judge: Callable[[Product], T]) -> ItemCache[T]:
        """`judge` may depend only on the item, these rules and `key`."""
        if key not in self._caches:
            self._caches[key] = ItemCache(judge, self._product)
        return self._caches[key]

    def forget(self, item_ids: Collection[str]) -> None:
        for cache in self._caches.values():
            for item_id in item_ids:
                cache.pop(item_id, None)

    def passes(self, item_ids: Iterable[str]) -> bool:
        """True only if blocks, filters and caps let any shopper have all of these in one list, as they mostly do."""
        verdicts: list[Any] = [*map(self._quotas_by_item.__getitem__, item_ids)]
        if None in verdicts:
            return False
        quotas = [*chain.from_iterable(verdicts)]
        repeats = len(quotas) - len(set(quotas))  # To go over a cap, one quota must repeat as often as the cap's limit.
        return repeats < self._smallest_cap or all(used <= quota.most for quota, used in Counter(quotas).items())

    def _quotas_of(self, product: Product) -> tuple[Quota, ...] | None:
        """None for an item that is blocked, or not for every shopper."""
        if self._rules.blocks.selecting(product) or self._rules.restricts(product):
            return None
        return tuple(self._quotas.setdefault(key, Quota(most)) for key, most in self._rules.quotas(product))
