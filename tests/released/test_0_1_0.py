"""What Sidecart 0.1.0 stored opens whole.

0.1.0.tar.xz is a small shop, stopped in mid-trade: its model store, the state folders of a worker, the learner and a
replay, and its Kafka broker's folder, since stored positions count only in the very topics that they were taken in.
recorded.json, in the archive, has the events and what that release made of them. record.py wrote it all.
"""

import base64
import json
import tarfile
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import pytest

from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.ranking import weights
from sidecart.models.ranking.scoring import FEATURES
from sidecart.models.satisfaction.model import Satisfaction
from sidecart.models.trainer import Trainer
from sidecart.streams.engine import codec
from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.runtime.releases import Releases
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import route_to_newest
from sidecart.streams.store.versions import ModelStore
from tests.support import events
from tests.support.reference import parsed, restored
from tests.support.shop import Broker, Shop

ARCHIVE = Path(__file__).with_name("0.1.0.tar.xz")
NEW_PAIRING = [events.purchase(f"later{n}", f"later{n}", ["coffee-0", "biscuits"], 60_000 + n) for n in range(12)]


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def recorded(folder):
    return json.loads((folder / "recorded.json").read_text())


@pytest.fixture
def old_broker(folder):
    broker = Broker(folder / "kafka", "log.retention.ms=-1")
    yield broker
    broker.child.kill()


@pytest.fixture
def old_shop(old_broker, folder, recorded):
    shop = Shop(old_broker, folder)
    shop.configure(**recorded["settings"], idle_days=1e6)  # Nobody expires, however old the archive gets.
    yield shop
    shop.close()


def lists_from(model, log):
    """Each shopper's last list, from the workers' engine."""
    lists = dict(Simulation.from_store(Settings(model=str(model), frozen=True)).run(parsed(log)))
    return {user_id: json.loads(msgspec.json.encode(listed)) for user_id, listed in lists.items() if listed}


def items_of(listed):
    return [pick["item_id"] for pick in listed["items"]]


def assert_holds(found, expected):
    """`found` has every value of `expected`. It may have fields that were added since."""
    if isinstance(found, msgspec.Struct):
        found = msgspec.structs.asdict(found)
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == expected


def assert_every_fact_is_kept(changelog, recorded):
    for user_id, facts in recorded["shoppers"].items():
        key = codec.shopper_key(user_id)
        shopper = restored(user_id, changelog.get(key + codec.HEAD), changelog.get(key + codec.PAST))
        assert_holds({name: getattr(shopper, name) for name in facts}, facts)


def tally_of(model):
    return next(ModelStore(str(model)).sound()).provenance.tally


@pytest.mark.parametrize("store", ["model", "model-with-embedding"])
def test_the_model_leads_its_lists_with_the_items_that_it_did(folder, recorded, store, monkeypatch):
    # This feature has a fixed weight and is newer than the model, so it would reorder the lists.
    monkeypatch.setattr(weights, "_PRIORS", weights._PRIORS * [feature.name != "sure_lift" for feature in FEATURES])
    lists = lists_from(folder / store, recorded["live"])
    assert lists.keys() == recorded["lists"][store].keys()
    # The rest of a list may differ, since variety and the weights of a cart's lines are not stored with the model.
    pairs = [(items_of(lists[user_id]), listed) for user_id, listed in recorded["lists"][store].items()]
    assert np.mean([items_of(old)[0] in new[:3] for new, old in pairs]) > 0.9
    assert np.mean([items_of(old)[0] == new[0] for new, old in pairs if len(old["anchors"]) == 1]) > 0.9


@pytest.mark.parametrize("store", ["model", "model-with-embedding"])
def test_the_learner_keeps_its_tally_learns_no_order_again_and_writes_a_version_that_is_served(folder, recorded, store):
    model, before = folder / store, tally_of(folder / store)
    releases = Releases(Settings(model=str(model)))
    assert releases.trainer.tally() == before
    learned = recorded["past"] + (recorded["live"] if store == "model" else [])
    releases.learn(training_events_from(parsed(event for event in learned if event["type"] == "purchase"))[1])
    assert releases.trainer.tally() == before
    releases.learn(training_events_from(parsed(NEW_PAIRING))[1])
    releases.publish(releases.prepare(last=True), releases.bookmark, [])
    assert tally_of(model)["orders"] == before["orders"] + len(NEW_PAIRING)
    lists = lists_from(model, [events.view(anchor, anchor, 70_000) for anchor in ("biscuits", "pasta-0")])
    assert items_of(lists["biscuits"])[0] == "coffee-0"
    assert "sauce-0" in items_of(lists["pasta-0"])[:3]


