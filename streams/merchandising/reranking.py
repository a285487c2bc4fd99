"""Making one list under rules: forbidden items out, boosts applied, caps kept, pins placed, and the list full."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from math import prod
from operator import attrgetter
from statistics import median

from sidecart.models.recommender import MOST_PICKS
from sidecart.models.shop import Pick, Product, Query
from sidecart.streams.merchandising.eligibility import Eligibility
from sidecart.streams.merchandising.matching import RuleSet
from sidecart.streams.merchandising.policies import ListPolicy
from sidecart.streams.merchandising.rec_id import FILLER
from sidecart.streams.merchandising.rules import Boost, Pin
from sidecart.streams.merchandising.selection import Label, Selector, category_label, labels_of, value_of
from sidecart.streams.merchandising.serving_model import ServingModel

FIRST_LOOK = 3  # Times the list's length; the model is asked for all that it has only if those are not enough.
FEWEST_VALUED = 30  # Candidates that a boost with `by` chooses among.
FILLERS_TRIED = 5000
ADMIT_AT_ONCE = 32

PinnedGroup = tuple[Selector[Pin], Label | None]  # A pin, and one of its categories if it has any.
_score = attrgetter("score")


class Reranker:
    """Used for one list: ask the model for `depth` picks, and give them to `make`."""

    def __init__(self, model: ServingModel, rules: RuleSet, query: Query, policy: ListPolicy) -> None:
        self._model, self._rules, self._query, self._policy = model, rules, query, policy
        self._audience = rules.audience(query.visit.past.profile)
        anchors = list(map(model.product, query.anchors)) if rules.price_ratios else []
        self._eligibility = Eligibility(rules, anchors, self._audience, map(model.product, policy.exclude))
        self.depth = min(FIRST_LOOK * policy.count, MOST_PICKS)
        if rules.value_boosts:
            self.depth = max(self.depth, FEWEST_VALUED)
        self._valued = self.depth
        # A boost or a pinned category may lift any of the model's candidates to the top.
        if rules.boosts or any(map(_groups_of, rules.pins)):
            self.depth = MOST_PICKS

    def make(self, picks: list[Pick]) -> list[Pick]:
        count, min_chance = self._policy.count, self._policy.min_chance
        # Once the model's picks have fallen below the least chance, nothing further down will reach it.
        worth_more = not min_chance or (picks and picks[-1].chance >= min_chance)
        ranked = self.boosted(picks)
        pinned = list(islice(self._pinned(ranked), count))
        candidates = chain(ranked, self._deeper(), self._fillers()) if worth_more else ranked
        likely = (pick for pick in candidates if pick.chance >= min_chance)
        picks = list(islice(filter(self._take, likely), count - len(pinned)))
        picks.sort(key=_score, reverse=True)
        place = 0
        for position, pick in pinned:
            place = max(place + 1, position)
            picks.insert(place - 1, pick)
        return picks

    def boosted(self, picks: list[Pick]) -> list[Pick]:
        """The model's picks in the order that the boosts give them. It changes their scores."""
        if self._rules.boosts:
            factors = self._model.screen(self._rules).cached("boost", self._rules.boost)
            for pick in picks:
                if (factor := factors[pick.item_id]) != 1:
                    pick.score = float(f"{pick.score * factor:.4g}")
            picks.sort(key=_score, reverse=True)
        return self._by_expected_value(picks) if self._rules.value_boosts else picks

    def _by_expected_value(self, picks: list[Pick]) -> list[Pick]:
        """Sorts the best picks by their chance times the boosts' numbers.

        Only the best, or every list would end up as the shop's dearest best sellers. Scores stay with their places,
        since from a score that had been multiplied by a margin, a browser could work the margin out.
        """
        products = (self._model.product(pick.item_id) for pick in picks)
        allowed = islice((n for n, product in enumerate(products) if self._eligibility.allows(product)), self._valued)
        best = {place: self._model.product(picks[place].item_id) for place in allowed}
        columns = [_values(boost, list(best.values())) for boost in self._rules.value_boosts]
        values = dict(zip(best, map(prod, zip(*columns, strict=True)), strict=True))

        def expected(place: int) -> tuple[float, float]:
            pick = picks[place]
            return pick.chance * self._rules.boost(best[place]) * values[place], pick.score * values[place]

        moved = [
            (picks[place], picks[to].score, to)
            for place, to in zip(sorted(best, key=expected, reverse=True), best, strict=True)
        ]
        for pick, score, to in moved:
            picks[to], pick.score = pick, score
        return picks

    def _deeper(self) -> Iterator[Pick]:
        if self.depth < MOST_PICKS:
            policy = self._policy
            yield from self._model.recommender.recommend([self._query], MOST_PICKS, policy.repeats, policy.intent)[0]

    def _fillers(self, group: PinnedGroup | None = None) -> Iterator[Pick]:
        """Best sellers. They can go with anything, but they stand in for nothing, so `similar` has none."""
        if self._policy.intent == "similar" and group is None:
            return
        rules, audience = self._rules, self._audience

        def wanted(product: Product) -> bool:
            return (group is None or _is_in(group, product)) and rules.permits(product, audience)

        products = islice(self._model.best_sellers((rules, audience, group), wanted), FILLERS_TRIED)
        affordable = (product.item_id for product in products if self._eligibility.affordable(product))
        while some := list(islice(affordable, ADMIT_AT_ONCE)):
            yield from self._admitted(some, FILLER)

    def _admitted(self, item_ids: list[str], reason: str) -> list[Pick]:
        """Those of these items that the model lets into this list, though it did not pick them."""
        recommender, policy = self._model.recommender, self._policy
        admitted = recommender.admit(self._query, item_ids, policy.repeats, policy.intent, pinned=reason == "pinned")
        chances = recommender.chances(self._query, admitted, policy.intent) if admitted else []
        return [Pick(item_id, 0.0, reason, None, chance) for item_id, chance in zip(admitted, chances, strict=True)]

    def _pinned(self, ranked: list[Pick]) -> Iterator[tuple[int, Pick]]:
        """A pin may be of the anchor's own family, but gives way to stock, the cart and the rules that forbid."""
        top_score, product = ranked[0].score if ranked else 1.0, self._model.product
        for pin in self._rules.pins:
            named = [item_id for item_id in map(str, pin.rule.items) if pin.selects(product(item_id))]
            choices: list[Iterable[Pick]] = [[pick] for pick in self._admitted(named, "pinned")]
            for group in _groups_of(pin):
                is_in = self._model.screen(self._rules).cached(group, partial(_is_in, group))
                own = [pick for pick in ranked if is_in[pick.item_id]]
                choices.append(chain(own, self._fillers(group)))
            for choice in choices:
                if pick := next(filter(self._take, choice), None):
                    yield pin.rule.position, Pick(pick.item_id, top_score, "pinned", pick.because, pick.chance)

    def _take(self, pick: Pick) -> bool:
        return self._eligibility.take(self._model.product(pick.item_id))


def _groups_of(pin: Selector[Pin]) -> list[PinnedGroup]:
    """The groups of items from each of which the pin takes the best."""
    return [(pin, category_label(name)) for name in pin.rule.categories] if pin.named else [(pin, None)]


def _is_in(group: PinnedGroup, product: Product) -> bool:
    pin, category = group
    return (category is None or category in labels_of(product)) and pin.selects(product)


def _values(boost: Selector[Boost], products: list[Product]) -> list[float]:
    """What one boost multiplies each item by. An item that lacks the number counts as the median of the others."""
    selected = {n: value_of(boost.rule, product) for n, product in enumerate(products) if boost.selects(product)}
    usual = median([value for value in selected.values() if value is not None] or [1.0])
    values = [1.0] * len(products)
    for n, value in selected.items():
        values[n] = (boost.rule.factor or 1) * (usual if value is None else value)
    return values
