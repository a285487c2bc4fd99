"""Counts outlive what happens to the catalogue."""

import random

import pytest

from sidecart.models.shop import Query
from tests.support.events import ITEMS, PAIRS, T0, history, item, purchase, traffic
from tests.support.learning import PAIRINGS, LearningShop, day, paired_orders, picks

ENTRIES = [event for event in history() if event["type"] == "item"]
ORDERS = [event for event in history() if event["type"] == "purchase"]


def kinds_that_follow_new_items(shop, category_of=lambda entry: entry["category"]):
    """An item that has never sold can only be served through its category's links."""
    entries = [item(f"{kind}-new") for kind in PAIRS]
    shop.send(entry | {"category": category_of(entry)} for entry in entries)
    firsts = {kind: picks(shop.recommender, f"{kind}-new")[0] for kind in PAIRS}
    return {kind: pick.item_id.partition("-")[0] for kind, pick in firsts.items() if pick.reason != "popular"}


@pytest.mark.usefixtures("eager_sweep")
def test_half_the_catalogue_is_retired_and_restored_with_its_counts(pair_shop):
    entries = [{"type": "item", "item_id": id_, "title": id_} for pair in PAIRINGS.items() for id_ in pair]
    before = pair_shop.send(entries).counts()
    for partner in PAIRINGS.values():
        pair_shop.trainer.retire(partner)
    pair_shop.retrain().restart()
    assert not set(pair_shop.listed("a1", count=200)) & set(PAIRINGS.values())
    assert pair_shop.send(entries).counts() == before
    assert pair_shop.unserved() == {}


def test_an_item_that_is_retired_before_its_orders_are_read_is_not_listed():
    shop = LearningShop()
    shop.trainer.retire("honey")
    assert shop.send(purchase(f"u{n}", "o", ["tea", "honey"], day(0)) for n in range(12)).listed("tea") == []


@pytest.mark.parametrize("batch", [100, 1], ids=["at once", "one by one"])
def test_orders_that_are_read_before_their_items_entries_still_link_the_categories(batch):
    shop = LearningShop().send(ORDERS)
    for first in range(0, len(ENTRIES), batch):
        shop.send(ENTRIES[first : first + batch])
    assert kinds_that_follow_new_items(shop) == PAIRS


@pytest.mark.parametrize("batch", [100, 1], ids=["at once", "one by one"])
def test_renamed_categories_keep_their_links(batch):
    def renamed(entry):
        return [level.title() for level in entry["category"]]

    unsold = [item(f"{kind}-unsold") for pair in PAIRS.items() for kind in pair]
    shop, entries = LearningShop().send([*unsold, *ENTRIES, *ORDERS]), [*unsold, *ENTRIES]
    for first in range(0, len(entries), batch):
        shop.send(entry | {"category": renamed(entry)} for entry in entries[first : first + batch])
    assert kinds_that_follow_new_items(shop, renamed) == PAIRS


def test_a_shops_first_new_item_is_listed_with_its_partner_and_near_the_top_of_no_other_list():
    """The ranker has never been trained on a candidate with so little evidence."""
    shop = LearningShop().train(history()).send([*history(), *traffic(1, 3000, 100)]).retrain()
    shop.send(purchase(f"tester{n}", "o", ["gin-0", "limes"], 40_000 + 1000 * n) for n in range(12))
    assert "limes" in shop.listed("gin-0")
    anchors = [anchor for anchor in ITEMS if not anchor.startswith(("gin", "tonic"))]
    for user in ("stranger", "regular1", "regular7"):
        visit = shop.shoppers[user].visit(T0 + 60_000)
        lists = shop.recommender.recommend([Query((anchor,), visit) for anchor in anchors])
        assert "limes" not in {pick.item_id for listed in lists for pick in listed[:3]}


def test_a_rush_of_ordinary_orders_leaves_the_pairings_in_place(pair_shop):
    assert pair_shop.send(paired_orders(1500, 0, 0.001, name="sale")).unserved() == {}


def test_renaming_the_categories_again_and_again_makes_no_staple_a_complement():
    rng, entries = random.Random(0), [*ENTRIES, item("bananas")]
    orders = [
        order | {"items": [*order["items"], {"item_id": "bananas"}]} if rng.random() < 0.9 else order
        for order in ORDERS
    ]
    shop = LearningShop().send([*entries, *orders])
    before = {anchor: shop.listed(anchor)[:2] for anchor in ITEMS}
    for year in range(3):
        shop.send(entry | {"category": [f"{level} {year}" for level in entry["category"]]} for entry in entries)
    assert "bananas" not in {item_id for listed in before.values() for item_id in listed}
    assert "bananas" not in {item_id for anchor in ITEMS for item_id in shop.listed(anchor)[:2]}
