"""Events in, recommendations out."""

import json
import socket
import subprocess
import sys
import uuid
from pathlib import Path

from sidecart.streams.store.versions import ModelStore
from tests.support import events
from tests.support.events import cart, item, purchase, view

EXAMPLES = Path(__file__).parents[2] / "examples"


def shown(recommendation):
    return [line["item_id"] for line in recommendation["items"]]


def test_published_events_come_back_as_personal_lists_that_follow_the_catalogue(shop):
    worker = shop.start("worker")
    shoppers = [cart("regular0", "pasta-0", event_id="a"), cart("regular1", "pasta-0", event_id="b")]
    shop.run("publish", events.write(shop.folder / "events.jsonl", events.history() + shoppers))
    shop.settle()
    first, second = shop.list_for("regular0", "a"), shop.list_for("regular1", "b")
    assert (first["anchors"], first["ts"], first["model"]) == (["pasta-0"], events.T0, "v1")
    assert (len(first["items"]), shown(first)[0], first["items"][0]["because"]) == (10, "sauce-0", "pasta-0")
    assert shown(second)[0] == "sauce-1"
    assert not any(item_id.startswith("pasta") for item_id in shown(first))
    assert json.loads(shop.run("tail", "--user", "regular0", "--no-follow").stdout.splitlines()[-1]) == first

    shop.send(item("sauce-0", in_stock=False))
    shop.settle()
    shop.send(view("regular0", "pasta-0", 1, event_id="c"))
    assert "sauce-0" not in shown(shop.list_for("regular0", "c"))

    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", 6066)), "Faust's web server is up"
    assert "another process" in shop.run("worker", ok=False, state=shop.folder / "worker").stderr
    assert shop.stop(worker) == 0
    assert shop.group().members == 0


def test_the_example_producer_and_consumer_work(shop):
    shop.start("worker")
    for script in ("produce.py", "consume.py"):
        topic = shop.names.clicks if script == "produce.py" else shop.names.output
        command = [sys.executable, EXAMPLES / script, shop.broker.address, topic]
        printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert printed.startswith("u1 ['pasta-500g'] ->")
    assert "(popular)" in printed


def test_unreadable_records_are_dead_lettered_with_their_bytes_and_the_next_is_served(shop):
    bad = {
        b"\xff\xfe not json": "JSON",
        json.dumps({"type": "cart", "user_id": "u", "ts": events.T0}).encode(): "item_id",
        json.dumps(cart("u", "gin-0") | {"ts": "2099-01-01T00:00:00Z"}).encode(): "`ts`",
        json.dumps(cart("u" * 200, "gin-0")).encode(): "user_id",
        b"[" * 5000: "nests",
        json.dumps(view("u", "gin-0", padding="x" * 700_000)).encode(): "larger",
    }
    shop.send_raw([(shop.names.clicks, "u", value) for value in bad] + [(shop.names.items, "i", b'{"type":"item"}')])
    shop.send_raw([(shop.names.clicks, "u", json.dumps({"type": "cart", "user_id": "u", "item_id": 7, "event_id": 1}))])
    shop.start("worker")
    assert shop.list_for("u", "1")["anchors"] == ["7"]
    shop.settle()
    letters = {record.value(): dict(record.headers()) for record in shop.records(shop.names.dead_letters)}
    assert letters.pop(b'{"type":"item"}')["topic"].decode() == shop.names.items
    assert letters.keys() == bad.keys()
    for offset, (value, named) in enumerate(bad.items()):
        assert named in letters[value]["reason"].decode()
        assert (letters[value]["topic"].decode(), int(letters[value]["offset"])) == (shop.names.clicks, offset)


def test_from_nothing_the_worker_says_popular_and_then_learns_from_the_stream(new_shop):
    shop = new_shop
    shop.start("worker")
    shop.start("learner")
    shop.until(lambda: "serving" in (shop.folder / "worker.log").read_text())
    shop.send(*(purchase(f"s{n}", f"o{n}", ["tea", "honey"], n) for n in range(6)), purchase("s", "o", ["jam"], 9))
    first = recommended(shop, "never-seen", "jam")
    assert {line["reason"] for line in first["items"]} == {"popular"}
    learned = recommended(shop, "tea", "honey")
    assert (shown(learned)[0], learned["items"][0]["reason"]) == ("honey", "bought_together")


def test_a_new_product_is_recommended_and_the_encoder_changes_without_a_restart(shop):
    shop.start("worker")
    shop.start("learner", retrain_seconds=1)
    shop.send(*events.history())
    shop.settle(learner=True)
    store = ModelStore(shop.settings.model)
    assert store.released().provenance.tally["orders"] == 600, "the history was trained on, and must not count again"

    shop.send(*(purchase(f"regular{n}", f"new{n}", ["gin-0", "limes"], n) for n in range(6)))
    assert recommended(shop, "gin-0", "limes")["model"] != "v1"

    def encoders():
        store.poll()
        patches = map(store.read, store.versions.values())
        return [patch.tensors["encoder/values"].tobytes() for patch in patches if "encoder/values" in patch.tensors]

    shop.until(lambda: (found := encoders())[-1] != found[0])


def recommended(shop, anchor, wanted):
    """Keep viewing the anchor as a new shopper until the item is on the list."""

    def look():
        user = uuid.uuid4().hex
        shop.send(view(user, anchor, 100, event_id="look"))
        found = shop.list_for(user, "look")
        return wanted in shown(found) and found

    return shop.until(look)


def test_a_backlog_is_answered_in_the_order_in_which_things_happened(shop):
    log = [view("u", "gin-0", n, event_id=f"e{n}", padding="x" * 300) for n in range(3000)]
    log[::10] = [purchase("u", f"o{n}", ["tonic-0"], n, event_id=f"e{n}") for n in range(0, 3000, 10)]
    shop.send(*log, producer=shop.new_producer(partitioner="murmur2_random", **{"batch.size": 20_000}))
    shop.start("worker")
    shop.settle()
    assert [json.loads(record.value())["trigger"] for record in shop.records(shop.names.output)] == [
        e["event_id"] for e in log
    ]


def test_a_segment_batch_and_a_ga4_request_reach_each_of_their_shoppers(shop):
    def added(user):
        return {"type": "track", "event": "Product Added", "userId": user, "properties": {"product_id": "gin-0"}}

    users = [f"s{n}" for n in range(8)]
    ga4 = {"client_id": "g", "events": [{"name": "add_to_cart", "params": {"items": [{"item_id": "pasta-0"}]}}]}
    shop.send_raw([(shop.names.clicks, None, json.dumps(body)) for body in ({"batch": [*map(added, users)]}, ga4)])
    shop.start("worker")
    shop.settle()
    anchors = [(r.key().decode(), json.loads(r.value())["anchors"]) for r in shop.records(shop.names.output)]
    assert sorted(anchors) == [("g", ["pasta-0"]), *((user, ["gin-0"]) for user in users)]
