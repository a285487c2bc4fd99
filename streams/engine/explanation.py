"""Why an item is where it is in a finished list, or what kept it out: the model's part, and then the rules'."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from sidecart.models.ranking.explanation import FeatureEffect
from sidecart.models.recommender import MOST_PICKS
from sidecart.models.shop import Pick, Product
from sidecart.streams.engine.intake import Request
from sidecart.streams.engine.lists import ListMaker, query_for, reranker_for, rules_for
from sidecart.streams.merchandising.eligibility import Eligibility, product_key
from sidecart.streams.merchandising.matching import NO_RULES, RuleSet
from sidecart.streams.merchandising.policies import NO_OPTIONS, ListOptions
from sidecart.streams.merchandising.rules import Block, Cap, Filter, Price
from sidecart.streams.merchandising.selection import value_of

_REFUSALS = {
    Block: "blocks it",
    Filter: "shows it only to shoppers whose profile agrees with it",
    Price: "bounds prices, and its price is outside the bounds",
    Cap: "caps its category, and items ahead of it fill the cap",
}


class Explanation(Struct, frozen=True):
    """Prints as a few lines of text."""

    item_id: str
    rank: int | None = None  # Its place in the list, from 1. None if it is not in the list.
    kept_out: str | None = None  # Why it is not, in words.
    rule: str | None = None  # The id of the rule or experiment that kept it out, or of the rule that pinned it.
    boosts: tuple[tuple[str, float], ...] = ()  # The id and factor of each rule that multiplies its score.
    source: str | None = None  # The candidate source that offered it, if one did.
    reason: str | None = None  # With the next, as in the list.
    because: str | None = None
    chance: float | None = None  # If the model ranked it, or it is in the list.
    features: tuple[FeatureEffect, ...] = ()  # Those that moved its score most, first, if it was a candidate.

    def __str__(self) -> str:
        place = f"is number {self.rank} in the list" if self.rank else f"is not in the list: {self.kept_out}"
        lines = [f"{self.item_id} {place}."]
        if self.rank and self.rule:
            lines.append(f"The rule {self.rule} pins it.")
        lines += [f"The rule {rule} multiplies its score by {factor:g}." for rule, factor in self.boosts]
        if self.source:
            lines.append(f"Candidate source: {self.source}.")
        if self.reason:
            lines.append(f"Reason shown: {self.reason}" + (f", with {self.because}." if self.because else "."))
        if self.features:
            width = max(len(feature.name) for feature in self.features)
            lines.append("Features, with their effect on its score and their value:")
            for feature in self.features:
                meaning = " ".join(feature.meaning.partition("\n\n")[0].split())
                lines.append(f"  {feature.name:{width}} {feature.effect:+6.2f} {feature.value:9.3g}  {meaning}")
        return "\n".join(lines)


class Explainer:
    """Makes the list that `lists.answer` gives for a request, and then says what became of any item."""

    def __init__(self, lists: ListMaker, request: Request, options: ListOptions = NO_OPTIONS) -> None:
        (made,), query = lists.answer([request], options), request.query
        assert made and query, "only a request with no query has no list"  # noqa: PT018
        self._policy = lists.policies.policy(request.placement, request.user_id, query.visit.now).with_options(options)
        self.recommendation, self._query = made, query_for(request, self._policy)
        self._model = lists.model_for(self._policy)
        self._rules = rules_for(self._model, self._policy, self._query.anchors)
        self._reranker = reranker_for(self._model, self._policy, self._query)

    def explain(self, item_id: str) -> Explanation:
        policy, product = self._policy, self._model.product(item_id)
        if not policy.count and policy.arm:
            holdout = f"the shopper is in {policy.arm}, the holdout arm of the experiment {policy.experiment}"
            return Explanation(item_id, kept_out=holdout, rule=policy.experiment)
        if not policy.count:
            return Explanation(item_id, kept_out="the placement has not started, or has ended", rule=policy.placement)
        model = self._model.recommender.explain(self._query, item_id, self._depth, policy.repeats, policy.intent)
        found = Explanation(
            item_id, kept_out=model.kept_out, boosts=self._boosts(product), source=model.source, features=model.features
        )
        for rank, pick in enumerate(self.recommendation.items, 1):
            if pick.item_id == item_id:
                pins = (pin.rule.id for pin in self._rules.pins if pick.reason == "pinned" and pin.selects(product))
                found = replace(found, rank=rank, kept_out=None, rule=next(pins, None))
                return replace(found, reason=pick.reason, because=pick.because, chance=pick.chance)
        return self._left_out(found, product)

    @property
    def _depth(self) -> int:
        """Rules may reach far down the model's ranking, so under rules the model is not held to the list's length."""
        return MOST_PICKS if self._reranker else self._policy.count

    @cached_property
    def _ranked(self) -> dict[str, Pick]:
        """The model's picks, in the order in which the list was filled from them."""
        picks = self._model.recommender.recommend([self._query], self._depth, self._policy.repeats, self._policy.intent)
        return {pick.item_id: pick for pick in (self._reranker.boosted(picks[0]) if self._reranker else picks[0])}

    def _boosts(self, product: Product) -> tuple[tuple[str, float], ...]:
        boosts = [*self._rules.boosts.selectors, *self._rules.value_boosts]
        values = ((boost.rule, value_of(boost.rule, product)) for boost in boosts if boost.selects(product))
        return tuple((rule.id, (rule.factor or 1) * value) for rule, value in values if value is not None)

    def _left_out(self, found: Explanation, product: Product) -> Explanation:
        policy = self._policy
        if product_key(product) in map(product_key, map(self._model.product, policy.exclude)):
            return replace(found, kept_out="the request excludes it, or another variant of it")
        if forbidden := self._refused(found, product, after=()):
            return forbidden
        if (pick := self._ranked.get(found.item_id)) is None:
            return found  # The model kept it out.
        found = replace(found, chance=pick.chance)
        if pick.chance < policy.min_chance:
            return replace(found, kept_out=f"its chance, {pick.chance:.2g}, is below min_chance, {policy.min_chance:g}")
        order = list(self._ranked)
        before = set(order[: order.index(found.item_id)])
        ahead = [other for other in self.recommendation.items if other.reason == "pinned" or other.item_id in before]
        full = replace(found, kept_out=f"other items fill the list, whose length is {policy.count}")
        if len(ahead) >= policy.count:
            return full
        if not self._fits(product, NO_RULES, ahead):
            return replace(found, kept_out="another variant of the same product is in the list")
        return self._refused(found, product, after=ahead) or full

    def _refused(self, found: Explanation, product: Product, after: Sequence[Pick]) -> Explanation | None:
        """Finds the rule at fault by putting the item to each rule alone, with the same test that made the list."""
        if self._fits(product, self._rules, after):
            return None
        for rule in self._rules.rules:
            if type(rule) in _REFUSALS and not self._fits(product, RuleSet([rule]), after):
                return replace(found, kept_out=f"the rule {rule.id} {_REFUSALS[type(rule)]}", rule=rule.id)
        return None

    def _fits(self, product: Product, rules: RuleSet, after: Sequence[Pick]) -> bool:
        anchors = list(map(self._model.product, self._query.anchors))
        eligibility = Eligibility(rules, anchors, rules.audience(self._query.visit.past.profile))
        for pick in after:
            eligibility.take(self._model.product(pick.item_id))
        return eligibility.take(product)
