"""Which rules hold for a list, and what they say of an item."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product as combinations
from math import inf, prod
from typing import Any

from sidecart.models.shop import Product, Scalar
from sidecart.streams.merchandising.rules import Block, Boost, Cap, Filter, ListRules, Pin, Price
from sidecart.streams.merchandising.selection import Label, Selector, SelectorIndex, brand_label, labels_for, labels_of


class RuleSet:
    """The rules that hold for one list, sorted by kind."""

    def __init__(self, rules: Sequence[ListRules]) -> None:
        self.rules = rules
        boosts = [rule for rule in rules if isinstance(rule, Boost)]
        pins = sorted((rule for rule in rules if isinstance(rule, Pin)), key=lambda pin: (pin.position, pin.id))
        self.blocks = SelectorIndex(rule for rule in rules if isinstance(rule, Block))
        self.boosts = SelectorIndex(boost for boost in boosts if not boost.by)
        self.value_boosts = [Selector(boost) for boost in boosts if boost.by]
        self.pins = list(map(Selector, pins))
        self.caps = SelectorIndex(rule for rule in rules if isinstance(rule, Cap))
        self.filters = [rule for rule in rules if isinstance(rule, Filter)]
        prices = [rule for rule in rules if isinstance(rule, Price)]
        self.price_ratios = (
            (max(rule.at_least or 0 for rule in prices), min(rule.at_most or inf for rule in prices))
            if prices
            else None
        )
        # Whether these rules judge items alike in every list, and move none. A `Screen` can then pass a whole list.
        self.can_screen = not (boosts or pins or prices)

    def audience(self, profile: Mapping[str, Scalar]) -> tuple[Scalar, ...]:
        """All that the filters can see of a shopper."""
        return tuple(profile.get(rule.profile or rule.attribute) for rule in self.filters)

    def restricts(self, product: Product) -> bool:
        """Whether it takes the shopper's profile to judge this item."""
        return any(product.attributes.get(rule.attribute) is not None for rule in self.filters)

    def permits(self, product: Product, audience: tuple[Scalar, ...]) -> bool:
        if self.blocks and self.blocks.selecting(product):
            return False
        return not self.filters or all(
            _agrees(rule.test, value, product.attributes.get(rule.attribute))
            for rule, value in zip(self.filters, audience, strict=True)
        )

    def boost(self, product: Product) -> float:
        """The product of the constant factors for this item."""
        return prod(boost.rule.factor or 1 for boost in self.boosts.selecting(product))

    def quotas(self, product: Product) -> list[tuple[Hashable, int]]:
        """Each count that this item adds to, with its limit."""
        caps = self.caps.selecting(product) if self.caps else ()
        return [((cap, group), cap.rule.most) for cap in caps for group in _groups(cap, product)]


NO_RULES = RuleSet(())


class RuleIndex:
    """Finds the rules that hold for a list from its anchors, at a cost that does not grow with the number of rules."""

    def __init__(self, rules: Iterable[ListRules]) -> None:
        self._rules = sorted(rules, key=lambda rule: rule.id)
        self._always: set[int] = set()
        self._by_anchor: dict[Label, set[int]] = defaultdict(set)
        for number, rule in enumerate(self._rules):
            anchors = labels_for(rule.anchors, rule.anchor_categories)
            for label in anchors:
                self._by_anchor[label].add(number)
            if not anchors:
                self._always.add(number)
        self._rule_set = lru_cache(1024)(self._make_rule_set)

    def for_anchors(self, anchors: Iterable[Product]) -> RuleSet:
        """`NO_RULES` itself where none holds."""
        labels = (label for anchor in anchors for label in labels_of(anchor)) if self._by_anchor else ()
        return self._rule_set(frozenset(number for label in labels for number in self._by_anchor.get(label, ())))

    def _make_rule_set(self, by_anchor: frozenset[int]) -> RuleSet:
        numbers = sorted(self._always | by_anchor)
        return RuleSet([self._rules[number] for number in numbers]) if numbers else NO_RULES


def _groups(selector: Selector[Cap], product: Product) -> Iterable[Hashable]:
    """The groups that a cap counts apart, as far as this item is in them. `per` goes by its main category."""
    cap = selector.rule
    categories: Iterable[Hashable] = [None]
    if cap.categories:
        categories = selector.named.intersection(labels_of(product))
    elif cap.per == "category" or not (cap.per or cap.has_selection):
        categories = [product.category[: cap.level]] if product.category else []
    brands: Iterable[Hashable] = [None]
    if cap.brands or cap.per == "brand":
        brands = [brand_label(product.brand)] if product.brand else []
    return combinations(categories, brands)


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
