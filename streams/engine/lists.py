"""Turning requests into the recommendations that are published."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_128_hexdigest

from sidecart.models.patch import Patch
from sidecart.models.shop import Order, Past, Pick, Product, Query, Repeats, Visit
from sidecart.streams.engine.intake import Request
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.merchandising.arranging import Arrangement
from sidecart.streams.merchandising.experiments import arm_of, tag
from sidecart.streams.merchandising.matching import RuleBook
from sidecart.streams.merchandising.rules import AnyRule, Experiment
from sidecart.streams.merchandising.shelf import Shelf

NO_MODEL = "none"
_pack, _item_id = msgspec.msgpack.Encoder().encode, attrgetter("item_id")


class Recipe(NamedTuple):
    """How the lists of one arm are made, or everyone's where there is no experiment."""

    length: int  # 0 for a holdout.
    repeats: Repeats
    rules: RuleBook | None = None
    version: str | None = None
    arm: str | None = None
    tag: str = ""


class ListMaker:
    """A list is a function of the request, the catalogue, the rules and the model version."""

    def __init__(self, count: int, repeats: Repeats) -> None:
        self.catalogue: dict[str, Product | None] = {}  # None for a deleted item.
        self.shelf = Shelf(self.catalogue, NO_MODEL)
        self.fixed: dict[str, Shelf] = {}  # The versions that arms name.
        self.experiment: Experiment | None = None
        self._plain = Recipe(count, repeats)
        self._arms: dict[str, Recipe] = {}

    @property
    def version(self) -> str:
        return self.shelf.version

    def upgrade(self, version: str, patches: Sequence[Patch]) -> None:
        for patch in patches:
            self.shelf.recommender.apply(patch)
        self.shelf.version = version
        self.shelf.changed()

    def fix(self, version: str, patches: Sequence[Patch]) -> None:
        """Hold a version for an arm. An arm whose version is not held uses the main one, and its lists say so."""
        shelf = self.fixed[version] = Shelf(self.catalogue, version)
        for patch in patches:
            shelf.recommender.apply(patch)

    def stock(self, item_id: str, product: Product | None) -> None:
        self.catalogue[item_id] = product
        for shelf in (self.shelf, *self.fixed.values()):
            shelf.recommender.stock(item_id, product)
            shelf.changed()

    def in_stock(self, item_id: str) -> bool:
        """As far as the live catalogue says."""
        return item_id not in self.catalogue or bool((product := self.catalogue[item_id]) and product.in_stock)

    def set_rules(self, rules: Iterable[AnyRule]) -> None:
        rules = sorted(rules, key=lambda rule: rule.id)
        common = [rule for rule in rules if not isinstance(rule, Experiment)]
        plain = self._plain = self._plain._replace(rules=RuleBook(common) if common else None)
        self.experiment = next((rule for rule in rules if isinstance(rule, Experiment)), None)
        self._arms = {}
        if self.experiment:
            for arm in self.experiment.arms:
                count = 0 if arm.holdout else arm.count or plain.length
                book = RuleBook([*common, *arm.rules]) if arm.rules else plain.rules
                label = tag(self.experiment, arm)
                self._arms[arm.name] = Recipe(count, arm.repeats or plain.repeats, book, arm.version, arm.name, label)
        wanted = {recipe.version for recipe in self._arms.values()}
        self.fixed = {version: shelf for version, shelf in self.fixed.items() if version in wanted}

    def warm_up(self) -> None:
        """Load or compile the model's kernels now, so that the first shopper does not wait for it."""
        order = Order(0, "", ("a", "b"), (1.0, 1.0), (0.0, 0.0))
        self.shelf.recommender.recommend([Query(("a",), Visit(1, Past((order,))))])

    def answer(self, requests: Sequence[Request]) -> list[Recommendation | None]:
        """One answer for each request: None where the shopper's list is withdrawn."""
        answers: list[Recommendation | None] = [None] * len(requests)
        batches: dict[str | None, list[int]] = defaultdict(list)
        for number, request in enumerate(requests):
            if request.query is not None:
                # A stranger, who has no id, is in no arm.
                arm = arm_of(self.experiment, request.user_id).name if self.experiment and request.user_id else None
                batches[arm].append(number)
        for arm, numbers in batches.items():
            experiment = self.experiment.id if self.experiment and arm else None
            recipe = self._arms[arm] if arm else self._plain
            shelf, label = self.fixed.get(recipe.version or "", self.shelf), recipe.tag
            queries: list[Any] = [requests[number].query for number in numbers]
            for number, query, items in zip(numbers, queries, _lists(shelf, recipe, queries), strict=True):
                user_id, trigger, ts = requests[number].user_id, requests[number].trigger, query.visit.now
                rec_id = xxh3_128_hexdigest(_pack((user_id, trigger, ts, query.anchors, *map(_item_id, items)))) + label
                answers[number] = Recommendation(
                    user_id, rec_id, trigger, ts, shelf.version, query.anchors, items, experiment, arm
                )
        return answers


def _lists(shelf: Shelf, recipe: Recipe, queries: list[Query]) -> list[list[Pick]]:
    count, repeats, rules = recipe.length, recipe.repeats, recipe.rules
    if not count:
        return [[] for _ in queries]
    if rules is None:
        return shelf.recommender.recommend(queries, count, repeats)
    lists: list[list[Pick]] = [[] for _ in queries]
    by_depth: dict[int, list[tuple[int, Arrangement | None]]] = defaultdict(list)
    for number, query in enumerate(queries):
        terms = rules.terms(map(shelf.product, query.anchors))
        arrangement = Arrangement(shelf, terms, query, count, repeats) if terms else None
        by_depth[arrangement.depth if arrangement else count].append((number, arrangement))
    for depth, batch in by_depth.items():
        ranked = shelf.recommender.recommend([queries[number] for number, _ in batch], depth, repeats)
        for (number, arrangement), picks in zip(batch, ranked, strict=True):
            lists[number] = arrangement.make(picks) if arrangement else picks
    return lists