@pytest.mark.parametrize("store", ["model", "model-with-embedding"])
def test_the_learner_keeps_every_row_of_its_embedding_and_satisfaction_models(folder, store):
    patches = route_to_newest(ModelStore(str(folder / store))).patches
    stored = defaultdict(dict)
    for tensors in (patch.tensors for patch in patches):
        for name in (key.removesuffix(".rows") for key in tensors if key.endswith(".rows")):
            stored[name].update(zip(tensors[f"{name}.rows"].tolist(), tensors[name].tolist(), strict=True))
    assert stored["learner/memory"]
    assert stored["learner/satisfaction/learner/shoppers" if store == "model" else "learner/embedding/vectors"]
    restored = Trainer.restore(patches).snapshot().tensors
    for old_name, rows in stored.items():
        name = old_name.replace("/learner/", "/").replace("learner/memory", "learner/poincare/memory")
        if f"{name}/text" in restored:
            values = msgspec.msgpack.decode(restored[f"{name}/text"].data)
        else:
            values = restored[f"{name}/values"].tolist()
        assert {row: values[row] for row in rows} == rows, name


def test_changelog_records_give_back_every_fact_of_every_shopper(recorded):
    changelog = {base64.b64decode(record["key"]): base64.b64decode(record["value"]) for record in recorded["changelog"]}
    assert_every_fact_is_kept(changelog, recorded)


def test_a_worker_the_learner_and_a_replay_carry_on_where_the_release_stopped(folder, recorded, old_shop):
    shop = old_shop
    answered = len(list(shop.records(shop.names.output)))
    shop.start("worker")
    shop.start("learner")
    shop.send(*NEW_PAIRING)
    shop.settle()
    shop.settle(learner=True)
    assert len(list(shop.records(shop.names.output))) == answered + len(NEW_PAIRING), "no event is answered twice"
    assert tally_of(folder / "model")["orders"] == recorded["tally"]["orders"] + len(NEW_PAIRING)
    assert_every_fact_is_kept(shop.latest(shop.names.changelog), recorded)

    def follows_the_learner():
        shop.send(events.view("stranger", "biscuits", 70_000))
        return items_of(shop.lists().get("stranger", {"items": []}))[:1] == ["coffee-0"]

    shop.until(follows_the_learner)

    # The worker adds to what its RocksDB folder holds, and not to an empty shopper.
    shop.send(events.other("profile", "u3", 80_000, attributes={"region": "new"}))
    shop.settle()
    recorded["shoppers"]["u3"]["profile"] = {"attributes": {"region": "new"}}
    assert_every_fact_is_kept(shop.latest(shop.names.changelog), recorded)

    # Records that the release left on the repartition topic are applied again, which changes nothing.
    for record in recorded["moves"]:
        shop.producer.produce(shop.names.repartition, base64.b64decode(record["value"]), partition=record["partition"])
    shop.producer.flush()
    shop.settle()
    assert not list(shop.records(shop.names.dead_letters))
    assert_every_fact_is_kept(shop.latest(shop.names.changelog), recorded)

    shop.run("replay", "--name", "again", "--state", folder / "replay")
    replayed = shop.lists(f"{shop.names.output}-again")
    assert replayed.keys() == recorded["lists"]["model"].keys(), "it ends where its plan does"


@pytest.mark.parametrize("name", ["poincare", "item2vec"])
def test_a_saved_embedding_has_its_vectors_and_goes_on_learning(folder, recorded, name):
    embedding, expected = Embedding.load(folder / f"embedding-{name}"), recorded["embeddings"][name]
    assert {item: embedding.vector(item).tolist() for item in embedding.items} == expected["vectors"]
    assert [near.item_id for near in embedding.nearest("gin-0", 3)] == expected["nearest"]
    assert [near.item_id for near in embedding.for_user("regular0", 3)] == expected["for_user"]
    assert "limes" in embedding.update([["gin-0", "limes"]] * 9)


def test_a_saved_satisfaction_model_predicts_what_it_did(folder, recorded):
    expected = recorded["satisfaction"]
    forecast = Satisfaction.load(folder / "satisfaction").predict("regular0", expected["items"])
    np.testing.assert_allclose(forecast.probability, expected["probability"], atol=1e-5)
    np.testing.assert_allclose(forecast.score, expected["score"], atol=1e-5)
