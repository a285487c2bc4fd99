"""Turning requests into the recommendations that are published."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_128_hexdigest

from sidecart.models.patch import Patch
from sidecart.models.shop import Order, Past, Pick, Product, Query, Repeats, Scalar, Visit
from sidecart.streams.engine.intake import Request
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.events.stock import StockUpdate, updated
from sidecart.streams.merchandising.arranging import Arrangement
from sidecart.streams.merchandising.eligibility import Eligibility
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
        self._updates: dict[str, Product] = {}  # For items with no entry in the catalogue, which a model may know.
        self.shelf = Shelf(self.catalogue, self._updates, NO_MODEL)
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
        shelf = self.fixed[version] = Shelf(self.catalogue, self._updates, version)
        for patch in patches:
            shelf.recommender.apply(patch)

    def stock(self, item_id: str, product: Product | None) -> None:
        """Take in an entry, a stock update, or None for a deletion. Only a whole entry undoes a deletion."""
        if not isinstance(product, StockUpdate):
            self._updates.pop(item_id, None)
            self.catalogue[item_id] = product
        elif item_id not in self.catalogue:
            product = self._updates[item_id] = updated(self._updates.get(item_id), product)
        else:
            entry = self.catalogue[item_id]
            product = self.catalogue[item_id] = entry and updated(entry, product)
        for shelf in (self.shelf, *self.fixed.values()):
            shelf.stock(item_id, product)

    def in_stock(self, item_id: str) -> bool:
        """As far as the live catalogue says."""
        if item_id in self.catalogue:
            return bool((product := self.catalogue[item_id]) and product.in_stock)
        return item_id not in self._updates or self._updates[item_id].in_stock

    @property
    def has_rules(self) -> bool:
        return bool(self._plain.rules or self.experiment)

    def still_allowed(
        self, user_id: str, anchors: Sequence[str], item_ids: Sequence[str], profile: Callable[[], Mapping[str, Scalar]]
    ) -> list[str]:
        """The items of an earlier list that today's stock and rules allow. `profile` is called only if it matters."""
        recipe = self._recipe(self._arm(user_id))
        shelf, in_stock = self._shelf(recipe), list(filter(self.in_stock, item_ids))
        if recipe.rules is None:
            return in_stock
        anchor_products = list(map(shelf.product, anchors))
        if (terms := recipe.rules.terms(anchor_products)) is None:
            return in_stock
        products = list(map(shelf.product, in_stock))
        audience = terms.audience(profile() if any(map(terms.restricts, products)) else {})
        return [product.item_id for product in filter(Eligibility(terms, anchor_products, audience).take, products)]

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

    def answer(
        self, requests: Sequence[Request], count: int | None = None, repeats: Repeats | None = None
    ) -> list[Recommendation | None]:
        """One answer for each request: None where the shopper's list is withdrawn.

        `count` and `repeats` replace those of the settings and of an experiment's arms. A holdout's lists stay empty.
        """
        answers: list[Recommendation | None] = [None] * len(requests)
        batches: dict[str | None, list[int]] = defaultdict(list)
        for number, request in enumerate(requests):
            if request.query is not None:
                batches[self._arm(request.user_id)].append(number)
        for arm, numbers in batches.items():
            experiment = self.experiment.id if self.experiment and arm else None
            recipe = self._recipe(arm, count, repeats)
            shelf, label = self._shelf(recipe), recipe.tag
            queries: list[Any] = [requests[number].query for number in numbers]
            for number, query, items in zip(numbers, queries, _lists(shelf, recipe, queries), strict=True):
                user_id, trigger, ts = requests[number].user_id, requests[number].trigger, query.visit.now
                rec_id = xxh3_128_hexdigest(_pack((user_id, trigger, ts, query.anchors, *map(_item_id, items)))) + label
                answers[number] = Recommendation(
                    user_id, rec_id, trigger, ts, shelf.version, query.anchors, items, experiment, arm
                )
        return answers

    def recipe_for(self, user_id: str, count: int | None, repeats: Repeats | None) -> tuple[Shelf, Recipe]:
        """The model version and the recipe with which `answer` makes this shopper's list."""
        recipe = self._recipe(self._arm(user_id), count, repeats)
        return self._shelf(recipe), recipe

    def _arm(self, user_id: str) -> str | None:
        """A stranger, who has no id, is in no arm."""
        return arm_of(self.experiment, user_id).name if self.experiment and user_id else None

    def _recipe(self, arm: str | None, count: int | None = None, repeats: Repeats | None = None) -> Recipe:
        recipe = self._arms[arm] if arm else self._plain
        if count or repeats:
            return recipe._replace(length=recipe.length and (count or recipe.length), repeats=repeats or recipe.repeats)
        return recipe

    def _shelf(self, recipe: Recipe) -> Shelf:
        return self.fixed.get(recipe.version or "", self.shelf)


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
