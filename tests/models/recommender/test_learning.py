"""The slow step, and what must not skew the model."""

import random

import numpy as np
import pytest
import torch

from sidecart.models.learning.baskets import Basket, visit_tokens
from sidecart.models.network.joint import Network
from sidecart.models.ranking.encoder import profile_buckets
from sidecart.models.ranking.ranker import Ranker
from sidecart.models.shop import Click, Past, Query, Visit
from sidecart.models.tables.history import order_rows, pack
from sidecart.models.tables.layout import TOKENS

DAY = 86_400_000


def test_a_handful_of_orders_changes_the_encoder_from_nothing_and_again(empty):
    for turn in range(2):
        for n in range(5):
            empty.buy(f"u{n}", "tea", f"honey{turn}")
        empty.refresh(retrain=True)
    first, second = (patch.tensors["encoder/values"] for patch in empty.patches)
    assert first.any()
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("personal", ["transformer", "average", "projection", "none"])
def test_the_served_user_encoder_equals_the_trained_one(make_shop, personal):
    shop = make_shop(personal=personal).groceries(60).refresh(retrain=True)
    model, vectors = shop.trainer._model, shop.trainer._spaces.vectors
    orders = tuple(training_event.event for training_event in shop.training_events)
    for past in (Past(), Past(orders[:3], profile={"age": 41, "region": "N"}), Past(orders)):
        looked_up = order_rows(past.orders, model.names)
        ranker, views = Ranker(model, None), (Click(shop.now, "view", "gin-0"),)
        ranker.rank([Query(("pasta-1",), Visit(shop.now, past, views))], 10, False, "complements")
        served, rows = ranker._work[0], model.names.rows
        order, history = pack(0, [rows["pasta-1"]]), tuple(looked_up.packed[1 - TOKENS :])
        baskets = [Basket("", order, history, tuple(profile_buckets(past.profile)), (rows["gin-0"],))]
        visits = visit_tokens(model.arrays(), baskets, np.array([[0, rows["pasta-1"], 0]]), np.random.default_rng(0))
        with torch.no_grad():
            emphasis, taste = vectors.network.users(vectors.batches.users(baskets), [0], torch.tensor(visits))
        np.testing.assert_allclose([served["emphasis"], served["taste"]], [emphasis[0], taste[0]], atol=1e-4)
        assert model.encoder.rows["visit"].any() == (personal != "none")
        assert served["taste"].any() == (personal != "none")


@pytest.mark.parametrize("spoil", [lambda loss: loss * torch.nan, lambda loss: -loss], ids=["not finite", "worse"])
def test_a_retraining_that_goes_wrong_is_undone(learned, monkeypatch, spoil):
    loss = Network.loss
    monkeypatch.setattr(Network, "loss", lambda *arguments: spoil(loss(*arguments)))
    changed = learned.groceries(450).refresh(retrain=True).patches[-1].tensors
    assert "links/values" in changed
    assert not [name for name in changed if name.startswith(("encoder/", "learner/network/"))]


def test_the_ranker_learns_from_the_stream_what_the_prior_lacks(empty):
    """Shoppers never take the same flavour twice running, where the prior expects a habit."""
    rng, last = random.Random(0), {}
    for n in range(900):
        user, dish = f"u{rng.randrange(40)}", f"dish{n % 5}"
        last[user, dish] = rng.choice([flavour for flavour in range(3) if flavour != last.get((user, dish))])
        empty.buy(user, dish, f"{dish}-flavour{last[user, dish]}", after=DAY // 4)
        if n % 50 == 49:
            empty.refresh()

    def repeated():
        return np.mean([empty.shown(dish, user=user)[0].endswith(str(had)) for (user, dish), had in last.items()])

    before = repeated()
    empty.refresh(retrain=True)
    assert repeated() < 0.06 < before


def test_a_bot_and_a_huge_order_do_not_skew_the_lists(counted):
    before = counted.shown("pasta-0")[:2]
    for _ in range(3000):
        counted.buy("bot", "pasta-0", "spam", after=10)
    counted.buy("wholesaler", "pasta-0", *(f"bulk{n}" for n in range(999)))
    assert set(counted.refresh().shown("pasta-0")[:2]) == set(before)
    assert counted.shown()[0] == "bananas"
    assert "spam" not in counted.shown()[:3]


def test_neither_a_stray_timestamp_nor_a_gap_of_years_wipes_out_the_counts(counted):
    counted.buy("traveller", "gin-0", ts=counted.now + 30_000 * DAY)
    counted.now += 3650 * DAY
    for n in range(20):
        counted.buy(f"later{n}", "tea", "honey")
    assert counted.refresh().shown("pasta-0")[0].startswith("sauce")
    assert counted.shown("tea")[0] == "honey"


def test_retired_and_idle_items_stop_being_shown_and_their_rows_are_used_again(empty, monkeypatch):
    monkeypatch.setattr("sidecart.models.counting.sweep.LEAST_ROWS", 64)
    for n in range(100):
        empty.buy(f"u{n}", "tea", f"old{n}")
    empty.refresh().trainer.retire("old0")
    assert {f"old{n}" for n in range(1, 100)} == set(empty.refresh().shown("tea", count=200))
    for n in range(450):
        empty.buy(f"v{n}", "tea", "honey", after=DAY)
    assert empty.refresh().shown("tea") == ["honey"]
    rows = len(empty.refresh(retrain=True).trainer.snapshot().tensors["nodes/values"])
    for n in range(100):
        empty.buy(f"w{n}", "jam", f"new{n % 90}")
    assert {pick.item_id for pick in empty.refresh().picks("tea") if pick.reason == "bought_together"} == {"honey"}
    assert len(empty.trainer.snapshot().tensors["nodes/values"]) == rows


def test_forgetting_a_shopper_drops_their_samples_alone(empty):
    for user in ["ann", "bob"] * 12:
        empty.buy(user, "tea", f"honey{len(empty.training_events) // 4}", "jam", after=9 * DAY)
        empty.refresh()
    by_intent, baskets = empty.trainer._sampler.samples, empty.trainer._spaces.baskets

    def sampled():
        return {user for samples in by_intent.values() for user in samples.records["user"][samples.places()]}

    assert sampled() == {hash("ann"), hash("bob")}
    empty.trainer.forget("ann")
    assert sampled() == {hash("bob")}
    assert {basket.user_id for basket in baskets.kept} == {"bob"}
