"""A quick test of whether the model's own list already keeps to the rules, as most lists do under blocks and caps."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import Any

from sidecart.models.shop import Product
from sidecart.streams.merchandising.matching import RuleSet

MOST_ITEMS = 100_000


class Quota:
    """One count that a cap keeps. Each exists once, so that comparing two is quick."""

    __slots__ = ("most",)

    def __init__(self, most: int) -> None:
        self.most = most


class Screen(dict[str, tuple[Quota, ...] | None]):
    """Remembers each item's quotas under one set of rules, or None if it is blocked or not for every shopper.

    Its owner removes an item when the item's entry changes.
    """

    def __init__(self, rules: RuleSet, product: Callable[[str], Product]) -> None:
        self._rules, self._product = rules, product
        self._quotas: dict[Hashable, Quota] = {}
        self._smallest_cap = min((cap.rule.most for cap in rules.caps.selectors), default=1)

    def __missing__(self, item_id: str) -> tuple[Quota, ...] | None:
        if len(self) >= MOST_ITEMS:
            self.clear()
        rules, product = self._rules, self._product(item_id)
        if rules.blocks.selecting(product) or rules.restricts(product):
            self[item_id] = None
        else:
            self[item_id] = tuple(self._quotas.setdefault(key, Quota(most)) for key, most in rules.quotas(product))
        return self[item_id]

    def passes(self, item_ids: Iterable[str]) -> bool:
        """True only if the rules let any shopper have all of these in one list."""
        verdicts: list[Any] = [*map(self.__getitem__, item_ids)]
        if None in verdicts:
            return False
        quotas = [*chain.from_iterable(verdicts)]
        repeats = len(quotas) - len(set(quotas))  # To go over a cap, one quota must repeat as often as the cap's limit.
        return repeats < self._smallest_cap or all(used <= quota.most for quota, used in Counter(quotas).items())
