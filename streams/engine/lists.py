"""Turning requests into the recommendations that are published."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter

from sidecart.models.patch import Patch
from sidecart.models.shop import Intent, Order, Past, Pick, Product, Query, Repeats, Scalar, Visit
from sidecart.streams.engine.intake import EVENT_TYPES, Request
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.events.stock import StockUpdate, updated
from sidecart.streams.merchandising.eligibility import Eligibility
from sidecart.streams.merchandising.matching import NO_RULES, RuleSet
from sidecart.streams.merchandising.policies import NO_OPTIONS, ListOptions, ListPolicy, Policies
from sidecart.streams.merchandising.rec_id import make_rec_id, rec_id_suffix
from sidecart.streams.merchandising.reranking import Reranker
from sidecart.streams.merchandising.rules import AnyRule, Experiment
from sidecart.streams.merchandising.serving_model import ServingModel

NO_MODEL = "none"
BATCH = 256  # Lists that `answer_each` makes at once.
_item_id = attrgetter("item_id")


class ListMaker:
    """A list is a function of the request, the catalogue, the rules and the model version."""

    def __init__(self, count: int, repeats: Repeats, intent: Intent = "complements") -> None:
        self.catalogue: dict[str, Product | None] = {}  # None for a deleted item.
        self._updates: dict[str, Product] = {}  # For items with no entry in the catalogue, which a model may know.
        self.model = ServingModel(self.catalogue, self._updates, NO_MODEL)
        self.fixed: dict[str, ServingModel] = {}  # The versions that arms name.
        self.policies = Policies(ListPolicy(count, repeats, intent))

    @property
    def version(self) -> str:
        return self.model.version

    @property
    def experiment(self) -> Experiment | None:
        return self.policies.experiment

    @property
    def has_rules(self) -> bool:
        return bool(self.policies.rules)

    def upgrade(self, version: str, patches: Sequence[Patch]) -> None:
        self.model.upgrade(version, patches)

    def fix(self, version: str, patches: Sequence[Patch]) -> None:
        """Hold a version for an arm. An arm whose version is not held uses the main one, and its lists say so."""
        model = self.fixed[version] = ServingModel(self.catalogue, self._updates, version)
        model.upgrade(version, patches)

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
        for model in (self.model, *self.fixed.values()):
            model.stock(item_id, product)

    def in_stock(self, item_id: str) -> bool:
        """As far as the live catalogue says."""
        if item_id in self.catalogue:
            return bool((product := self.catalogue[item_id]) and product.in_stock)
        return item_id not in self._updates or self._updates[item_id].in_stock

    def still_allowed(
        self,
        policy: ListPolicy,
        anchors: Sequence[str],
        item_ids: Sequence[str],
        profile: Callable[[], Mapping[str, Scalar]],
    ) -> list[str]:
        """The items of an earlier list that today's stock and rules allow. `profile` is called only if it matters."""
        model, in_stock = self.model_for(policy), list(filter(self.in_stock, item_ids))
        if policy.placement and not policy.count:
            return []
        if (rules := rules_for(model, policy, anchors)) is NO_RULES:
            return in_stock
        products = list(map(model.product, in_stock))
        audience = rules.audience(profile() if any(map(rules.restricts, products)) else {})
        eligibility = Eligibility(rules, list(map(model.product, anchors)), audience)
        return [product.item_id for product in filter(eligibility.take, products)]

    def set_rules(self, rules: Iterable[AnyRule]) -> None:
        self.policies = Policies(self.policies.defaults, rules)
        wanted = {arm.version for arm in self.experiment.arms} if self.experiment else set()
        self.fixed = {version: model for version, model in self.fixed.items() if version in wanted}

    def warm_up(self) -> None:
        """Load or compile the model's kernels now, so that the first shopper does not wait for it."""
        order = Order(0, "", ("a", "b"), (1.0, 1.0), (0.0, 0.0))
        self.model.recommender.recommend([Query(("a",), Visit(1, Past((order,))))])

    def answer(
        self, requests: Sequence[Request], options: ListOptions = NO_OPTIONS, now: int | None = None
    ) -> list[Recommendation | None]:
        """One answer for each request: None where the shopper's list is withdrawn.

        Rules that have dates are judged at each query's own time, so that a replay gives the same lists. For a list
        that is made later than its event, give the present as `now`.
        """
        answers: list[Recommendation | None] = [None] * len(requests)
        batches: dict[ListPolicy, list[int]] = defaultdict(list)
        policy_at = self.policies.policy
        for number, request in enumerate(requests):
            if request.query is not None:
                ts = request.query.visit.now if now is None else now
                batches[policy_at(request.placement, request.user_id, ts)].append(number)
        for policy, numbers in batches.items():
            policy = policy.with_options(options)
            model, suffix = self.model_for(policy), rec_id_suffix(policy.placement, policy.experiment, policy.arm)
            labels = policy.experiment, policy.arm, policy.placement, policy.intent
            queries = [query_for(requests[number], policy) for number in numbers]
            for number, query, items in zip(numbers, queries, _lists(model, policy, queries), strict=True):
                user_id, trigger = requests[number].user_id, requests[number].trigger
                rec_id = make_rec_id(user_id, trigger, query, items, suffix)
                answers[number] = Recommendation(
                    user_id, rec_id, trigger, query.visit.now, model.version, query.anchors, items, *labels
                )
        return answers

    def answer_each(
        self, requests: Iterable[Request], options: ListOptions = NO_OPTIONS, now: int | None = None
    ) -> Iterator[Recommendation | None]:
        """As `answer`, for more requests than should be in memory at once."""
        waiting = iter(requests)
        while batch := list(islice(waiting, BATCH)):
            yield from self.answer(batch, options, now)

    def answered_events(self, placement: str | None) -> Collection[str]:
        """The types of event that this placement's list answers: its `on`, or all of them."""
        return (placement and self.policies.placement(placement).on) or EVENT_TYPES

    def model_for(self, policy: ListPolicy) -> ServingModel:
        return self.fixed.get(policy.version or "", self.model)


