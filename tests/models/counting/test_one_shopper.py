"""What one id can do to everyone's lists, and ids that many people share."""

import pytest

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Query
from sidecart.streams.engine.shopper import ORDERS, VIEWS
from tests.support.events import T0, cart, history, item, purchase, view
from tests.support.learning import HOUR, MINUTE, PAIRINGS, LearningShop, about, day, paired_orders

HABIT = ModelSettings().habit_purchases
GUESTS_PAIRINGS = {f"c{n}": f"d{n}" for n in range(100)}


@pytest.mark.parametrize(("resent", "times"), [("b1", 1000), ("made-up", 5000)])
def test_an_old_view_that_is_resent_thousands_of_times_counts_as_one(pair_shop, resent, times):
    views = [view("ann", "a1", day(0) - n * 5000) for n in range(VIEWS)]
    old = view("ann", resent, day(0) - 5 * MINUTE, event_id="old")
    once = pair_shop.send([*views, old]).counts()
    assert pair_shop.send([old] * times).counts() == once
    assert pair_shop.unserved() == {}
    assert "made-up" not in pair_shop.listed(count=200)


def test_a_shopper_who_clicks_on_two_items_for_weeks_counts_once_for_each_and_for_the_pair(pair_shop):
    """Between the clicks on the two, enough others go by to push them out of the shopper's state."""
    log = []
    for visit in range(20):
        items = ["a1", "b1", *(f"other{n}" for n in range(100))]
        log += [make("ann", id_, day(visit - 20) + n * MINUTE) for n, id_ in enumerate(items) for make in (view, cart)]
    counts = pair_shop.send(log).counts()
    assert [counts["a1", "clicks"], counts["a1", "b1", "viewed"], counts["a1", "b1", "after"]] == [2, 1, 1]
    assert counts["a1", "clicks_12d"] == about((1 + 3) * 2 ** (-1 / 12))
    assert pair_shop.unserved() == {}


@pytest.mark.parametrize("make", [view, cart])
def test_a_crawler_is_not_learned_from(make):
    shop = LearningShop().send(make("crawler", f"page{n}", day(0) + n * 200) for n in range(1000))
    assert sum(shop.counts("clicks").values()) < 100


@pytest.mark.parametrize("apart", [1000, HOUR], ids=["a second apart", "an hour apart"])
def test_thousands_of_orders_of_one_pair_by_one_shopper_count_as_a_habit(pair_shop, apart):
    orders = 10 * ORDERS
    pair_shop.send(purchase("bot", f"o{n}", ["a1", "spam"], day(0) + (n - orders) * apart) for n in range(orders))
    counts = pair_shop.counts()
    assert HABIT <= counts["a1", "spam", "orders"] <= HABIT + 1
    assert [counts["spam", "shoppers"], counts["a1", "spam", "shoppers"]] == [1, 1]
    assert pair_shop.unserved() == {}


def test_a_bot_that_repeats_one_order_does_not_teach_the_ranker():
    shop = LearningShop().train(history())
    for part in range(5):
        shop.send(purchase("bot", f"o{part}-{n}", ["pasta-0", "gin-2"], 1000 * (200 * part + n)) for n in range(200))
    shop.retrain()
    assert shop.listed("pasta-0")[0].startswith("sauce")
    assert shop.listed("gin-2")[0].startswith("tonic")


def test_a_habit_goes_on_counting_once_a_week():
    shop = LearningShop().send(purchase("ann", f"o{n}", ["milk"], day(n)) for n in range(HABIT + 70))
    assert shop.counts()["milk", "orders"] == HABIT + 10


def test_a_shopper_counts_once_for_a_pair_even_after_their_state_has_dropped_it():
    def basket(n):
        return ["tea", "honey"] if n % (ORDERS + 1) == 0 else [f"other{n}"]

    shop = LearningShop().send(purchase("ann", f"o{n}", basket(n), day(n)) for n in range(2 * ORDERS + 3))
    counts = shop.counts()
    assert [counts["tea", "orders"], counts["tea", "shoppers"], counts["tea", "honey", "shoppers"]] == [3, 1, 1]


def test_an_id_that_only_clicks_have_named_is_listed_nowhere_until_an_order_or_the_catalogue_confirms_it(pair_shop):
    ids = ("a1", "ordered", "described")
    pair_shop.send(
        make(f"u{who}", id_, day(0) + n * MINUTE)
        for who in range(200)
        for n, id_ in enumerate(ids)
        for make in (view, cart)
    ).send(view("viewer", id_, day(0)) for id_ in ids)

    def listed_anywhere():
        own_visit = pair_shop.shoppers["viewer"].visit(T0 + day(0) + HOUR)
        (own,) = pair_shop.recommender.recommend([Query(("a2",), own_visit)], 200)
        lists = pair_shop.listed(count=200), pair_shop.listed("a1", count=200), pair_shop.recommender.best_sellers()
        return {pick.item_id for pick in own}.union(*lists) & set(ids[1:])

    pair_shop.retrain()
    assert listed_anywhere() == set()
    pair_shop.send([purchase("buyer", "o", ["ordered"], day(0)), item("described")])
    assert listed_anywhere() == {"ordered", "described"}


@pytest.mark.parametrize("user", ["guest", " Anonymous", "till-7"])
def test_the_orders_of_an_id_that_many_people_share_are_learned_as_separate_guests(pair_shop, user):
    orders = [order | {"user_id": user} for order in paired_orders(1500, -20, 20, GUESTS_PAIRINGS, "shared")]
    counts = pair_shop.send(orders).counts()
    assert pair_shop.unserved(PAIRINGS | GUESTS_PAIRINGS) == {}
    # An id that is no placeholder is one shopper until its pace gives it away, which may cost a pair one shopper.
    assert min(counts[anchor, partner, "shoppers"] for anchor, partner in GUESTS_PAIRINGS.items()) >= 14
    assert not any(counts[anchor, "repeats"] for anchor in GUESTS_PAIRINGS)
    assert pair_shop.restart(keep_state=False).send(orders).counts() == counts


@pytest.mark.parametrize("user", ["guest", "till-7"])
def test_a_shop_whose_orders_all_have_one_id_has_pairings_and_recent_best_sellers(user):
    this_years = {f"new-a{n}": f"new-b{n}" for n in range(10)}
    log = [*paired_orders(2000, -400, 40), *paired_orders(150, -7, 7, this_years, "new")]
    shop = LearningShop().send(order | {"user_id": user} for order in log)
    assert shop.unserved(PAIRINGS | this_years) == {}
    assert all(item_id.startswith("new") for item_id in shop.listed())
