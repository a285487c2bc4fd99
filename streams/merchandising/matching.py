"""Which rules hold for a list, and what they say of an item."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import inf, prod
from typing import Any

from sidecart.models.shop import Product, Scalar
from sidecart.streams.merchandising.rules import Block, Boost, Cap, Filter, ItemRule, ListRules, Pin, Price

Label = tuple[str, str]  # An item by its id, or a category by its name. Rules and products meet on these.


def category_label(name: str) -> Label:
    return "category", " > ".join(level.strip() for level in name.casefold().split(">"))


@lru_cache(1 << 16)
def category_labels(*paths: tuple[str, ...]) -> tuple[Label, ...]:
    names = [level for path in paths for level in path]
    names += [" > ".join(path[:depth]) for path in paths for depth in range(2, len(path) + 1)]
    return tuple(dict.fromkeys(map(category_label, names)))


def labels_of(product: Product) -> tuple[Label, ...]:
    """To name a parent is to name its variants."""
    parent = (("item", product.parent_id),) if product.parent_id else ()
    return ("item", product.item_id), *parent, *category_labels(product.category, *product.other_categories)


def _labels(items: Iterable[str | int], categories: Iterable[str]) -> list[Label]:
    return [*(("item", str(item)) for item in items), *map(category_label, categories)]


class Terms:
    """A set of rules, indexed so that judging an item does not cost more with more rules."""

    def __init__(self, rules: Sequence[ListRules]) -> None:
        self.rules = rules
        self.blocked = {label for rule in rules if isinstance(rule, Block) for label in targets_of(rule)}
        self.boosts: dict[Label, list[Boost]] = defaultdict(list)
        for rule in rules:
            if isinstance(rule, Boost):
                for label in targets_of(rule):
                    self.boosts[label].append(rule)
        self.pins = sorted((rule for rule in rules if isinstance(rule, Pin)), key=lambda pin: (pin.position, pin.id))
        self.filters = [rule for rule in rules if isinstance(rule, Filter)]
        self.caps = [rule for rule in rules if isinstance(rule, Cap)]
        self.quotas = lru_cache(1 << 12)(self._quotas)
        prices = [rule for rule in rules if isinstance(rule, Price)]
        self.price_ratios = (
            (max(rule.at_least or 0 for rule in prices), min(rule.at_most or inf for rule in prices))
            if prices
            else None
        )

    def audience(self, profile: Mapping[str, Scalar]) -> tuple[Scalar, ...]:
        """All that the filters can see of a shopper."""
        return tuple(profile.get(rule.profile or rule.attribute) for rule in self.filters)

    def restricts(self, product: Product) -> bool:
        """Whether it takes the shopper's profile to judge this item."""
        return any(product.attributes.get(rule.attribute) is not None for rule in self.filters)

    def permits(self, product: Product, audience: tuple[Scalar, ...]) -> bool:
        if self.blocked and not self.blocked.isdisjoint(labels_of(product)):
            return False
        return not self.filters or all(
            _agrees(rule.test, value, product.attributes.get(rule.attribute))
            for rule, value in zip(self.filters, audience, strict=True)
        )

    def boost(self, product: Product) -> float:
        factors = {rule.id: rule.factor for label in labels_of(product) for rule in self.boosts.get(label, ())}
        return prod(factors.values())

    def _quotas(self, path: tuple[str, ...], others: tuple[tuple[str, ...], ...]) -> list[tuple[object, int]]:
        """Each count that an item of these categories adds to, with its limit. A cap by level goes by the main one."""
        quotas: list[tuple[object, int]] = []
        for cap in self.caps:
            if cap.categories:
                named = set(map(category_label, cap.categories)).intersection(category_labels(path, *others))
                quotas += [((cap.id, label), cap.most) for label in named]
            elif path:
                quotas.append(((cap.id, path[: cap.level]), cap.most))
        return quotas


class RuleBook:
    def __init__(self, rules: Iterable[ListRules]) -> None:
        self._rules = sorted(rules, key=lambda rule: rule.id)
        self._always: set[int] = set()
        self._by_anchor: dict[Label, set[int]] = defaultdict(set)
        for number, rule in enumerate(self._rules):
            anchors = _labels(rule.anchors, rule.anchor_categories)
            for label in anchors:
                self._by_anchor[label].add(number)
            if not anchors:
                self._always.add(number)
        self._terms = lru_cache(1024)(self._make_terms)

    def terms(self, anchors: Iterable[Product]) -> Terms | None:
        """None where no rule holds."""
        labels = (label for anchor in anchors for label in labels_of(anchor)) if self._by_anchor else ()
        return self._terms(frozenset(number for label in labels for number in self._by_anchor.get(label, ())))

    def _make_terms(self, by_anchor: frozenset[int]) -> Terms | None:
        numbers = sorted(self._always | by_anchor)
        return Terms([self._rules[number] for number in numbers]) if numbers else None


def targets_of(rule: ItemRule) -> list[Label]:
    return _labels(rule.items, rule.categories)


def _agrees(test: str, shopper: Scalar, item: Any) -> bool:
    """A shopper of whom it is not known does not see a restricted item."""
    if item is None:
        return True
    if shopper is None:
        return False
    if test == "equal":
        return str(shopper).casefold() in [
            str(value).casefold() for value in (item if isinstance(item, list) else [item])
        ]
    try:
        return float(shopper) >= float(item) if test == "at_least" else float(shopper) <= float(item)
    except (TypeError, ValueError):
        return False