def query_for(request: Request, policy: ListPolicy) -> Query:
    """The request's query, except that `for_you` takes only the cart from an event.

    No list holds an anchor, and what was last viewed or bought may well be in the next order.
    """
    assert request.query, "a withdrawal has no list"
    if policy.intent == "for_you" and request.from_event:
        return Query(request.query.visit.cart, request.query.visit)
    return request.query


def rules_for(model: ServingModel, policy: ListPolicy, anchors: Iterable[str]) -> RuleSet:
    return policy.rules.for_anchors(map(model.product, anchors)) if policy.rules else NO_RULES


def reranker_for(model: ServingModel, policy: ListPolicy, query: Query) -> Reranker | None:
    """None where the model's own list will do."""
    rules = rules_for(model, policy, query.anchors)
    return None if rules is NO_RULES and not policy.exclude else Reranker(model, rules, query, policy)


def _lists(model: ServingModel, policy: ListPolicy, queries: list[Query]) -> list[list[Pick]]:
    def likely(picks: list[Pick]) -> list[Pick]:
        return [pick for pick in picks if pick.chance >= policy.min_chance]

    if not policy.count:
        return [[] for _ in queries]
    if policy.rules is None and not policy.exclude:
        lists = model.recommender.recommend(queries, policy.count, policy.repeats, policy.intent)
        return list(map(likely, lists)) if policy.min_chance else lists
    passed = _own_lists_that_pass(model, policy, queries)
    lists = [passed.get(number, []) for number in range(len(queries))]
    by_depth: dict[int, list[tuple[int, Reranker | None]]] = defaultdict(list)
    for number, query in enumerate(queries):
        if number not in passed:
            reranker = reranker_for(model, policy, query)
            by_depth[reranker.depth if reranker else policy.count].append((number, reranker))
    for depth, batch in by_depth.items():
        asked = [queries[number] for number, _ in batch]
        ranked = model.recommender.recommend(asked, depth, policy.repeats, policy.intent)
        for (number, reranker), picks in zip(batch, ranked, strict=True):
            lists[number] = reranker.make(picks) if reranker else likely(picks)
    return lists


def _own_lists_that_pass(model: ServingModel, policy: ListPolicy, queries: list[Query]) -> dict[int, list[Pick]]:
    """By the query's number, the model's own lists that are full and that the rules leave as they are."""
    if policy.exclude or policy.min_chance:
        return {}
    rule_sets = ((number, rules_for(model, policy, query.anchors)) for number, query in enumerate(queries))
    screened = {number: rules for number, rules in rule_sets if rules.can_screen and rules is not NO_RULES}
    if not screened:
        return {}
    lists = model.recommender.recommend([queries[n] for n in screened], policy.count, policy.repeats, policy.intent)
    return {
        number: picks
        for (number, rules), picks in zip(screened.items(), lists, strict=True)
        if len(picks) == policy.count and model.screen(rules).passes(map(_item_id, picks))
    }
