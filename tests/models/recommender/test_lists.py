"""What a shopper is shown."""

import math

import pytest

from sidecart.models.recommender import Recommender
from sidecart.models.shop import Past, Product, Query, Visit

DAY = 86_400_000


def kinds(items):
    return [item.partition("-")[0] for item in items]


def test_an_empty_model_answers_with_empty_lists():
    assert Recommender().recommend([Query(("a",), Visit(0, Past()))]) == [[]]


def test_pasta_gets_this_shoppers_sauce_and_neither_pasta_nor_bananas(grocer):
    grocer.now += 10 * DAY
    for taste in range(4):
        picks = grocer.picks("pasta-0", user=f"regular{taste}")
        assert (picks[0].item_id, picks[0].because) == (f"sauce-{taste}", "pasta-0")
        assert len(picks) == 10
        assert "pasta" not in kinds(pick.item_id for pick in picks)
        assert [pick.score for pick in picks] == sorted((float(f"{pick.score:.4g}") for pick in picks), reverse=True)


def test_a_cart_is_answered_as_a_whole_with_several_kinds(grocer):
    picks = grocer.picks("pasta-0", "gin-1", "coffee-2")
    pairs = {(pick.because, *kinds([pick.item_id])) for pick in picks[:6]}
    assert pairs == {("pasta-0", "sauce"), ("gin-1", "tonic"), ("coffee-2", "filters")}


@pytest.mark.parametrize("anchors", [(), ("unheard-of",), tuple(f"x{n}" for n in range(1000))])
def test_without_a_known_anchor_the_list_is_of_best_sellers_and_says_so(counted, anchors):
    picks = counted.picks(*anchors)
    assert (len(picks), picks[0].item_id) == (10, "bananas")
    assert {(pick.reason, pick.because) for pick in picks} == {("popular", None)}
    assert all(math.isfinite(pick.score) for pick in picks)


def test_the_cart_variants_and_what_is_out_of_stock_are_kept_out(counted):
    stock = counted.recommender.stock
    stock("sauce-0", Product("sauce-0", in_stock=False))
    stock("sauce-1", None)
    stock("tonic-0", Product("tonic-0", parent_id="pasta-0"))
    stock("milk-0", Product("milk-0", parent_id="carton"))
    stock("unlearned", Product("unlearned", parent_id="carton"))
    counted.buy("someone", "pasta-0", "sauce-0", "sauce-1")  # The model's own copy of these comes again.
    shown = counted.refresh().shown("pasta-0", cart=["sauce-2", "unlearned"], count=200)
    assert shown[0] == "sauce-3"
    assert len(shown) == 49 - 4 - 5
    assert not {"sauce-0", "sauce-1", "sauce-2", "tonic-0", "milk-0"} & set(shown)


def test_repeats_never_leaves_out_what_the_shopper_has_bought(counted):
    bought = {item for order in counted.orders["regular0"] for item in order.items}
    shown = counted.shown("pasta-0", user="regular0", repeats="never")
    assert (len(shown), kinds(shown[:1]), bought & set(shown)) == (10, ["sauce"], set())


def test_items_viewed_together_but_not_bought_together_are_substitutes(empty):
    for n in range(8):
        for item in ("phone", "rival", "case"):
            empty.click(f"u{n}", "view", item)
        empty.buy(f"u{n}", ("phone", "rival")[n % 2], "case")
    assert empty.refresh().shown("phone") == ["case"]


def test_a_phone_suggests_a_case_more_than_a_case_suggests_a_phone(empty):
    """All three are always bought together, but chosen in this order."""
    for n in range(40):
        chosen = [("phone", "case", "strap"), ("teapot", "tea", "cup")][n % 2]
        for place, item in enumerate(chosen):
            empty.click(f"u{n}", "cart", item, cart=chosen[:place])
        empty.buy(f"u{n}", *chosen)
    assert empty.refresh().shown("case")[:2] == ["strap", "phone"]
    forward, back = ({pick.item_id: pick.score for pick in empty.picks(anchor)} for anchor in ("phone", "case"))
    assert forward["case"] > back["phone"]


def test_what_was_just_bought_is_held_back_until_it_is_due(empty):
    for _ in range(5):
        for n in range(30):
            empty.buy(f"u{n}", *[("coffee", "filters"), ("tea", "honey")][n % 2], after=DAY)
    empty.buy("u0", "filters")
    empty.refresh().now += 2 * DAY
    assert "filters" not in empty.shown("coffee", user="u0")
    empty.now += 26 * DAY
    assert empty.shown("coffee", user="u0")[0] == "filters"


def test_a_durable_good_and_others_of_its_kind_stay_out_for_good(empty):
    for item in ("printer-0", "printer-1", "paper-0"):
        empty.describe(item)
    for n in range(30):
        empty.buy(f"u{n}", f"printer-{n % 2}", "paper-0")
    empty.refresh().now += 300 * DAY
    assert kinds(empty.shown("paper-0")) == ["printer", "printer"]
    assert empty.shown("paper-0", user="u0") == []


def test_a_new_product_that_several_shoppers_pair_with_a_best_seller_is_shown_at_once(grocer):
    for n in range(5):
        grocer.buy(f"early{n}", "bananas", "novelty")
    picks = {pick.item_id: pick for pick in grocer.refresh().picks("bananas", user="regular0")}
    assert (picks["novelty"].reason, picks["novelty"].because) == ("bought_together", "bananas")


def test_an_item_that_nobody_has_bought_gets_recommendations(grocer):
    grocer.describe("sauce-new")
    assert kinds(grocer.refresh().shown("sauce-new")[:2]) == ["pasta"] * 2


def test_a_title_is_enough_for_an_item_that_nobody_has_bought(make_shop):
    shop = make_shop()
    things = [("torch", "battery"), ("razor", "blade"), ("kettle", "descaler"), ("easel", "paint")]
    for n in range(600):
        shop.buy(f"u{n}", *(f"{thing}-{(n // 4 + shift * (n // 32)) % 8}" for shift, thing in enumerate(things[n % 4])))
    for item in {item for training_event in shop.training_events for item in training_event.event.items}:
        shop.describe(item, category=())
    shop.products.sort(key=lambda product: product.item_id)
    shop.fit().describe("torch-new", category=())
    picks = shop.refresh().picks("torch-new")
    assert (kinds([picks[0].item_id]), picks[0].reason) == (["battery"], "complementary_category")


def test_an_anchor_that_only_the_live_catalogue_knows_is_answered_by_its_category(counted):
    counted.recommender.stock("fresh", Product("fresh", category=("food", "pasta", "pasta")))
    shown = kinds(counted.shown("fresh"))
    assert (shown[0], "pasta" in shown) == ("sauce", False)


def test_what_merchandising_asks(counted):
    recommender, query = counted.recommender, Query(("pasta-0",), counted.visit("stranger"))
    recommender.stock("unlearned", Product("unlearned"))
    recommender.stock("gin-0", None)
    asked = ["unlearned", "pasta-0", "pasta-1", "gin-0", "gin-1", "nowhere"]
    assert recommender.admit(query, asked, "auto") == ["unlearned", "gin-1"]
    assert recommender.admit(query, asked, "auto", pinned=True) == ["unlearned", "pasta-1", "gin-1"]
    best = list(recommender.best_sellers())
    assert (best[0], len(best)) == ("bananas", 48)
    assert (recommender.product("gin-1").category, recommender.product("nowhere")) == (("food", "gin", "gin"), None)
    assert recommender.poincare(["gin-1", "nowhere"]).any(axis=1).tolist() == [True, False]
