"""Placements, intents and the options of a request, on a model whose ranking is fixed so that results are exact."""

from datetime import UTC, datetime

import pytest

from sidecart.models.ranking.explanation import ModelExplanation
from sidecart.models.recommender import Recommender
from sidecart.models.shop import DAY_MS, INTENTS, Past, Pick, Product, Query, Visit
from sidecart.streams.engine.explanation import Explainer
from sidecart.streams.engine.intake import Intake, Request, Shoppers
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.merchandising.policies import ListOptions, UnknownPlacement
from sidecart.streams.merchandising.rec_id import RecId, parse_rec_id
from sidecart.streams.merchandising.rules import BadRule, check_together, read_rules
from tests.support.events import T0, cart, other, purchase, view
from tests.support.reference import parsed
from tests.support.rules import as_rules

CHANCES = {"a": 0.4, "b": 0.2, "c": 0.1, "d": 0.05, "e": 0.02, "f": 0.01}
CATALOGUE = [
    Product("a", category=("food",), brand="Acme", price=1, attributes={"margin": 0.1, "tags": ["Vegan", "new"]}),
    Product("b", category=("food",), brand="Acme", price=5, attributes={"margin": "0.5", "organic": True}),
    Product("c", category=("food",), brand="Best", price=30, attributes={"margin": 0.02}, parent_id="p"),
    Product("d", category=("toys",), brand="ACME ", price=9, other_categories=(("gifts",),)),
    Product("e", category=("toys",), price=100, attributes={"margin": 0.9, "organic": "false"}),
    Product("f", category=("toys",), brand="Best"),
    Product("c2", category=("food",), parent_id="p"),
]


class FixedRanking(Recommender):
    """Ranks a to f in that order, the last two as fillers, and notes the intents that it is asked for."""

    def __init__(self):
        super().__init__()
        self.intents = set()

    def recommend(self, queries, count=10, repeats="auto", intent="complements"):
        self.intents.add(intent)
        ranked = list(CHANCES.items())[:count]
        return [[Pick(i, p, "popular" if p < 0.05 else "bought_together", None, p) for i, p in ranked] for _ in queries]

    def admit(self, query, item_ids, repeats, intent="complements", pinned=False):
        self.intents.add(intent)
        return list(item_ids)

    def chances(self, query, item_ids, intent="complements"):
        return [CHANCES.get(item_id, 0.001) for item_id in item_ids]

    def explain(self, query, item_id, count=10, repeats="auto", intent="complements"):
        self.intents.add(intent)
        return ModelExplanation(item_id)


def maker(*rules, count=6, intent="complements"):
    lists = ListMaker(count, "auto", intent)
    lists.model.recommender = FixedRanking()
    for product in CATALOGUE:
        lists.stock(product.item_id, product)
    lists.set_rules(as_rules(*rules))
    return lists


def request(placement=None, ts=T0, user="u"):
    return Request(user, Query(("anchor",), Visit(ts, Past())), None, placement)


def answer(lists, placement=None, ts=T0, user="u", **options):
    return lists.answer([request(placement, ts, user)], ListOptions(**options))[0]


def shown(lists, *arguments, **options):
    return " ".join(pick.item_id for pick in answer(lists, *arguments, **options).items)


def placement(name, **fields):
    return {"type": "placement", "id": name, **fields}


def test_each_placement_has_its_own_count_least_chance_and_rules_on_top_of_the_shops():
    lists = maker(
        {"type": "block", "items": ["b"]},
        placement("short", count=2),
        placement("sure", min_chance=0.1),
        placement("never", min_chance=0.9),
        placement("toys", rules=[{"id": "x", "type": "block", "categories": ["food"]}]),
    )
    found = {name: shown(lists, name) for name in (None, "short", "sure", "never", "toys")}
    assert found == {None: "a c d e f", "short": "a c", "sure": "a c", "never": "", "toys": "d e f"}
    with pytest.raises(UnknownPlacement, match="nowhere"):
        shown(lists, "nowhere")


def test_a_request_beats_its_placement_and_excludes_whole_products():
    lists = maker(placement("p", count=2, min_chance=0.3))
    assert (shown(lists, "p"), shown(lists, "p", min_chance=0, count=3)) == ("a", "a b c")
    assert shown(lists, count=3, exclude=("a", "c2")) == "b d e"


