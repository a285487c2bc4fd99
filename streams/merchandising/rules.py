"""Rules as a shop writes them, in a TOML or JSON file or as records on the rules topic."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from math import inf
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from sidecart.models.shop import Intent, Repeats
from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.schema import BadEvent, Id, Time, milliseconds

MOST_RULES = 10_000
MOST_COUNT = 100  # Items in a list.
MOST_STREAMED = 16  # Placements with a topic. Each costs the workers one more list for each of its events.
NAMES_IN_REC_ID = 100  # Characters of a placement's, an experiment's and an arm's name together.
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}\Z")]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Count = Annotated[int, Meta(ge=1, le=MOST_COUNT)]
Chance = Annotated[float, Meta(ge=0, le=1)]
EventType = Literal["view", "cart", "uncart", "purchase"]
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class BadRule(SidecartError):
    pass


class Rule(Struct, frozen=True, kw_only=True, tag_field="type", forbid_unknown_fields=True, omit_defaults=True):
    """`starts` and `ends` are times or dates. A date is a whole day in UTC, which the rule includes."""

    id: Name
    starts: Time | None = None
    ends: Time | None = None

    def __post_init__(self) -> None:
        try:
            start, end = self.window
        except BadEvent as error:
            raise ValueError(str(error)) from None
        if start >= end:
            raise ValueError("it `ends` before it `starts`")

    @property
    def window(self) -> tuple[float, float]:
        """The first millisecond in which the rule holds, and the first in which it no longer does."""
        start = -inf if self.starts is None else moment_of(self.starts, "starts")
        return start, inf if self.ends is None else moment_of(self.ends, "ends", end_of_day=True)

    def holds_at(self, ts: float) -> bool:
        start, end = self.window
        return start <= ts < end


def moment_of(value: int | float | str, field: str, end_of_day: bool = False, zone: tzinfo = UTC) -> int:
    """A time as events give it, or a date, which stands for the start or the end of that day."""
    if not (isinstance(value, str) and _DATE.fullmatch(value)):
        return milliseconds(value, field)
    try:
        midnight = datetime.fromisoformat(value).replace(tzinfo=zone) + timedelta(days=end_of_day)
    except (ValueError, OverflowError):
        raise BadEvent(f"`{field}` {value!r} is not a date") from None
    return round(midnight.timestamp() * 1000)


class ListRule(Rule, frozen=True, kw_only=True):
    """With neither field it holds for every list; otherwise where any anchor is one of these or in one of these."""

    anchors: tuple[Id, ...] = ()
    anchor_categories: tuple[str, ...] = ()


class Range(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        if (self.at_least is None and self.at_most is None) or not self.bounds[0] <= self.bounds[1]:
            raise ValueError("it needs `at_least`, `at_most` or both, with the first no greater")

    @property
    def bounds(self) -> tuple[float, float]:
        return -inf if self.at_least is None else self.at_least, inf if self.at_most is None else self.at_most


AttributeValue = str | bool | int | float


class ItemRule(ListRule, frozen=True, kw_only=True):
    """Selects the items that are among `items` or in one of `categories`, and meet every other condition given.

    A category is a name at any level, or the top levels joined by " > ".
    """

    items: tuple[Id, ...] = ()
    categories: tuple[str, ...] = ()
    brands: tuple[str | int, ...] = ()
    attributes: dict[str, AttributeValue | tuple[AttributeValue, ...] | Range] = {}
    price: Range | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.needs_selection and not self.has_selection:
            raise ValueError("it needs `items` or `categories`, or else `brands`, `attributes` or `price`")

    @property
    def has_selection(self) -> bool:
        """Without one, it selects every item."""
        return bool(self.items or self.categories or self.brands or self.attributes or self.price)

    @property
    def needs_selection(self) -> bool:
        return True


class Block(ItemRule, frozen=True, kw_only=True, tag="block"):
    """Never show these."""


class Pin(ItemRule, frozen=True, kw_only=True, tag="pin"):
    """Show these items, and the best item of each of these categories, from this position on.

    With neither, show the best item that meets the other conditions.
    """

    position: Count = 1


class Boost(ItemRule, frozen=True, kw_only=True, tag="boost"):
    """Multiply their scores by `factor`. With `by`, rank by chance times these numbers: "price", or attributes."""

    factor: Positive | None = None
    by: str | tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.factor is None and not self.by:
            raise ValueError("it needs `factor`, `by` or both")
        super().__post_init__()

    @property
    def needs_selection(self) -> bool:
        return not self.by

    @property
    def numbers(self) -> tuple[str, ...]:
        return (self.by,) if isinstance(self.by, str) else self.by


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
        super().__post_init__()
        if (self.at_least is None and self.at_most is None) or (self.at_least or 0) > (self.at_most or 1e6):
            raise ValueError("it needs `at_least`, `at_most` or both, with the first no greater")


class Cap(ItemRule, frozen=True, kw_only=True, tag="cap"):
    """No more than `most` of the selected items, counted apart for each of its `categories` and `brands`.

    With `per`, they are counted apart for every category or every brand. With no selection, that is "category".
    """

    most: Annotated[int, Meta(ge=1)]
    per: Literal["category", "brand"] | None = None
    level: Annotated[int, Meta(ge=1)] = limits.CATEGORY_LEVELS  # How many levels of the path make "one category".

    @property
    def needs_selection(self) -> bool:
        return False


ListRules = Block | Pin | Boost | Filter | Price | Cap


class Placement(Rule, frozen=True, kw_only=True, tag="placement"):
    """A named place on a shop's site, and how its lists are made. What it leaves unset comes from the settings."""

    intent: Intent | None = None
    count: Count | None = None
    repeats: Repeats | None = None
    min_chance: Chance | None = None
    rules: tuple[ListRules, ...] = ()  # On top of the shop's others.
    on: tuple[EventType, ...] = ()  # After each of these events, workers publish a list to the placement's topic.


