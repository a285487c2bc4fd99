"""What the learner lets through to the workers, and how both fare when the store is changed under them."""

import asyncio
import itertools
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from sidecart.models.recommender import Recommender
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Past, Query, Visit
from sidecart.models.tables.finite import float_arrays, is_finite
from sidecart.models.trainer import Trainer
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.errors import SidecartError
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.runtime import gate
from sidecart.streams.runtime import releases as module
from sidecart.streams.runtime.model_follower import ModelFollower
from sidecart.streams.runtime.releases import Releases
from sidecart.streams.settings import Settings
from sidecart.streams.store import tensors, unpacked, writer
from sidecart.streams.store.loading import route_to_released
from sidecart.streams.store.pruning import prune
from sidecart.streams.store.versions import NOT_FINITE, ModelStore, Provenance, Superseded
from tests.support import events
from tests.support.reference import parsed

hours = itertools.count()


@pytest.fixture
def model(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SETTLE_SECONDS", 0)
    monkeypatch.setitem(globals(), "hours", itertools.count())
    return shutil.copytree(trained, tmp_path / "model")


@pytest.fixture
def releases(model):
    return learner_on(model)


def learner_on(model):
    return Releases(Settings(model=str(model)))


def training_events_of(log):
    return training_events_from(parsed(log))[1]


def new_orders(count):
    """Trade as in `events.history`, an order an hour, that no model has seen."""
    return training_events_of(
        events.purchase(f"shopper{hour}", "o", events.basket(random.Random(hour), hour % 4), hour * 3_600_000)
        for hour in itertools.islice(hours, count)
    )


def trade(releases, orders, versions=1):
    for _ in range(versions):
        releases.learn(new_orders(orders))
        releases.publish(releases.prepare(), {}, [])


def refreshed(releases, name):
    releases.learn(training_events_of([events.purchase(name, name, ["gin-0", name])]))
    return releases.prepare()


def ignorant():
    trainer = Trainer(ModelSettings())
    trainer.learn(training_events_of(events.purchase(f"u{n}", "o", ["tea", "honey"]) for n in range(9)))
    trainer.refresh()
    return trainer


def lose_all_that_was_learned(releases, unseen=()):
    releases.trainer = ignorant()
    releases.publish(releases.trainer.snapshot(), {}, [gate.probe(o.user_id, o.event, o.before) for o in unseen])


def in_use(model):
    return ModelStore(str(model)).released().name


def follower_of(model, **settings):
    lists = ListMaker(10, "auto")
    return ModelFollower(Settings(model=str(model), **settings), lists), lists


def first_for(lists, anchor):
    return lists.model.recommender.recommend([Query((anchor,), Visit(events.T0, Past()))])[0][0].item_id


def test_ordinary_versions_are_scored_and_released_and_the_baseline_follows_them(releases, model):
    trade(releases, 50, versions=8)
    assert (in_use(model), releases.head.parent) == ("v9", 8)
    assert releases.head.provenance.score > 0.3
    assert ModelStore(str(model)).baseline().number > 1


def test_a_worse_version_never_goes_live_when_enough_orders_are_waiting(releases, model):
    lose_all_that_was_learned(releases, unseen=new_orders(30))
    assert in_use(model) == "v1"
    assert "fell from" in releases.head.provenance.held_back


def test_in_a_quiet_shop_the_scores_add_up_until_workers_are_sent_back_to_the_baseline(releases, model):
    trade(releases, 1)
    lose_all_that_was_learned(releases)
    releases.trainer.learn = lambda training_events: None  # Or this small shop would be learned again at once.
    for _ in range(4):
        assert in_use(model) == releases.head.name
        releases.learn(new_orders(5))
        releases.publish(releases.trainer.snapshot(), {}, [])
    prune(ModelStore(str(model)), newest=1)
    assert in_use(model) == "v1"


def test_a_hold_outlasts_a_restart_and_ends_when_new_orders_show_the_model_to_be_good(releases, model):
    lose_all_that_was_learned(releases, unseen=new_orders(30))
    releases = learner_on(model)
    trade(releases, 1)
    assert (in_use(model), bool(releases.head.provenance.held_back)) == ("v1", True)
    trade(releases, 200, versions=4)
    assert in_use(model) == releases.head.name


def test_a_hold_ends_after_a_day_even_if_no_order_comes(releases, model, monkeypatch):
    lose_all_that_was_learned(releases, unseen=new_orders(30))
    monkeypatch.setattr(gate, "LONGEST_HOLD_SECONDS", 0)
    releases.publish(refreshed(releases, "limes"), {}, [])
    assert in_use(model) == "v3"


def test_versions_flow_when_many_items_sell_out_even_while_orders_for_them_still_arrive(releases, model):
    trade(releases, 200)
    for second in events.PAIRS.values():
        for n in range(3):
            releases.trainer.restock(f"{second}-{n}", False, None)
    trade(releases, 200, versions=3)
    assert not [v.name for v in ModelStore(str(model)).sound() if v.provenance.held_back]


def test_a_few_test_orders_of_a_new_item_do_not_put_it_on_other_lists_or_stop_versions(releases, model):
    trade(releases, 50)
    releases.learn(
        training_events_of(events.purchase(f"tester{n}", "o", ["gin-0", "limes"], 50 * 3_600_000) for n in range(12))
    )
    releases.publish(releases.prepare(last=True), {}, [])
    assert first_for(follower_of(model)[1], "pasta-1").startswith("sauce")
    trade(releases, 50, versions=4)
    assert not [v.name for v in ModelStore(str(model)).sound() if v.provenance.held_back]


def test_orders_that_were_trained_on_or_are_sent_twice_are_no_test(releases):
    releases.learn(training_events_of(events.history()))
    releases.learn(new_orders(1) * 50)
    releases.publish(releases.prepare(), {}, [])
    assert releases.head.provenance.score is None


def spoil(trainer, table):
    """A snapshot with a NaN in one row of this table."""
    snapshot = trainer.snapshot()
    for values in float_arrays(f"{table}/values", snapshot.tensors[f"{table}/values"]):
        values[-1 if len(values) == 1 else 1] = np.nan
    return snapshot


@pytest.mark.parametrize("table", ["feature_weights", "ranker_layers", "encoder", "vectors", "nodes", "poincare"])
def test_a_nan_in_any_table_is_held_back_and_the_learner_recovers_with_all_its_orders(releases, model, table):
    trade(releases, 5)
    spoiled = spoil(releases.trainer, table)
    releases.trainer = Trainer.restore([spoil(releases.trainer, table)])
    releases.publish(spoiled, {}, [])
    trade(releases, 5)
    store = ModelStore(str(model))
    assert (store.named("v3").provenance.held_back, in_use(model)) == (NOT_FINITE, "v5")
    assert all(map(is_finite, route_to_released(store).patches))
    assert store.released().provenance.tally["orders"] == 610
    assert first_for(follower_of(model)[1], "gin-0").startswith("tonic")


def test_a_learner_that_starts_on_a_nan_mends_it_without_waiting_for_an_event(releases, model):
    store, good = ModelStore(str(model)), releases.trainer.snapshot().tensors["ranker_layers/values"]
    store.write(spoil(releases.trainer, "ranker_layers"), None, Provenance("learner", held_back=NOT_FINITE))
    releases = learner_on(model)
    assert releases.due
    releases.publish(releases.prepare(), {}, [])
    assert in_use(model) == "v3"
    np.testing.assert_array_equal(releases.trainer.view().tensors["ranker_layers/values"], good)


def test_when_the_store_is_swapped_the_worker_and_the_learner_move_to_the_new_model(releases, model, tmp_path):
    follower, lists = follower_of(model)
    ModelStore(str(tmp_path / "next")).write(ignorant().snapshot(), None, Provenance("train"))
    model.rename(tmp_path / "old")
    (tmp_path / "next").rename(model)
    with pytest.raises(Superseded):
        trade(releases, 1)
    trade(learner_on(model), 1)
    asyncio.run(follower.poll())
    assert (lists.version, first_for(lists, "tea")) == ("v2", "honey")


def test_when_a_backup_is_restored_the_worker_and_the_learner_go_back_to_it(releases, model, trained):
    trade(releases, 1, versions=2)
    follower, lists = follower_of(model)
    shutil.rmtree(model)
    shutil.copytree(trained, model)
    asyncio.run(follower.poll())
    assert lists.version == "v1"
    with pytest.raises(Superseded):
        trade(releases, 1)


@pytest.mark.parametrize("lost", ["", "tensors", "versions"])
def test_when_the_store_is_deleted_an_idle_learner_writes_its_model_whole(releases, model, monkeypatch, lost):
    trade(releases, 3)
    follower, lists = follower_of(model)
    shutil.rmtree(model / lost)
    asyncio.run(follower.poll())
    assert lists.version == "v2"
    monkeypatch.setattr(writer, "CHECK_SECONDS", 0)
    monkeypatch.setattr(writer, "LISTING_SECONDS", 0)
    assert releases.due
    releases.publish(releases.prepare(), {}, [])
    trade(releases, 1)
    asyncio.run(follower.poll())
    assert (lists.version, learner_on(model).trainer.tally()["orders"]) == ("v4", 604)


def test_a_delta_is_never_written_onto_a_store_that_was_deleted_a_moment_ago(releases, model):
    patch = refreshed(releases, "limes")
    shutil.rmtree(model)
    releases.publish(patch, {}, [])
    assert learner_on(model).trainer.tally()["orders"] == 601


def test_a_worker_keeps_its_model_through_an_outage_of_s3_and_then_follows_again(trained, s3):
    source = ModelStore(str(trained))
    ModelStore(s3.url).write(source.read(source.released(), learning=True), None, Provenance("train"))
    releases, (follower, lists) = learner_on(s3.url), follower_of(s3.url)
    with s3.outage():
        asyncio.run(follower.poll())
    assert first_for(lists, "gin-0").startswith("tonic")
    trade(releases, 1)
    asyncio.run(follower.poll())
    assert lists.version == "v2"


def test_a_mistyped_store_is_named_and_waited_for_until_a_learner_creates_it(tmp_path, caplog):
    follower, _ = follower_of(tmp_path / "modle")
    asyncio.run(follower.poll())
    assert not follower.store_found.is_set()
    assert f"there is no model store at {tmp_path / 'modle'}" in caplog.text
    with pytest.raises(SidecartError, match="no model store"):
        follower_of(tmp_path / "modle", frozen=True)
    learner_on(tmp_path / "modle")
    asyncio.run(follower.poll())
    assert follower.store_found.is_set()


def test_a_new_pairing_is_released_in_the_middle_of_a_retraining_which_then_finishes(releases, monkeypatch):
    monkeypatch.setattr(module, "LONGEST_SPELL", 1e-6)
    releases.learn(
        training_events_from(parsed(events.purchase(f"u{n}", "o", ["gin-0", "tonic-0"]) for n in range(300)))[1]
    )
    releases._retrain_overdue = 0
    releases.train()
    interim = refreshed(releases, "limes").tensors
    assert "names/text" in interim
    assert not [name for name in interim if name.startswith(("encoder/", "learner/network/"))]
    assert "encoder/values" in releases.prepare(last=True).tensors


def test_a_quiet_shop_retrains_ever_more_rarely_and_a_busy_one_at_every_chance(model, monkeypatch):
    clock, begun = SimpleNamespace(now=0), []
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    releases, order = learner_on(model), new_orders(1)
    releases.trainer.learn = lambda training_events: None
    releases.trainer.retraining = lambda: begun.append(clock.now) or iter([None])
    for clock.now in range(5, 2000, 5):
        releases.learn(order * (1 if clock.now < 1950 else 100))
        releases.train()
    assert begun == [5, 25, 50, 100, 200, 400, 800, 1400, 1960, 1980]


def test_the_catalogue_sent_again_writes_no_version(releases):
    products = training_events_from(parsed(events.history()))[0]
    assert len(products) > 10
    for product in products:
        releases.trainer.describe(product)
    assert releases.prepare() is None


def test_a_worker_takes_up_the_mapped_restatement_with_the_same_lists_and_stock(releases, tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "LARGE_BYTES", 0)
    monkeypatch.setattr(unpacked, "FOLDER", tmp_path / "unpacked")
    store, follower = ModelStore(str(tmp_path / "model")), Recommender()
    start = route_to_released(store)
    follower.apply(*start.patches)
    follower.stock("tonic-0", None)
    for name, longest in (("limes", 1), ("ice", 300)):
        monkeypatch.setattr(writer, "LONGEST_CHAIN", longest)
        releases.publish(refreshed(releases, name), {}, [])
    store.poll()
    patches = route_to_released(store, start.version).patches
    assert [(patch.whole, patch.restates) for patch in patches] == [(False, False), (True, True), (False, False)]
    follower.prepare(patches)
    for patch in patches:
        follower.apply(patch)
    newcomer = Recommender()
    newcomer.stock("tonic-0", None)
    for patch in route_to_released(store).patches:
        newcomer.apply(patch)
    queries = [Query((anchor,), Visit(events.T0, Past())) for anchor in ("gin-0", "limes", "ice")]
    assert follower.recommend(queries) == newcomer.recommend(queries)
    assert "tonic-0" not in [pick.item_id for pick in follower.recommend(queries)[0]]
    assert np.shares_memory(follower._model.vectors.rows, patches[1].tensors["vectors/values"])
