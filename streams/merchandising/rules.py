"""Rules as a shop writes them, in a TOML or JSON file or as records on the rules topic."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from sidecart.models.shop import Repeats
from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.schema import Id

MOST_RULES = 10_000
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}\Z")]
Positive = Annotated[float, Meta(gt=0, le=1e6)]


class BadRule(SidecartError):
    pass


class Rule(Struct, frozen=True, kw_only=True, tag_field="type", forbid_unknown_fields=True, omit_defaults=True):
    id: Name


class ListRule(Rule, frozen=True, kw_only=True):
    """With neither field it holds for every list; otherwise where any anchor is one of these or in one of these."""

    anchors: tuple[Id, ...] = ()
    anchor_categories: tuple[str, ...] = ()


class ItemRule(ListRule, frozen=True, kw_only=True):
    """A category is a name at any level, or the top levels joined by " > "."""

    items: tuple[Id, ...] = ()
    categories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.items and not self.categories:
            raise ValueError("it needs `items` or `categories`")


class Block(ItemRule, frozen=True, kw_only=True, tag="block"):
    """Never show these."""


class Pin(ItemRule, frozen=True, kw_only=True, tag="pin"):
    """Show these items, and the best item of each of these categories, from this position on."""

    position: Annotated[int, Meta(ge=1, le=100)] = 1


class Boost(ItemRule, frozen=True, kw_only=True, tag="boost"):
    """Multiply their scores."""

    factor: Positive


class Filter(ListRule, frozen=True, kw_only=True, tag="filter"):
    """An item that has `attribute` is shown only to shoppers whose profile agrees with it."""

    attribute: str
    profile: str | None = None  # The profile's name for it, if that is another.
    test: Literal["equal", "at_least", "at_most"] = "equal"  # How the shopper's value must stand to the item's.


class Price(ListRule, frozen=True, kw_only=True, tag="price"):
    """Bounds on an item's price, as multiples of the dearest anchor's."""

    at_least: Positive | None = None
    at_most: Positive | None = None

    def __post_init__(self) -> None:
        if (self.at_least is None and self.at_most is None) or (self.at_least or 0) > (self.at_most or 1e6):
            raise ValueError("it needs `at_least`, `at_most` or both, with the first no greater")


class Cap(ListRule, frozen=True, kw_only=True, tag="cap"):
    """No more than so many items from each of these categories or, if none is named, from any one category."""

    most: Annotated[int, Meta(ge=1)]
    categories: tuple[str, ...] = ()
    level: Annotated[int, Meta(ge=1)] = limits.CATEGORY_LEVELS  # How many levels of the path make "one category".


ListRules = Block | Pin | Boost | Filter | Price | Cap


class Arm(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    share: Positive
    holdout: bool = False
    version: Annotated[str, Meta(pattern=r"^v[1-9]\d*\Z")] | None = None
    repeats: Repeats | None = None
    count: Annotated[int, Meta(ge=1, le=100)] | None = None
    rules: tuple[ListRules, ...] = ()  # On top of the shop's others.


class Experiment(Rule, frozen=True, kw_only=True, tag="experiment"):
    """Splits the shoppers among its arms, in proportion to their shares."""

    arms: Annotated[tuple[Arm, ...], Meta(min_length=2, max_length=8)]

    def __post_init__(self) -> None:
        if len({arm.name for arm in self.arms}) < len(self.arms):
            raise ValueError("two of its arms have one name")


AnyRule = ListRules | Experiment


class RuleFile(Struct, forbid_unknown_fields=True):
    rules: Annotated[list[AnyRule], Meta(max_length=MOST_RULES)] = []


def parse_rule(raw: bytes) -> AnyRule:
    if len(raw) > limits.RECORD_BYTES:
        raise BadRule(f"the rule is larger than {limits.RECORD_BYTES} bytes")
    try:
        return msgspec.json.decode(raw, type=AnyRule)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRule(str(error)[:500]) from None


def read_rules(path: Path) -> list[AnyRule]:
    """All of the file's rules or none: half of them could show what the other half forbids."""
    try:
        text = path.read_text("utf-8-sig")
        decode = msgspec.json.decode if path.suffix.lower() == ".json" else msgspec.toml.decode
        rules = decode(text, type=RuleFile).rules
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadRule(f"can't read the rules in {path}: {error}") from None
    if repeated := [id_ for id_, times in Counter(rule.id for rule in rules).items() if times > 1]:
        raise BadRule(f"{path} has two rules with the id {repeated[0]}")
    check_one_experiment(rules)
    return rules


def check_one_experiment(rules: Iterable[AnyRule]) -> None:
    if len(running := sorted(rule.id for rule in rules if isinstance(rule, Experiment))) > 1:
        raise BadRule(f"one experiment runs at a time, and there are {' and '.join(running)}")
