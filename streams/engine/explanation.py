"""Why an item is where it is in a finished list, or what kept it out: the model's part, and then the rules'."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecart.models.ranking.explanation import FeatureEffect
from sidecart.models.recommender import MOST_PICKS
from sidecart.models.shop import Pick, Product, Query, Repeats
from sidecart.streams.engine.intake import Request
from sidecart.streams.engine.lists import ListMaker, Recipe
from sidecart.streams.merchandising.eligibility import Eligibility
from sidecart.streams.merchandising.matching import Terms, labels_of, targets_of
from sidecart.streams.merchandising.rules import Block, Boost, Cap, Filter, ListRules, Pin, Price
from sidecart.streams.merchandising.shelf import Shelf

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


def explain(
    lists: ListMaker, request: Request, item_id: str, count: int | None = None, repeats: Repeats | None = None
) -> Explanation:
    """Makes the list that `lists.answer` gives for these arguments, and says what became of the item."""
    (made,), query = lists.answer([request], count, repeats), request.query
    assert made and query, "only a request with no query has no list"  # noqa: PT018
    shelf, recipe = lists.recipe_for(request.user_id, count, repeats)
    if not recipe.length:
        holdout = f"the shopper is in {made.arm}, the holdout arm of the experiment {made.experiment}"
        return Explanation(item_id, kept_out=holdout, rule=made.experiment)

    terms = recipe.rules.terms(map(shelf.product, query.anchors)) if recipe.rules else None
    # Rules may reach far down the model's ranking, so under rules the model is not held to the list's length.
    model = shelf.recommender.explain(query, item_id, MOST_PICKS if terms else recipe.length, recipe.repeats)
    rules = _naming(terms.rules if terms else (), shelf.product(item_id))
    boosts = tuple((rule.id, rule.factor) for rule in rules if isinstance(rule, Boost))
    found = Explanation(item_id, kept_out=model.kept_out, boosts=boosts, source=model.source, features=model.features)

    for rank, pick in enumerate(made.items, 1):
        if pick.item_id == item_id:
            pins = sorted((rule.position, rule.id) for rule in rules if isinstance(rule, Pin))
            rule = pins[0][1] if pick.reason == "pinned" else None
            return replace(found, rank=rank, kept_out=None, rule=rule, reason=pick.reason, because=pick.because)
    if not terms:
        return found
    return _left_out_under_rules(found, shelf, recipe, terms, query, made.items)


def _naming(rules: Sequence[ListRules], product: Product) -> list[Boost | Pin]:
    """The boosts and pins that name this item, its parent or one of its categories."""
    labels = set(labels_of(product))
    return [rule for rule in rules if isinstance(rule, Boost | Pin) and not labels.isdisjoint(targets_of(rule))]


def _left_out_under_rules(
    found: Explanation, shelf: Shelf, recipe: Recipe, terms: Terms, query: Query, listed: Sequence[Pick]
) -> Explanation:
    """Finds the rule at fault by putting the item to each rule alone, with the same test that made the list."""
    product, anchors = shelf.product(found.item_id), list(map(shelf.product, query.anchors))

    def fits(rules: Sequence[ListRules], after: Sequence[Pick]) -> bool:
        alone = Terms(rules)
        eligibility = Eligibility(alone, anchors, alone.audience(query.visit.past.profile))
        for pick in after:
            eligibility.take(shelf.product(pick.item_id))
        return eligibility.take(product)

    def refused(after: Sequence[Pick]) -> Explanation | None:
        for rule in terms.rules:
            if type(rule) in _REFUSALS and not fits([rule], after):
                return replace(found, kept_out=f"the rule {rule.id} {_REFUSALS[type(rule)]}", rule=rule.id)
        return None

    if forbidden := refused(after=()):
        return forbidden
    ranked = shelf.recommender.recommend([query], MOST_PICKS, recipe.repeats)[0]
    scores = {pick.item_id: pick.score * terms.boost(shelf.product(pick.item_id)) for pick in ranked}
    if found.item_id not in scores:
        return found  # The model kept it out.
    ahead = [pick for pick in listed if pick.reason == "pinned" or scores.get(pick.item_id, 0) >= scores[found.item_id]]
    full = replace(found, kept_out=f"other items fill the list, whose length is {recipe.length}")
    if len(ahead) >= recipe.length:
        return full
    if not fits([], ahead):
        return replace(found, kept_out="another variant of the same product is in the list")
    return refused(after=ahead) or full
