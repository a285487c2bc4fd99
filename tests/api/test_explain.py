"""`explain` agrees with the list, and names what kept an item out."""

import json

import polars as pl
import pytest

import sidecart
from tests.support import events

ASKED = {"cart": ["pasta-0"], "user_id": "regular1", "count": 5, "ts": events.T0 + 30 * 86_400_000}


@pytest.fixture
def with_rules(trained, order_lines, products, tmp_path):
    def load(*rules, **columns):
        (tmp_path / "rules.json").write_text(json.dumps({"rules": rules}))
        return sidecart.load(trained, order_lines, products.with_columns(**columns), rules=tmp_path / "rules.json")

    return load


def on(item_id, value, otherwise=None):
    return pl.when(SKU=item_id).then(pl.lit(value)).otherwise(pl.lit(otherwise))


def test_a_listed_item_has_its_place_its_source_and_its_strongest_features(model):
    best, explanation = model.recommend(**ASKED)[0], model.explain("sauce-1", **ASKED)
    assert (best.item_id, explanation.rank, explanation.kept_out) == ("sauce-1", 1, None)
    assert (explanation.reason, explanation.because) == (best.reason, "pasta-0")
    effects = [abs(feature.effect) for feature in explanation.features]
    assert effects == sorted(effects, reverse=True) != []
    assert str(explanation).startswith(f"sauce-1 is number 1 in the list.\nCandidate source: {explanation.source}.")
    assert explanation.source
    assert explanation.features[0].name in str(explanation)


@pytest.mark.parametrize(
    ("item_id", "cause"), [("pasta-0", "in the cart"), ("pasta-2", "substitute"), ("limes", "does not know")]
)
def test_the_models_own_limits_are_named(model, item_id, cause):
    explanation = model.explain(item_id, **ASKED)
    assert (explanation.rank, explanation.rule) == (None, None)
    assert cause in explanation.kept_out


@pytest.mark.parametrize(
    ("rule", "columns"),
    [
        ({"type": "block", "categories": ["sauce"]}, {}),
        ({"type": "filter", "attribute": "region"}, {"region": on("sauce-1", "north")}),
        ({"type": "price", "at_most": 2}, {"price": on("sauce-1", 9, 1)}),
        ({"type": "experiment", "arms": [{"name": name, "share": 1, "holdout": True} for name in "ab"]}, {}),
    ],
)
def test_the_rule_that_forbids_an_item_is_named_among_others(with_rules, rule, columns):
    others = {"id": "a-block", "type": "block", "items": ["gin-0"]}, {"id": "a-cap", "type": "cap", "most": 3}
    explanation = with_rules(*others, {"id": "guilty", **rule}, **columns).explain("sauce-1", **ASKED)
    assert (explanation.rank, explanation.rule) == (None, "guilty")
    assert "guilty" in str(explanation)


def test_a_cap_is_blamed_only_for_an_item_that_would_otherwise_be_listed(model, with_rules):
    second_sauce = [pick.item_id for pick in model.recommend(**ASKED) if pick.item_id.startswith("sauce")][1]
    capped = with_rules({"id": "one-each", "type": "cap", "most": 1})
    assert capped.explain(second_sauce, **ASKED).rule == "one-each"
    beaten = capped.explain(second_sauce, **ASKED | {"count": 1})
    assert (beaten.rule, "fill the list" in beaten.kept_out) == (None, True)


def test_pins_and_boosts_are_named_and_every_item_is_explained_as_the_list_has_it(with_rules):
    model = with_rules(
        {"id": "milk", "type": "pin", "items": ["milk-3"], "position": 2},
        {"id": "less-sauce", "type": "boost", "categories": ["sauce"], "factor": 0.5},
        {"id": "two-each", "type": "cap", "most": 2},
        in_stock=on("sauce-0", False, True),
    )
    explained = {item_id: model.explain(item_id, **ASKED) for item_id in events.ITEMS}
    assert (explained["milk-3"].rank, explained["milk-3"].rule) == (2, "milk")
    assert explained["sauce-1"].boosts == (("less-sauce", 0.5),)
    assert "out of stock" in explained["sauce-0"].kept_out
    ranks = {pick.item_id: rank for rank, pick in enumerate(model.recommend(**ASKED), 1)}
    for item_id, explanation in explained.items():
        assert (explanation.rank, bool(explanation.kept_out)) == (ranks.get(item_id), item_id not in ranks)
