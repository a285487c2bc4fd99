"""The operator's tools."""

import json
import time
import urllib.request

from sidecart.streams.kafka.broker import free_port
from sidecart.streams.store.versions import ModelStore
from tests.support.events import cart, other, purchase, traffic, view
from tests.support.reference import clean_run


def test_a_replay_resumes_after_kill_9_equals_the_live_run_and_can_be_switched_to(shop, trained):
    log = traffic(2, 6000, 300)
    live = shop.start("worker")
    shop.send(*log, producer=shop.new_producer())
    shop.settle()
    published = sum(1 for _ in shop.records(shop.names.output))

    state = shop.folder / "replay"
    first_try = shop.start("replay", "--name", "again", "--state", state, state="replay", commit_seconds=0.01)
    shop.until(lambda: "serving" in first_try.log.read_text())
    time.sleep(0.3)
    shop.stop(first_try, kill=True)
    assert sum(1 for _ in shop.records(shop.names.output)) == published, "shoppers must never see a replay's lists"
    shop.send(cart("newcomer", "gin-0", event_id="later"))
    assert "other options" in shop.run("replay", "--state", state, "--until", "1", ok=False).stderr
    done = shop.run("replay", "--state", state)
    topic = f"{shop.names.output}-again"
    assert "100%" in done.stderr
    assert topic in done.stdout
    assert shop.lists(topic) == clean_run(trained, log)[1]

    shop.list_for("newcomer", "later")
    found = json.loads(shop.run("diff", shop.names.output, topic, "--json", ok=False).stdout)
    assert (found["different"], found["only_first"], found["only_second"]) == ([], ["newcomer"], [])

    shop.stop(live)
    shop.start("worker", "--run", "again", state="replay")
    shop.until(lambda: "newcomer" in shop.lists(topic))
    assert "different: 0" in shop.run("diff", shop.names.output, topic).stdout


def test_a_replay_covers_a_time_or_offset_range_and_can_learn_anew(shop):
    shop.start("worker")
    shop.send(cart("u", "gin-0", 1), purchase("early", "o", ["tea", "jam"]))
    marks = []
    for part in (
        [purchase(f"s{n}", "o", ["tea", "honey"], n) for n in range(6)] + [cart("u", "tea", 9)],
        [cart("u", "x", 10)],
    ):
        time.sleep(0.01)
        marks.append(time.time())
        time.sleep(0.01)
        shop.send(*part)
    shop.settle()
    shop.run("replay", "--name", "a", "--state", shop.folder / "a", "--from", marks[0], "--until", marks[1], "--learn")
    found = shop.lists(f"{shop.names.output}-a")["u"]
    assert (found["anchors"], found["items"][0]["item_id"]) == (["tea"], "honey")
    assert ModelStore(str(shop.folder / "a" / "model")).released().provenance.tally["orders"] == 6
    assert ModelStore(shop.settings.model).last_number == 1, "the live model store must be left alone"

    partition = next(shop.records(shop.names.clicks)).partition()
    shop.run("replay", "--name", "b", "--state", shop.folder / "b", "--offset", f"{shop.names.clicks}:{partition}:2")
    assert shop.lists(f"{shop.names.output}-b")["u"]["anchors"] == ["x"]


def test_erasure_reaches_state_changelog_disk_and_output_and_holds_in_a_replay_that_stops_before_it(shop):
    worker = shop.start("worker")
    shop.send(cart("guest-of-alice", "secret-item", 1), other("merge", "guest-of-alice", 2, into="alice"))
    shop.send(purchase("alice", "secret-order", ["gin-0"], 3), cart("bob", "gin-0"))
    shop.settle()
    assert shop.lists().keys() == {"alice", "bob"}
    assert "secret-item" in shop.run("user", "alice").stdout
    before = time.time()
    shop.send(other("erase", "alice", 4))
    shop.settle()
    assert shop.lists().keys() == {"bob"}
    assert shop.stop(worker) == 0
    remains = [*shop.latest(shop.names.changelog).items()]
    remains += [(b"", path.read_bytes()) for path in (shop.folder / "worker").rglob("*") if path.is_file()]
    assert not [word for word in (b"alice", b"secret") for key, value in remains if word in key + value]

    shop.run("replay", "--name", "r", "--state", shop.folder / "r", "--until", before)
    assert {record.key() for record in shop.records(f"{shop.names.output}-r")} == {b"bob"}


def test_status_user_and_metrics_tell_what_is_going_on(shop):
    shop.send(cart("u", "pasta-0", event_id="e"), other("refund", "u", -1, order_id="o"))
    shop.send_raw([(shop.names.clicks, "u", b'{"type": "cart", "user_id": "u", "event_id": "mended"}')])
    status = json.loads(shop.run("status", "--json").stdout)
    workers = status["workers"]
    assert (sum(workers["lag"].values()), workers["members"], status["model"]["version"]) == (3, 0, "v1")

    shop.start("worker", "--metrics-port", port := free_port(), log_format="json")
    shop.settle()
    told = json.loads(shop.run("user", "u", "--json").stdout)
    assert (told["cart"], told["refunds"][0]["order_id"], told["recommendation"]["trigger"]) == (["pasta-0"], "o", "e")
    assert (
        "sidecart_dead_letters_total 1.0" in urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    )
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").status == 200
    assert json.loads((shop.folder / "worker.log").read_text().splitlines()[0])["level"] == "info"


def test_what_retention_took_from_under_the_learner_is_learned_from_the_workers_state_and_a_replay_needs_that_too(shop):
    def orders():
        return next(ModelStore(shop.settings.model).sound()).provenance.tally["orders"]

    trained, learner = orders(), shop.start("learner")
    shop.send(purchase("first", "o", ["tea", "honey"]))
    shop.until(lambda: orders() == trained + 1)
    assert shop.stop(learner) == 0
    shop.drop_source_records()
    assert (
        "no workers' state holds them" in shop.run("replay", "--learn", "--state", shop.folder / "r", ok=False).stderr
    )

    shop.start("worker")
    shop.send(*(purchase(f"s{n}", "o", ["tea", "honey"]) for n in range(20)))
    shop.settle()
    shop.drop_source_records()
    shop.start("learner")
    shop.until(lambda: orders() == trained + 21)


def test_a_running_worker_follows_new_versions_rollbacks_and_pins_and_passes_over_a_corrupt_one(shop):
    def serves(version):
        def ask():
            shop.send(view("u", "gin-0", now := round(time.monotonic() * 1000), event_id=f"e{now}"))
            return shop.list_for("u", f"e{now}")["model"] == version

        return shop.until(ask)

    store = ModelStore(shop.settings.model)
    first = store.released()
    worker = shop.start("worker")
    store.write(store.read(first, learning=True), None, first.provenance)
    serves("v2")
    shop.run("models", "rollback")
    serves("v1")
    third = store.write(store.read(first, learning=True), None, first.provenance)
    (shop.folder / "model" / "tensors" / third.serving.file).write_bytes(b"torn")
    shop.run("models", "unpin")
    serves("v2")
    assert "v3 is damaged" in worker.log.read_text()


def test_an_idle_shopper_expires_from_the_state_and_the_output(shop):
    shop.start("worker", idle_days=2 / 86_400)
    shop.send(cart("u", "gin-0", event_id="e"))
    shop.until(lambda: list(shop.records(shop.names.output)))
    shop.until(lambda: not shop.lists() and not shop.states())
    shop.send(cart("u", "tonic-0", 1, event_id="back"))
    assert shop.list_for("u", "back")["anchors"] == ["tonic-0"]
