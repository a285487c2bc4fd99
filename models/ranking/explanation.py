"""Why an item is where it is in a list, or what kept it out."""

import inspect

import numpy as np
from msgspec import Struct

from sidecart.models.arithmetic import fast_exp2
from sidecart.models.ranking.declare import FEATURES, SOURCES
from sidecart.models.ranking.exclusions import EXCLUSIONS, NOT_ON_SALE
from sidecart.models.ranking.ranker import Ranker
from sidecart.models.shop import Intent, Query
from sidecart.models.tables.layout import ATTRIBUTES, ON_SALE
from sidecart.models.tables.model import Model
from sidecart.models.tables.statistics import product_of

MOST_EFFECTS = 8


class FeatureEffect(Struct, frozen=True):
    name: str
    value: float
    effect: float  # How far the score would fall if the feature had its mean value among the list's candidates.
    meaning: str


class ModelExplanation(Struct, frozen=True):
    """The model's part of the answer. The shop's rules come afterwards."""

    item_id: str
    rank: int | None = None  # From 1; None if it is not in the list.
    kept_out: str | None = None
    source: str | None = None  # The candidate source that offered it, if one did.
    score: float | None = None  # A natural logarithm, which compares within this list.
    features: tuple[FeatureEffect, ...] = ()  # Those that mattered most, first.


def explain(
    model: Model, ranker: Ranker, query: Query, item_id: str, count: int, only_new: bool, intent: Intent
) -> ModelExplanation:
    """A product and its variants have one explanation, unless the variant asked about is out of stock."""
    if not (item := model.names.rows.get(item_id)):
        return ModelExplanation(item_id, kept_out="the model does not know this item")
    row, node = product_of(model.nodes.rows.view(np.recarray), item), model.nodes.rows[item]
    excluded = ranker.assess(query, [item], only_new, intent)["exclusion"][0]
    excluded = NOT_ON_SALE if row != item and node["status"] != ON_SALE else excluded
    listed = ranker.rank([query], count, only_new, intent).picks["product"].tolist()
    scored = ranker.last_scored()
    if excluded or row not in scored.rows:
        unoffered = f"no source offered it among the list's {len(scored.rows)} candidates"
        return ModelExplanation(item_id, kept_out=EXCLUSIONS[excluded] or unoffered)
    number = scored.rows.tolist().index(row)
    if row != item and (variant := scored.variants[number]) != item:
        return ModelExplanation(
            item_id, kept_out=f"a list has one variant of a product, here {model.names.names[variant]}"
        )
    values, score = scored.features[number], float(scored.scores[number])
    effects = score - ranker.score(np.where(np.eye(len(FEATURES), dtype=bool), scored.features.mean(axis=0), values))
    strongest = [at for at in np.argsort(-np.abs(effects))[:MOST_EFFECTS] if abs(effects[at]) >= 1e-3]
    better = int(np.count_nonzero(scored.scores > score))
    beaten = f"{better} candidates scored higher" if better >= count else "it gave way to items of other types"
    return ModelExplanation(
        item_id,
        rank=listed.index(row) + 1 if row in listed else None,
        kept_out=None if row in listed else f"the list has {count} places, and {beaten}",
        source=SOURCES[scored.sources[number]].name,
        score=score,
        features=tuple(_effect(model, at, float(values[at]), float(effects[at])) for at in strongest),
    )


def _effect(model: Model, at: int, seen: float, effect: float) -> FeatureEffect:
    feature = FEATURES[at]
    attributes = dict(zip(ATTRIBUTES, model.settings.item_attributes, strict=False))
    if feature.name in attributes:
        return FeatureEffect(attributes[feature.name], seen, effect, "The item's attribute, on a logarithmic scale.")
    value = float(fast_exp2(seen)) if feature.log else seen
    return FeatureEffect(feature.name, value, effect, inspect.getdoc(feature.function) or "")
