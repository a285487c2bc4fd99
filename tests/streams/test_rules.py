"""Rules on the lists of a trained model."""

import json
from collections import Counter

import msgspec
import pytest

import sidecart
from sidecart.models.shop import Product
from sidecart.streams.merchandising.experiments import arm_of
from sidecart.streams.merchandising.matches import count_matches
from sidecart.streams.merchandising.rules import AnyRule, BadRule, read_rules
from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.settings import Settings
from tests.support.events import ITEMS, cart, item, other, view
from tests.support.reference import parsed
from tests.support.rules import as_rules


@pytest.fixture
def listed(trained):
    def listed(*rules, items=None, profile=None, anchor="pasta-0", count=10):
        simulation = Simulation.from_store(Settings(model=str(trained), frozen=True, count=count))
        simulation.lists.set_rules(as_rules(*rules))
        log = [item(item_id, **(items or {}).get(item_id, {})) for item_id in {*ITEMS, *(items or ())}]
        log += [other("profile", "u", attributes=profile or {}), cart("u", anchor)]
        *_, (_, found) = simulation.run(parsed(log))
        return [pick.item_id for pick in found.items]

    return listed


def kinds(shown):
    return Counter(item_id.partition("-")[0] for item_id in shown)


@pytest.mark.parametrize("category", ["sauce", "SAUCE", "food > sauce", "Food>Sauce"])
def test_a_blocked_category_is_gone_and_the_list_is_still_full(listed, category):
    shown = listed({"type": "block", "categories": [category]})
    assert (len(shown), kinds(shown)["sauce"], kinds(listed())["sauce"] > 0) == (10, 0, True)


def test_a_rule_for_an_anchor_leaves_other_anchors_alone(listed):
    rule = {"type": "block", "items": ["sauce-0", "tonic-0"], "anchor_categories": ["pasta"]}
    assert "sauce-0" not in listed(rule)
    assert listed(rule, anchor="gin-0") == listed(anchor="gin-0")


def test_pins_take_their_places_but_give_way_to_stock_blocks_and_the_cart(listed):
    pins = (
        {"type": "pin", "items": ["pasta-0", "gin-1", "gin-2", "unsold"]},
        {"type": "pin", "categories": ["milk"], "position": 4},
    )
    shown = listed(*pins, {"type": "block", "items": ["gin-2"]}, items={"gin-1": {"in_stock": False}, "unsold": {}})
    assert (shown[:2], shown[3][:4], len(set(shown))) == (["unsold", listed()[0]], "milk", 10)
    assert not {"pasta-0", "gin-1", "gin-2"} & set(shown)


def test_a_restricted_item_is_shown_only_to_those_known_to_qualify(listed):
    rules = (
        {"type": "filter", "attribute": "markets", "profile": "market"},
        {"type": "filter", "attribute": "age", "test": "at_least"},
    )
    items = {"sauce-0": {"attributes": {"markets": ["DE", "AT"], "age": 18}}}
    profiles = [
        {"market": "de", "age": "18"},
        {"market": "US", "age": 30},
        {"market": "DE", "age": 17},
        {"market": "DE"},
    ]
    assert ["sauce-0" in listed(*rules, items=items, profile=p) for p in profiles] == [True, False, False, False]


def test_prices_are_bounded_relative_to_the_anchor(listed):
    items = {item_id: {"price": 9.0 if item_id.endswith("0") else 3.0} for item_id in ITEMS} | {
        "pasta-0": {"price": 2.0}
    }
    shown = listed({"type": "price", "at_most": 2}, items=items)
    assert len(shown) == 10
    assert not any(item_id.endswith("0") for item_id in shown)


def test_a_boost_lifts_and_a_cap_spreads(listed):
    assert listed({"type": "boost", "items": [listed()[-1]], "factor": 1e6})[0] == listed()[-1]
    assert set(kinds(listed({"type": "cap", "most": 1})).values()) == {1}
    assert len(listed({"type": "cap", "most": 3, "level": 1})) == 3


def test_rules_that_forbid_nothing_on_a_list_leave_it_as_it_is_until_an_items_entry_changes(trained):
    def last_list(simulation, *log):
        *_, (_, found) = simulation.run(parsed([*log, cart("u", "pasta-0")]))
        return found.items

    free, ruled = (Simulation.from_store(Settings(model=str(trained), frozen=True)) for _ in range(2))
    ruled.lists.set_rules(as_rules({"type": "block", "brands": ["banned"]}, {"type": "cap", "most": 4}))
    own = last_list(free, *map(item, ITEMS))
    assert last_list(ruled, *map(item, ITEMS)) == own
    shown = [pick.item_id for pick in last_list(ruled, item(own[0].item_id, brand="banned"), view("u", "gin-0", -1))]
    assert (len(shown), own[0].item_id in shown) == (10, False)