def test_a_pin_carries_its_chance_and_stays_below_the_least_chance_but_not_when_excluded():
    lists = maker({"type": "pin", "items": ["e"]}, count=3)
    assert [(p.item_id, p.chance) for p in answer(lists, min_chance=0.3).items] == [("e", 0.02), ("a", 0.4)]
    assert shown(lists, exclude=("e",)) == "a b c"


@pytest.mark.parametrize("intent", INTENTS)
@pytest.mark.parametrize("rules", [[], [{"type": "pin", "items": ["f"]}, {"type": "block", "categories": ["food"]}]])
def test_an_intent_reaches_the_model_from_the_settings_a_placement_an_arm_or_a_request(intent, rules):
    default = "next" if intent == "complements" else "complements"
    arms = [{"name": name, "share": 1, "intent": intent} for name in "ab"]
    for lists, name, options in [
        (maker(*rules, intent=intent), None, ListOptions()),
        (maker(*rules, placement("p", intent=intent), intent=default), "p", ListOptions()),
        (maker(*rules, {"type": "experiment", "arms": arms}, intent=default), None, ListOptions()),
        (maker(*rules, placement("p", intent=default)), "p", ListOptions(intent=intent)),
    ]:
        explainer = Explainer(lists, request(name), options)
        explainer.explain("d")
        assert (lists.model.recommender.intents, explainer.recommendation.intent) == ({intent}, intent)


def test_best_sellers_fill_a_list_under_rules_unless_it_is_of_similar_items():
    lists = maker({"type": "block", "items": list(CHANCES)})
    assert (shown(lists), shown(lists, intent="similar")) == ("c2", "")


def test_an_arm_beats_only_the_placements_that_its_experiment_names():
    def counts(**scope):
        arms = [{"name": name, "share": 1, "count": 1} for name in "ab"]
        lists = maker({"type": "experiment", "arms": arms, **scope}, placement("p", count=2), placement("q"))
        return [(len(found.items), bool(found.arm)) for found in (answer(lists, name) for name in (None, "p", "q"))]

    assert counts() == [(1, True), (2, True), (1, True)]
    assert counts(placements=["p"]) == [(6, False), (1, True), (6, False)]


def test_a_rec_id_names_its_placement_arm_and_fillers_and_fits_an_event():
    arms = [{"name": name * 30, "share": 1} for name in "ab"]
    lists = maker({"type": "experiment", "id": "x" * 30, "arms": arms}, placement("p" * 40, count=5))
    found = answer(lists, "p" * 40)
    assert parse_rec_id(found.rec_id) == RecId(1, 5, "p" * 40, "x" * 30, found.arm)
    assert len(found.rec_id) + len("00" * 2) <= 128, "with counts of three figures"
    assert parse_rec_id("0" * 32 + ".spring.live") == RecId(0, None, None, "spring", "live")
    assert parse_rec_id("the shop's own") == RecId()
    with pytest.raises(BadRule, match="100 characters"):
        check_together(as_rules({"type": "experiment", "id": "x" * 31, "arms": arms}, placement("p" * 40)))


@pytest.mark.parametrize(
    ("conditions", "selected"),
    [
        ({"brands": ["acme"]}, "a b d"),
        ({"brands": ["acme"], "categories": ["gifts"]}, "d"),
        ({"brands": ["acme", "best"], "price": {"at_least": 5, "at_most": 9}}, "b d"),
        ({"items": ["e"], "categories": ["food"], "price": {"at_least": 30}}, "c e"),
        ({"attributes": {"organic": True}}, "b"),
        ({"attributes": {"organic": False}}, "e"),
        ({"attributes": {"tags": ["vegan", "halal"]}}, "a"),
        ({"attributes": {"margin": 0.5}}, "b"),
        ({"attributes": {"margin": {"at_least": 0.1}, "organic": "TRUE"}}, "b"),
    ],
)
def test_a_rule_selects_the_items_that_meet_all_its_conditions(conditions, selected):
    left = shown(maker({"type": "block", **conditions})).split()
    assert " ".join(item_id for item_id in CHANCES if item_id not in left) == selected


