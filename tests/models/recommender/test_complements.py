"""What counts as a complement, whatever the catalogue looks like: its categories, variants, titles and fees."""

import random

import pytest

from sidecart.models.catalogue.fees import is_fee
from sidecart.models.catalogue.titles import terms
from sidecart.models.shop import Product

DAY = 86_400_000


def other_trade(shop, category, orders=300):
    """Sales of unrelated things, against which a pair can stand out."""
    rng = random.Random(1)
    names = ["towel", "soap", "candle", "broom", "vase", "rug", "lamp", "mirror"]
    for name in names:
        shop.describe(name, category=category(name))
    for n in range(orders):
        shop.buy(f"other{n}", *rng.sample(names, 2))


@pytest.mark.parametrize(
    "path",
    [
        lambda leaf: ("Food", "Food Items", leaf),
        lambda leaf: ("Food", "Food Items", "Dry", "Italian", "Boxed", leaf),
        lambda leaf: (leaf,),
    ],
)
def test_pasta_gets_sauce_however_deep_the_categories_are(empty, path):
    for item in ("pasta-0", "pasta-1", "sauce-0", "sauce-1"):
        empty.describe(item, category=path(item[:-2]))
    other_trade(empty, lambda name: ("Home", name))
    for n in range(200):
        empty.buy(f"u{n}", f"pasta-{n % 2}", f"sauce-{n // 2 % 2}")
    shown = empty.refresh().shown("pasta-0")
    assert (sorted(shown[:2]), "pasta-1" in shown) == (["sauce-0", "sauce-1"], False)


@pytest.mark.parametrize("others", [lambda name: ("Home", name), lambda name: ("Electronics",)])
def test_orders_overrule_a_shared_category(empty, others):
    empty.describe("camera", category=("Electronics",))
    empty.describe("card", title="memory card", category=("Electronics",))
    other_trade(empty, others)
    for n in range(40):
        empty.buy(f"u{n}", "camera", "card")
    assert empty.refresh().shown("camera")[0] == "card"


@pytest.fixture(params=[True, False], ids=["categories", "no categories"])
def outfitter(request, empty):
    """60% of tee orders have shorts, spread over twelve sizes, and 15% have a cap."""
    category = (lambda name: ("Clothes", name)) if request.param else (lambda name: ())
    for name in ("tee", "cap"):
        empty.describe(name, category=category(name))
    for size in range(12):
        empty.describe(f"shorts-{size}", title="shorts", category=category("shorts"), parent_id="shorts")
    other_trade(empty, category)
    for n in range(200):
        empty.buy(f"u{n}", "tee", *[f"shorts-{n % 12}"] * (n % 5 < 3), *["cap"] * (n % 20 < 3))
    for _ in range(3):  # Some come back, so shorts are no durable good.
        for n in range(12):
            empty.buy(f"regular{n}", f"shorts-{n}", after=3 * DAY)
    empty.refresh().now += 60 * DAY
    return empty


def shorts(items):
    return [item for item in items if item.startswith("shorts")]


def test_sizes_pool_their_evidence_and_take_one_place(outfitter):
    shown = outfitter.shown("tee")
    assert (shorts(shown), shown[1]) == (shown[:1], "cap")
    assert [outfitter.shown("tee", user=f"regular{size}")[0] for size in (3, 7)] == ["shorts-3", "shorts-7"]


def test_a_parent_or_a_new_size_gets_the_products_list(outfitter):
    outfitter.recommender.stock("shorts-new", Product("shorts-new", parent_id="shorts"))
    for anchor in ("shorts", "shorts-new"):
        picks = outfitter.picks(anchor)
        assert (picks[0].item_id, picks[0].reason) == ("tee", "bought_together")
        assert not shorts(pick.item_id for pick in picks)


def test_having_bought_one_size_is_having_bought_the_product(outfitter):
    assert not shorts(outfitter.shown("tee", user="regular3", repeats="never"))


@pytest.mark.parametrize("parent", [None, Product("shorts", in_stock=False)])
def test_sizes_go_with_a_parent_that_is_retired_or_sold_out(outfitter, parent):
    outfitter.recommender.stock("shorts", parent)
    assert not shorts(outfitter.shown("tee"))


def test_a_sold_out_size_gives_way_to_another(outfitter):
    outfitter.recommender.stock("shorts-3", Product("shorts-3", parent_id="shorts", in_stock=False))
    listed = shorts(outfitter.shown("tee", user="regular3"))
    assert (len(listed), "shorts-3" in listed) == (1, False)


@pytest.mark.parametrize("intent", ["complements", "next", "for_you"])
@pytest.mark.parametrize("complaint", ["refund", "rating"])
def test_what_a_shopper_returned_or_rated_badly_is_not_offered_to_them(counted, intent, complaint):
    counted.now += 10 * DAY
    assert "sauce-1" in counted.shown("pasta-0", user="regular1", intent=intent)
    counted.buy("regular1", "sauce-1")
    counted.refund("regular1", "sauce-1") if complaint == "refund" else counted.rate("regular1", "sauce-1", 1)
    counted.now += 10 * DAY
    assert "sauce-1" not in counted.shown("pasta-0", user="regular1", intent=intent)
    assert "sauce-1" in counted.shown("pasta-0", user="regular5", intent=intent)


