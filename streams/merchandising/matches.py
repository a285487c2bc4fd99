"""How many items of the catalogue each rule matches, so that a misspelt name is found before the rule is relied on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sidecart.models.shop import Product
from sidecart.streams.merchandising.rules import AnyRule, Boost, Filter, ItemRule, ListRule, Price, nested_rules
from sidecart.streams.merchandising.selection import SelectorIndex, labels_for, labels_of, value_of


class RuleMatches(NamedTuple):
    name: str  # For a rule of a placement or an arm, "its-owner/its-id".
    owner: str  # The id of the rule that has it, which is its own id for any other.
    items: int
    anchors: int | None  # None if it holds for every list.

    @property
    def matches_nothing(self) -> bool:
        return 0 in (self.items, self.anchors)


def count_matches(rules: Iterable[AnyRule], products: Sequence[Product]) -> list[RuleMatches]:
    """A filter matches the items that have its attribute, and price bounds those that have a price."""
    named = [(rule.id, own) for rule in rules for own in (rule, *nested_rules(rule)) if isinstance(own, ListRule)]
    index = SelectorIndex(rule for _, rule in named if isinstance(rule, ItemRule))
    selected: Counter[int] = Counter()
    labelled: dict[object, set[int]] = {
        label: set() for _, rule in named for label in labels_for(rule.anchors, rule.anchor_categories)
    }
    for number, product in enumerate(products):
        selecting = (selector.rule for selector in index.selecting(product))
        selected.update(id(r) for r in selecting if not isinstance(r, Boost) or value_of(r, product) is not None)
        for label in labelled.keys() & labels_of(product):
            labelled[label].add(number)

    def items(rule: ListRule) -> int:
        if isinstance(rule, Filter):
            return sum(product.attributes.get(rule.attribute) is not None for product in products)
        return sum(product.price is not None for product in products) if isinstance(rule, Price) else selected[id(rule)]

    def anchors(rule: ListRule) -> int | None:
        labels = labels_for(rule.anchors, rule.anchor_categories)
        return len({number for label in labels for number in labelled[label]}) if labels else None

    return [
        RuleMatches(owner if rule.id == owner else f"{owner}/{rule.id}", owner, items(rule), anchors(rule))
        for owner, rule in named
    ]