def test_pins_boosts_and_caps_select_by_conditions_too():
    assert shown(maker({"type": "pin", "price": {"at_least": 50}}, count=2)) == "e a"
    assert shown(maker({"type": "pin", "categories": ["toys"], "brands": ["best"]}, count=2)) == "f a"
    assert shown(maker({"type": "boost", "brands": ["best"], "factor": 10}, count=3)) == "c a b"
    assert shown(maker({"type": "cap", "most": 1, "per": "brand"})) == "a c e"
    assert shown(maker({"type": "cap", "most": 2, "brands": ["acme"]})) == "a b c e f"
    assert shown(maker({"type": "cap", "most": 1, "price": {"at_most": 10}})) == "a c e f"


def test_a_boost_by_a_number_ranks_by_expected_revenue_or_profit_and_scores_do_not_give_the_number_away():
    # Chance times price: a 0.4, b 1, c 3, d 0.45, e 2. f has no price, and counts as the median, 9.
    assert shown(maker({"type": "boost", "by": "price"})) == "c e b d a f"
    found = answer(maker({"type": "boost", "by": ["price", "margin"]}, count=3))
    assert [(pick.item_id, pick.score, pick.chance) for pick in found.items] == [
        ("e", 0.4, 0.02),
        ("b", 0.2, 0.2),
        ("d", 0.1, 0.05),
    ]


def test_rules_and_placements_hold_from_their_first_day_to_the_end_of_their_last(tmp_path):
    (path := tmp_path / "rules.toml").write_text(
        """
        [[rules]]
        id = "sale"
        type = "placement"
        count = 2
        starts = 2026-03-01
        ends = "2026-03-02"
        rules = [{ id = "pin", type = "pin", items = ["f"], starts = 2026-03-02T09:00:00+01:00 }]
        """
    )
    lists, first = maker(), int(datetime(2026, 3, 1, tzinfo=UTC).timestamp() * 1000)
    lists.set_rules(read_rules(path))
    pinned = first + DAY_MS + 8 * 3_600_000
    times = first - 1, first, pinned - 1, pinned, first + 2 * DAY_MS - 1, first + 2 * DAY_MS
    assert [shown(lists, "sale", ts) for ts in times] == ["", "a b", "a b", "f a", "f a", ""]
    assert not lists.answer([request("sale", first)], now=times[-1])[0].items


def test_an_explanation_names_the_least_chance_the_exclusion_or_the_placements_rule():
    rules = [{"id": "no-best", "type": "block", "brands": ["best"]}, {"id": "dear", "type": "boost", "by": "price"}]
    lists = maker(placement("p", count=1, min_chance=0.03, rules=rules))
    why = Explainer(lists, request("p"), ListOptions(exclude=("a",))).explain
    assert (why("b").rank, why("b").chance, why("b").boosts) == (1, 0.2, (("dear", 5),))
    assert ("excludes" in why("a").kept_out, why("c").rule) == (True, "no-best")
    assert ("other items fill" in why("d").kept_out, "below min_chance" in why("e").kept_out) == (True, True)


def streamed_lists(*events):
    """The anchors of each list of a placement that is streamed on purchases, with None for a withdrawal."""
    requests = []
    intake = Intake(Shoppers().__getitem__, requests, streamed={"thanks": ("purchase",)})
    for event in parsed(events):
        intake.apply(event)
    return [(r.user_id, r.query and r.query.anchors) for r in requests if r.placement == "thanks"]


def test_a_streamed_placement_answers_its_own_events_in_whichever_order_they_arrive():
    events = cart("u", "a"), purchase("u", "o", ["a", "b"], 1), view("u", "c", 2)
    assert streamed_lists(*events) == streamed_lists(*reversed(events)) == [("u", ("a", "b"))]


def test_a_streamed_placements_list_follows_a_merge_and_is_withdrawn_by_an_erasure():
    events = purchase("guest", "o", ["a"]), other("merge", "guest", 1, into="u"), other("erase", "u", 2)
    assert streamed_lists(*events)[:4] == [("guest", ("a",)), ("guest", None), ("u", ("a",)), ("u", None)]


def test_for_you_may_hold_what_was_last_bought_but_not_the_item_that_a_request_names():
    requests = []
    intake = Intake(Shoppers().__getitem__, requests)
    for event in parsed([cart("u", "b"), purchase("u", "o", ["a"], 1)]):
        intake.apply(event)
    asked = [requests[-1], request()]
    assert [found.anchors for found in maker(intent="for_you").answer(asked)] == [("b",), ("anchor",)]
    assert [found.anchors for found in maker(intent="next").answer(asked)] == [("a",), ("anchor",)]