def gift_shop(shop):
    """No categories and no parents. Shoppers take a lunch bag in several colours, and most pay postage."""
    rng, colours = random.Random(2), ["RED", "PINK", "BLUE", "GREEN", "BLACK", "IVORY"]
    goods = {"LUNCH BAG": 1.65, "SNACK BOX": 2.95, "ALARM CLOCK": 3.75, "TEA TOWEL": 1.25, "DOOR MAT": 7.95}
    for name, price in goods.items():
        for colour in colours:
            shop.describe(f"{name} {colour}", category=(), price=price)
    shop.describe("POSTAGE", category=(), price=18.0)
    for n in range(400):
        names = ["LUNCH BAG", "SNACK BOX"] if n % 3 == 0 else [rng.choice(list(goods)[2:])]
        lines = [f"{name} {colour}" for name in names for colour in rng.sample(colours, 3 if name == names[0] else 1)]
        shop.buy(f"u{n}", *lines, *["POSTAGE"] * (n % 4 > 0))
    return shop.refresh()


def test_colours_that_only_titles_reveal_are_variants(empty):
    products = [item.rpartition(" ")[0] for item in gift_shop(empty).shown("LUNCH BAG RED")]
    assert (products[0], sorted(products[1:])) == ("SNACK BOX", ["ALARM CLOCK", "DOOR MAT", "TEA TOWEL"])


def test_sizes_that_only_titles_reveal_are_variants_whatever_their_prices(empty):
    scissors = ["SMALL BRASS SCISSORS", "BRASS SCISSORS", "Brass scissors, XL"]
    for price, item in enumerate([*scissors, "RIBBON"], 1):
        empty.describe(item, category=(), price=price)
    other_trade(empty, lambda name: ())
    for n in range(40):
        empty.buy(f"u{n}", *scissors, "RIBBON")
    assert not set(empty.refresh().shown(scissors[0])) & set(scissors)
    assert len(set(empty.shown("RIBBON")) & set(scissors)) == 1
    assert empty.shown(scissors[0], intent="similar")[0] in scissors[1:]


def test_postage_is_in_no_list_unless_the_shop_calls_it_goods(make_shop):
    shop = gift_shop(make_shop())
    for intent in ("complements", "next", "for_you"):
        assert "POSTAGE" not in shop.shown("DOOR MAT RED", intent=intent)
    overruled = gift_shop(make_shop(not_fees=("POSTAGE",), fees=("SNACK BOX RED",)))
    shown = overruled.shown("LUNCH BAG RED", intent="next", count=40)
    assert ("POSTAGE" in shown, "SNACK BOX RED" in shown) == (True, False)


@pytest.mark.parametrize("title", ["DOTCOM POSTAGE", "Bank Charges", "Driver tip", "CARRIAGE", "Versandkosten", "送料"])
def test_fees_are_known_by_their_titles(title):
    assert is_fee("17", title)


@pytest.mark.parametrize("title", ["Baby carriage", "Steak tips", "Postage stamp album", "Manual can opener", "Port"])
def test_goods_with_like_titles_are_no_fees(title):
    assert not is_fee("17", title)


@pytest.mark.parametrize(
    ("nouns", "makers", "space"),
    [
        (("pancake mix", "instant oatmeal", "maple syrup"), ("Acme", "Birch", "Cedar", "Dale", "Elm", "Fir"), " "),
        (
            ("ホットケーキミックス", "オートミール", "メープルシロップ"),
            ("山田", "川口", "森本", "石井", "北村", "西野"),
            "",
        ),
    ],
)
def test_types_are_learned_from_titles_and_lend_their_evidence_to_an_unsold_item(empty, nouns, makers, space):
    """One aisle has both the mix and the oatmeal. Only the mix goes with syrup."""
    for kind, noun, aisle in zip(("mix", "oats", "syrup"), nouns, ("breakfast", "breakfast", "spreads"), strict=True):
        for n, maker in enumerate(makers):
            empty.describe(f"{kind}-{n}", title=f"{maker}{space}{noun}", category=(aisle,))
    empty.describe("milk", category=("dairy",))
    other_trade(empty, lambda name: (name,))
    for n in range(120):
        empty.buy(f"u{n}", *[(f"mix-{n % 5}", f"syrup-{n % 3}"), (f"oats-{n % 5}", "milk")][n % 2])
    type_of = empty.refresh().recommender.type_of
    assert type_of("mix-0") == type_of("mix-5") != type_of("oats-0") == type_of("oats-5")
    assert (empty.shown("mix-5")[0][:5], empty.shown("oats-5")[0]) == ("syrup", "milk")


def test_a_size_and_its_unit_are_no_terms():
    assert terms("Whole Milk 12 fl oz") == terms("WHOLE MILK, 1 GA") == terms("whole milk")


