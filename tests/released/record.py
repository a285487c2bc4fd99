"""Writes 0.1.0.tar.xz: what a shop had stored after running Sidecart 0.1.0, and what that release made of it.

This script is written against that release, commit bd1f79e, and runs only in a checkout of it:

    cd CHECKOUT && python - ARCHIVE < record.py

The archive is never written again. A later release that changes a stored format adds an archive of its own.
"""

import base64
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import msgspec

from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.satisfaction.model import Satisfaction
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore
from tests.support import events
from tests.support.reference import parsed, states_of
from tests.support.shop import Broker, Shop

LOGS = ("views", "cart_moves", "orders", "refunds", "engagements", "aliases")
# RocksDB's logs and options name paths of the machine, and it opens without them. The rest is written at each start.
LEFT_OUT = ("LOG*", "OPTIONS-*", "member", "server.properties", "broker.log")


def shop_events():
    """The events for `train`, and the live ones that follow them."""
    catalogue = [
        events.item(item_id, brand=f"brand{n % 3}", price=1.5 + n % 7, attributes={"organic": n % 2 == 0})
        for n, item_id in enumerate(events.ITEMS)
    ]
    past = catalogue + [event for event in events.history() if event["type"] != "item"]
    live = events.traffic(seed=1, count=1500, users=60)
    live += [
        events.other("engagement", f"u{n}", 20_000 + n, item_id="gin-3", signal="rating", value=1) for n in range(3, 9)
    ]
    live += [events.item("limes"), events.item("milk-3", in_stock=False)]
    live += [events.purchase("newcomer", "first", ["gin-0", "limes"], 30_000)]
    return past, catalogue + live


def plain(fact):
    return fact and msgspec.structs.asdict(fact)


def facts_of(shopper):
    found = {name: [plain(fact) for fact in getattr(shopper, name)] for name in LOGS}
    found |= {"profile": plain(shopper.profile), "merged": plain(shopper.merged)}
    return found | {"erased": shopper.erased, "cart": list(shopper.cart)}


def raw_records(shop, topic):
    def text(data):
        return data and base64.b64encode(data).decode()

    return [{"partition": r.partition(), "key": text(r.key()), "value": text(r.value())} for r in shop.records(topic)]


def run_shop(folder, scratch):
    past, live = shop_events()
    broker = Broker(folder / "kafka")
    shop = Shop(broker, folder, partitions=2, retrain_seconds=2)
    try:
        history = events.write(scratch / "history.jsonl", past)
        shop.run("train", history)
        shop.run("train", history, "--embedding", "item2vec", model=folder / "model-with-embedding")
        shop.create_topics()
        running = [shop.start("worker"), shop.start("learner")]
        for start in range(0, len(live), 400):
            shop.send(*live[start : start + 400])
            shop.settle()
            shop.settle(learner=True)
        for child in running:
            assert shop.stop(child) == 0
        shop.run("replay", "--name", "again", "--state", folder / "replay")
        shoppers = Shoppers()
        intake = Intake(shoppers.__getitem__)
        for event in parsed(event for event in live if event["type"] != "item"):
            intake.apply(event)
        assert states_of(shoppers) == shop.states()
        records = {name: raw_records(shop, getattr(shop.names, name)) for name in ("changelog", "moves")}
    finally:
        shop.close()
        broker.child.stop()
    for log in folder.glob("*.log"):
        log.unlink()
    newest = next(ModelStore(shop.settings.model).sound())
    assert not newest.provenance.held_back
    return {
        "settings": {name: value for name, value in shop.values.items() if name.endswith("_topic") or name == "group"},
        "past": past,
        "live": live,
        "version": newest.name,
        "tally": newest.provenance.tally,
        "lists": {name: lists_from(folder / name, live) for name in ("model", "model-with-embedding")},
        "shoppers": {user: facts_of(shopper) for user, shopper in shoppers.items()},
        **records,
    }


def lists_from(model, live):
    """Each shopper's last list."""
    simulation = Simulation.from_store(Settings(model=str(model), frozen=True))
    return {user: rec for user, rec in dict(simulation.run(parsed(live))).items() if rec}


def save_from_python(folder):
    orders = [event for event in events.history() if event["type"] == "purchase"]
    baskets = [[line["item_id"] for line in order["items"]] for order in orders]
    users = [order["user_id"] for order in orders]
    found = {}
    for name in ("poincare", "item2vec"):
        embedding = Embedding(name).fit(baskets, users=users)
        embedding.save(folder / f"embedding-{name}")
        found[name] = {
            "vectors": {item: embedding.vector(item).tolist() for item in embedding.items},
            "nearest": [near.item_id for near in embedding.nearest("gin-0", 3)],
            "for_user": [near.item_id for near in embedding.for_user("regular0", 3)],
        }
    outcomes = [(user, item) for user, basket in zip(users, baskets, strict=True) for item in basket]
    outcomes += [(f"regular{n}", "gin-3", "rating", 1) for n in range(9)] + [("regular1", "milk-1", "refund")]
    satisfaction = Satisfaction().fit(outcomes)
    satisfaction.save(folder / "satisfaction")
    forecast = satisfaction.predict("regular0", events.ITEMS)
    return {
        "embeddings": found,
        "satisfaction": {
            "items": events.ITEMS,
            "probability": forecast.probability.tolist(),
            "score": forecast.score.tolist(),
        },
    }


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


with tempfile.TemporaryDirectory() as temporary:
    scratch = Path(temporary)
    (folder := scratch / "shop").mkdir()
    recorded = run_shop(folder, scratch) | save_from_python(folder)
    (folder / "recorded.json").write_bytes(msgspec.json.encode(recorded))
    shutil.copytree(folder, scratch / "kept", ignore=shutil.ignore_patterns(*LEFT_OUT))
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        archive.add(scratch / "kept", ".", filter=anonymous)
