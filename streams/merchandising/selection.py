"""Which items a rule selects: by id, category, brand, attribute and price."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from math import isfinite, prod
from typing import Any, Generic, TypeVar

from sidecart.models.shop import Product
from sidecart.streams.merchandising.rules import Boost, ItemRule, Range

R = TypeVar("R", bound=ItemRule)
Label = tuple[str, str]  # An item by its id, or a category or a brand by its name. Rules are indexed by these.


def category_label(name: str) -> Label:
    return "category", " > ".join(level.strip() for level in name.casefold().split(">"))


def brand_label(name: str | int) -> Label:
    return "brand", str(name).strip().casefold()


@lru_cache(1 << 16)
def category_labels(*paths: tuple[str, ...]) -> tuple[Label, ...]:
    names = [level for path in paths for level in path]
    names += [" > ".join(path[:depth]) for path in paths for depth in range(2, len(path) + 1)]
    return tuple(dict.fromkeys(map(category_label, names)))


def labels_of(product: Product) -> tuple[Label, ...]:
    """An item has its parent's label too, since to name a parent is to name its variants."""
    parent = (("item", product.parent_id),) if product.parent_id else ()
    brand = (brand_label(product.brand),) if product.brand else ()
    return ("item", product.item_id), *parent, *brand, *category_labels(product.category, *product.other_categories)


def labels_for(items: Iterable[str | int], categories: Iterable[str]) -> frozenset[Label]:
    return frozenset((*(("item", str(item)) for item in items), *map(category_label, categories)))


def as_number(value: Any) -> float | None:
    """Shops' files often hold numbers as text."""
    try:
        return number if not isinstance(value, bool) and isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def value_of(boost: Boost, product: Product) -> float | None:
    """The product of the numbers that the boost follows, or None if the item lacks one."""
    numbers = [product.price if name == "price" else as_number(product.attributes.get(name)) for name in boost.numbers]
    return None if None in numbers else prod(number or 0.0 for number in numbers)


class Selector(Generic[R]):
    """A rule's conditions, ready to be put to many items."""

    def __init__(self, rule: R) -> None:
        self.rule = rule
        self.named, self.brands = labels_for(rule.items, rule.categories), frozenset(map(brand_label, rule.brands))
        self._attributes = {
            name: wanted if isinstance(wanted, Range) else set(map(_comparable, _as_list(wanted)))
            for name, wanted in rule.attributes.items()
        }

    def selects(self, product: Product) -> bool:
        labels = labels_of(product)
        if any(wanted and wanted.isdisjoint(labels) for wanted in (self.named, self.brands)):
            return False
        if self.rule.price and not _within(self.rule.price, product.price):
            return False
        return all(_has(wanted, product.attributes.get(name)) for name, wanted in self._attributes.items())


class SelectorIndex(Generic[R]):
    """Finds the rules that select an item. Those that name items, categories or brands cost nothing for other items."""

    def __init__(self, rules: Iterable[R]) -> None:
        self.selectors = list(map(Selector, rules))
        self._by_label: dict[Label, list[int]] = defaultdict(list)
        self._unlabelled: list[int] = []
        for number, selector in enumerate(self.selectors):
            for label in selector.named or selector.brands:
                self._by_label[label].append(number)
            if not (selector.named or selector.brands):
                self._unlabelled.append(number)

    def __bool__(self) -> bool:
        return bool(self.selectors)

    def selecting(self, product: Product) -> list[Selector[R]]:
        numbers = set(self._unlabelled)
        if self._by_label:
            for label in self._by_label.keys() & labels_of(product):
                numbers.update(self._by_label[label])
        return [self.selectors[number] for number in sorted(numbers) if self.selectors[number].selects(product)]


def _as_list(value: Any) -> list[Any] | tuple[Any, ...]:
    return value if isinstance(value, list | tuple) else [value]


def _comparable(value: Any) -> str | float:
    """Letter case does not matter, and 18, 18.0 and "18" are one value, as are true and "True"."""
    return str(value).strip().casefold() if (number := as_number(value)) is None else number


def _within(wanted: Range, number: float | None) -> bool:
    low, high = wanted.bounds
    return number is not None and low <= number <= high


def _has(wanted: Range | set[str | float], attribute: Any) -> bool:
    """An attribute that is a list has each of its values."""
    if attribute is None:
        return False
    if isinstance(wanted, Range):
        return any(_within(wanted, as_number(value)) for value in _as_list(attribute))
    return not wanted.isdisjoint(map(_comparable, _as_list(attribute)))