@pytest.mark.parametrize("trained", [True, False], ids=["from a log", "in the stream"])
def test_a_best_seller_that_is_like_nothing_else_gets_a_type_of_its_own(empty, trained):
    for noun in ("tomatoes", "onions"):
        for maker in ("Acme", "Birch", "Cedar", "Dale", "Elm", "Fir"):
            empty.describe(f"{maker} {noun}", category=("vegetables",))
    for item in ("romaine", "kohlrabi"):
        empty.describe(item, category=("vegetables",))
    for n in range(20):
        empty.describe(f"other-{n}", title="", category=("home",))
    if not trained:
        assert empty.refresh().recommender.type_of("romaine") == "vegetables"
    for n in range(250):
        empty.buy(f"u{n}", "romaine", f"other-{n % 20}")
    type_of = (empty.fit() if trained else empty.refresh(retrain=True).refresh()).recommender.type_of
    assert type_of("romaine") not in (type_of("kohlrabi"), type_of("Elm onions"), type_of("Elm tomatoes"))


def test_what_is_picked_side_by_side_within_an_aisle_goes_together_unless_it_has_the_same_noun(empty):
    rng, makers = random.Random(0), range(6)
    for noun in ("argan shampoo", "mint fresh shampoo", "conditioner"):
        for maker in makers:
            empty.describe(f"{maker} {noun}", category=("hair care",))
    groceries = [f"grocery-{n}" for n in range(800)]
    for n, item in enumerate(groceries):
        empty.describe(item, title="", category=(f"aisle {n % 40}",))
    for n in range(900):
        second = {0: "conditioner", 1: "mint fresh shampoo"}.get(n % 120)  # Eight shoppers each.
        hair = [f"{rng.choice(makers)} {noun}" for noun in ("argan shampoo", second)] if second else []
        empty.buy(f"u{n}", *rng.sample(groceries, 5), *hair, *rng.sample(groceries[:400], 5))
    shown = empty.refresh().shown("5 argan shampoo", count=5)
    assert empty.recommender.type_of("5 argan shampoo") != empty.recommender.type_of("5 mint fresh shampoo")
    assert [any(noun in item for item in shown) for noun in ("conditioner", "shampoo")] == [True, False]


def test_a_shoppers_own_item_is_found_though_its_type_is_far_down_the_anchors_partners(empty):
    """Ninety toppings go with the pizza base, and this shopper's is the rarest. They buy much else more often."""
    staples = [f"staple{n}" for n in range(40)]
    for item in ["base", *staples, *(f"topping{n}" for n in range(90))]:
        empty.describe(item, title="", category=(item,))
    for n in range(90):
        for buyer in range(11 if n == 0 else 14):
            empty.buy(f"u{n}-{buyer}", "base", f"topping{n}")
    for n in range(3000):
        empty.buy(f"family{n}", *staples[: 1 if n > 40 else None])
    for week in range(6):
        empty.buy("ann", *staples, *["topping0"] * (week < 3), after=7 * DAY)
    empty.refresh().now += 7 * DAY
    assert empty.shown("base", user="ann")[0] == "topping0"


def test_a_type_that_the_cart_covers_is_done_with(grocer):
    assert not [item for item in grocer.shown("sauce-0", "pasta-0") if item.startswith(("sauce", "pasta"))]


def trial_lists(shop):
    lists = []
    for _ in range(300):
        shop.now += 1000
        lists.append(shop.picks("pasta-0", count=10))
        assert shop.picks("pasta-0", count=10) == lists[-1]
    return [pick for picks in lists for pick in picks if pick.reason == "new_item"]


def test_a_new_item_gets_a_bounded_trial_where_its_type_fits_until_it_has_sold(grocer):
    grocer.describe("sauce-new")
    grocer.describe("tonic-new")
    tried = trial_lists(grocer.refresh())
    assert {pick.item_id for pick in tried} == {"sauce-new"}
    assert 15 < len(tried) < 50  # A hundredth of 3,000 places.
    for n in range(4):
        grocer.buy(f"early{n}", "sauce-new")
    assert not trial_lists(grocer.refresh())


def test_each_intent_answers_its_own_question(grocer):
    grocer.now += 10 * DAY
    assert grocer.shown("pasta-0", user="regular2")[0] == "sauce-2"
    assert set(grocer.shown("pasta-0", user="regular2", intent="next")[:2]) == {"sauce-2", "bananas"}
    assert grocer.shown(user="regular2", intent="for_you")[0] == "bananas"
    assert sorted(grocer.shown("pasta-0", intent="similar")) == ["pasta-1", "pasta-2", "pasta-3"]


def test_the_chance_is_near_the_rate_at_which_the_item_is_bought(learned):
    """Four in five pasta orders have the shopper's own sauce, and nine in ten of all orders have bananas."""
    learned.now += 10 * DAY
    lists = [learned.picks("pasta-0", user=f"regular{n}", intent="next") for n in range(0, 60, 4)]
    for item, rate in (("sauce-0", 0.8), ("bananas", 0.9)):
        chances = [pick.chance for picks in lists for pick in picks if pick.item_id == item]
        assert sum(chances) / len(lists) == pytest.approx(rate, rel=0.3)