def test_a_list_is_filled_from_the_whole_catalogue_when_the_models_candidates_are_all_forbidden(listed):
    others = {f"soap-{n}": {"category": ["home"]} for n in range(4)}
    assert set(listed({"type": "block", "categories": ["food"]}, items=others)) == set(others)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('type = "block"', "`items` or `categories`"),
        ('type = "block"\nitem = ["a"]', "unknown field `item`"),
        ('type = "boost"\nitems = ["a"]\nfactor = 0', "factor"),
        ('type = "price"\nat_least = 2\nat_most = 1', "at_least"),
        ('type = "boost"\nbrands = ["a"]', "`factor`, `by`"),
        ('type = "block"\nprice = { at_least = 2, at_most = 1 }', "price"),
        ('type = "block"\nattributes = { margin = { above = 1 } }', "unknown field `above`"),
        ('type = "placement"\nstarts = 2026-03-02\nends = 2026-03-01', "`ends` before"),
        ('type = "placement"\nstarts = "2026-02-30"', "not a date"),
        ('type = "placement"\nends = 2026-03-01T10:00:00', "no time zone"),
        ('type = "placement"\non = ["refund"]', "on"),
        ('type = "cap"\nmost = 1\n[[rules]]\nid = "r"\ntype = "cap"\nmost = 2', "two rules"),
    ],
)
def test_a_bad_rule_is_refused_by_name(tmp_path, text, named):
    (path := tmp_path / "rules.toml").write_text(f'[[rules]]\nid = "r"\n{text}')
    with pytest.raises(BadRule, match=named):
        read_rules(path)


def test_arms_follow_their_shares_and_differ_between_experiments():
    arms = [{"name": "a", "share": 9}, {"name": "b", "share": 1}]
    first, second = (msgspec.convert({"type": "experiment", "id": id_, "arms": arms}, AnyRule) for id_ in "xy")
    pairs = Counter((arm_of(first, f"u{n}").name, arm_of(second, f"u{n}").name) for n in range(10_000))
    assert pairs["b", "a"] + pairs["b", "b"] == pytest.approx(1000, abs=100)
    assert pairs["b", "b"] == pytest.approx(100, abs=35)


def test_matches_are_counted_for_each_rule_and_for_those_inside_a_placement():
    products = [
        Product("a", category=("food",), brand="Acme", price=2, attributes={"margin": 0.1}),
        Product("b", category=("food",), brand="Best"),
        Product("c", category=("toys",), price=5),
    ]
    rules = as_rules(
        {"type": "block", "categories": ["food"], "brands": ["acme", "best"]},
        {"type": "boost", "by": "margin"},
        {"type": "filter", "attribute": "min_age"},
        {"type": "price", "at_most": 2, "anchor_categories": ["tyos"]},
        {"type": "placement", "rules": [{"id": "own", "type": "pin", "items": ["c", "d"], "anchors": ["a", "b"]}]},
    )
    assert [(m.name, m.items, m.anchors, m.matches_nothing) for m in count_matches(rules, products)] == [
        ("r0", 2, None, False),
        ("r1", 1, None, False),
        ("r2", 0, None, True),
        ("r3", 2, 0, True),
        ("r4/own", 1, 2, False),
    ]


def test_each_intent_gives_its_own_list_and_pins_and_fillers_have_a_chance(trained, tmp_path):
    rules = [{"id": intent, "type": "placement", "intent": intent} for intent in ("complements", "similar", "for_you")]
    pin = {"id": "pin", "type": "pin", "items": ["milk-3"]}
    rules.append({"id": "ruled", "type": "placement", "count": 40, "rules": [pin]})
    (path := tmp_path / "rules.json").write_text(json.dumps({"rules": rules}))
    model = sidecart.load(trained, rules=path)
    lists = {rule["id"]: model.recommend(item_id="pasta-0", placement=rule["id"]) for rule in rules}
    assert (lists["complements"][0].item_id[:5], lists["similar"][0].item_id[:5]) == ("sauce", "pasta")
    assert not any(pick.item_id == "pasta-0" for picks in lists.values() for pick in picks)
    assert (lists["ruled"][0].reason, all(0 < pick.chance < 1 for pick in lists["ruled"])) == ("pinned", True)