class Arm(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    share: Positive
    holdout: bool = False
    version: Annotated[str, Meta(pattern=r"^v[1-9]\d*\Z")] | None = None
    intent: Intent | None = None
    count: Count | None = None
    repeats: Repeats | None = None
    min_chance: Chance | None = None
    rules: tuple[ListRules, ...] = ()  # On top of the shop's others.


class Experiment(Rule, frozen=True, kw_only=True, tag="experiment"):
    """Splits the shoppers among its arms, in proportion to their shares."""

    arms: Annotated[tuple[Arm, ...], Meta(min_length=2, max_length=8)]
    placements: tuple[Name, ...] = ()  # It is on these alone. Empty: on every list.

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({arm.name for arm in self.arms}) < len(self.arms):
            raise ValueError("two of its arms have one name")

    def covers(self, placement: str | None) -> bool:
        return not self.placements or placement in self.placements


AnyRule = ListRules | Placement | Experiment


def nested_rules(rule: AnyRule) -> list[ListRules]:
    """The rules that a placement or an experiment's arms have of their own."""
    if isinstance(rule, Experiment):
        return [nested for arm in rule.arms for nested in arm.rules]
    return list(rule.rules) if isinstance(rule, Placement) else []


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
        if path.suffix.lower() == ".json":
            rules = msgspec.json.decode(text, type=RuleFile).rules
        else:  # TOML's own dates and times become text, as they are in JSON.
            rules = msgspec.convert(msgspec.to_builtins(tomllib.loads(text)), RuleFile).rules
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadRule(f"can't read the rules in {path}: {error}") from None
    if repeated := [id_ for id_, times in Counter(rule.id for rule in rules).items() if times > 1]:
        raise BadRule(f"{path} has two rules with the id {repeated[0]}")
    check_together(rules)
    return rules


def check_together(rules: Iterable[AnyRule]) -> None:
    """What no single rule can be checked for."""
    rules = sorted(rules, key=lambda rule: rule.id)
    experiments = [rule for rule in rules if isinstance(rule, Experiment)]
    placements = [rule for rule in rules if isinstance(rule, Placement)]
    if len(experiments) > 1:
        raise BadRule(f"one experiment runs at a time, and there are {' and '.join(rule.id for rule in experiments)}")
    if (streamed := sum(bool(placement.on) for placement in placements)) > MOST_STREAMED:
        raise BadRule(f"{MOST_STREAMED} placements may be streamed, and {streamed} have `on`")
    for experiment in experiments:
        arm = max((arm.name for arm in experiment.arms), key=len)
        for placement in placements:
            if experiment.covers(placement.id) and len(placement.id + experiment.id + arm) > NAMES_IN_REC_ID:
                raise BadRule(
                    f"the names {placement.id}, {experiment.id} and {arm} go into one rec_id, "
                    f"so together they may have {NAMES_IN_REC_ID} characters"
                )
