"""An event weighs by its own time, no one shopper moves the shop's "now", and dates alone expire nothing."""

import random

import pytest

from tests.support.events import T0, purchase, view
from tests.support.learning import (
    PAIR_SHOP_DAYS,
    PAIRINGS,
    LearningShop,
    about,
    day,
    pair_shop_orders,
    paired_orders,
)

pytestmark = pytest.mark.usefixtures("eager_sweep")


def clock_day(shop):
    return (shop.recommender.now - T0 - day(0)) / (day(1) - day(0))


def clicks_by_customer(customers, first_day, days):
    """Each customer's views span all the days, so the time jumps back at each new customer."""
    rng = random.Random(0)
    return [
        view(f"browser{who}", f"a{rng.randrange(10)}", day(first_day + when + rng.random()))
        for who in range(customers)
        for when in range(days)
    ]


@pytest.mark.parametrize("first_day", [-440, 0], ids=["up to today", "from today on"])
def test_one_token_whose_views_are_dated_a_day_apart_moves_nothing(pair_shop, first_day):
    pair_shop.send(view("token", f"made-up{n}", day(first_day + n)) for n in range(440)).retrain()
    assert clock_day(pair_shop) == pytest.approx(0, abs=0.1)
    assert pair_shop.unserved() == {}
    assert not [item for item in pair_shop.listed(count=200) if item.startswith("made-up")]


def test_two_shoppers_with_dates_years_ahead_neither_move_the_clock_nor_top_the_best_sellers(pair_shop):
    pair_shop.send(purchase(f"wrong{n}", "o", ["tea", "honey"], day(2000)) for n in range(2))
    assert clock_day(pair_shop) == pytest.approx(0, abs=0.1)
    assert "tea" not in pair_shop.listed(count=50)


def test_publishing_a_click_file_that_is_sorted_by_customer_after_training_on_it_changes_nothing():
    log = [*paired_orders(600, -PAIR_SHOP_DAYS, PAIR_SHOP_DAYS), *clicks_by_customer(150, -9, 9)]
    shop = LearningShop().train(log)
    before, now = shop.counts(), shop.recommender.now
    shop.send(log).retrain()
    assert (shop.counts(), shop.recommender.now) == (before, now)
    assert shop.unserved() == {}


def test_a_log_sorted_by_customer_gives_the_counts_of_one_in_time_order():
    log = [*paired_orders(1500, -365, 365), *clicks_by_customer(100, -9, 9)]
    by_time = LearningShop().send(sorted(log, key=lambda event: event["ts"]))
    by_customer = LearningShop().send(sorted(log, key=lambda event: event["user_id"]))
    assert by_customer.counts() == about(by_time.counts())
    assert by_customer.recommender.now == by_time.recommender.now


def test_fourteen_months_of_older_orders_expire_nothing_and_weigh_as_old_orders(pair_shop):
    discontinued = {f"old-a{n}": f"old-b{n}" for n in range(20)}
    backfill, now = paired_orders(3000, -450, 425, discontinued, "older"), pair_shop.recommender.now
    pair_shop.send(backfill).retrain()
    assert (pair_shop.recommender.now, pair_shop.unserved()) == (now, {})
    assert pair_shop.counts() == about(LearningShop().send([*backfill, *pair_shop_orders()]).counts())
    assert not [item for item in pair_shop.listed() if item.startswith("old")]


def test_an_order_counts_half_for_each_half_life_of_its_age():
    today = [purchase(f"u{n}", "o", ["bread"], day(0)) for n in range(3)]
    counts = LearningShop().send([*today, purchase("late", "o", ["tea", "honey"], day(-60))]).counts()
    assert counts["bread", "sales_2d"] == about(3)
    assert [counts["tea", field] for field in ("orders", "sales_60d", "sales_12d")] == about([1, 1 / 2, 1 / 32])
    assert counts["tea", "honey", "recent"] == about(1 / 2)


@pytest.mark.parametrize("gap", [30, 5 * 365], ids=["a quiet month", "five years"])
def test_after_a_gap_the_pairings_are_served_and_the_first_orders_count_in_full(pair_shop, gap):
    before = pair_shop.counts()
    pair_shop.send(purchase(f"u{n}", "o", ["tea", "honey"], day(gap)) for n in range(12))
    assert pair_shop.unserved(PAIRINGS | {"tea": "honey"}) == {}
    after = pair_shop.retrain().counts()
    assert pair_shop.unserved(PAIRINGS | {"tea": "honey"}) == {}
    assert [after["tea", "sales_2d"], after["tea", "honey", "recent"]] == about([12, 12])
    assert after["a1", "sales_60d"] == about(before["a1", "sales_60d"] * 2 ** (-gap / 60))
    assert after["a1", "b1", "orders"] == 30


@pytest.mark.parametrize("whole", [False, True], ids=["from deltas", "from a whole version"])
def test_weights_that_wait_for_the_clock_survive_a_restart_and_count_once(pair_shop, whole):
    early = [purchase("first", "o", ["tea", "honey"], day(30)), view("second", "tea", day(30))]
    assert pair_shop.send(early).counts()["tea", "sales_60d"] == 0
    if whole:
        pair_shop.patches = [pair_shop.trainer.snapshot()]
    pair_shop.restart().send([purchase("third", "o", ["bread"], day(30))])
    counts = pair_shop.restart().send([purchase("fourth", "o", ["bread"], day(30))]).counts()
    assert [counts["tea", "sales_60d"], counts["tea", "honey", "recent"], counts["tea", "clicks_2d"]] == about([1] * 3)


def test_one_shopper_who_orders_on_every_day_of_a_gap_expires_nothing(pair_shop):
    pair_shop.send(purchase("tester", f"o{n}", ["sample"], day(n)) for n in range(1, 441))
    pair_shop.send(purchase(f"u{n}", "o", ["tea", "honey"], day(441)) for n in range(3))
    assert pair_shop.retrain().unserved() == {}


def test_an_item_outside_the_catalogue_falls_idle_after_so_many_days_of_trade():
    shop = LearningShop(item_idle_days=10).send(purchase(f"u{n}", "o", ["tea", "honey"], day(0)) for n in range(3))

    def trade(days):
        shop.send(purchase(f"u{n}", f"o{when}", ["tea"], day(7 * when)) for when in days for n in range(3))

    trade(range(1, 11))
    assert shop.listed("tea") == ["honey"]
    trade([11])
    assert shop.listed("tea") == []


def test_orders_with_no_real_times_are_learned_and_then_count_as_old():
    """A file of baskets has no times, so its rows are dated in 1970."""
    shop = LearningShop().send(order | {"ts": n} for n, order in enumerate(paired_orders(1200, 0, 1)))
    assert shop.unserved() == {}
    shop.send(purchase(f"u{n}", "o", ["tea", "honey"], day(0)) for n in range(12))
    assert shop.unserved(PAIRINGS | {"tea": "honey"}) == {}
    assert set(shop.listed()[:2]) == {"tea", "honey"}
