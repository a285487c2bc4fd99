"""Each way in which stock Faust loses or repeats data, and what happens here. docs/guarantees.md has the list."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time

import pytest
from kafka import KafkaProducer
from kafka.admin import ConfigResource, OffsetSpec
from kafka.structs import TopicPartition

from sidecart.streams.engine import codec
from sidecart.streams.kafka.broker import java_command
from sidecart.streams.store.versions import ModelStore
from tests.support.events import ITEMS, cart, purchase, traffic, view
from tests.support.reference import clean_run
from tests.support.shop import sidecart

EVENTS = traffic(1, 6000, 300)
FIRST, SECOND, THIRD = EVENTS[:2000], EVENTS[2000:4000], EVENTS[4000:]


@pytest.fixture(scope="module")
def clean(trained):
    return clean_run(trained, EVENTS)


def assert_same(shop, expected):
    shop.settle()
    assert (shop.states(), shop.lists()) == expected


def set_config(shop, topic, **config):
    with shop.admin() as admin:
        admin.alter_configs([ConfigResource("TOPIC", topic, {k.replace("_", "."): str(v) for k, v in config.items()})])


def uncommitted(shop):
    return len(list(shop.records(shop.names.output, "read_uncommitted"))) - len(list(shop.records(shop.names.output)))


def test_kill_9_with_a_transaction_open_then_a_restart_gives_the_state_of_a_clean_run(shop, clean):
    worker = shop.start("worker", commit_seconds=50)
    shop.until(lambda: "serving" in worker.log.read_text())
    shop.send(*FIRST)
    shop.send(*SECOND)
    shop.until(lambda: uncommitted(shop) > 500)
    shop.stop(worker, kill=True)
    shop.send(*THIRD)
    shop.start("worker")
    assert_same(shop, clean)


def test_events_during_recovery_from_a_wiped_folder_and_a_compacted_changelog_are_kept(shop, clean):
    changelog = shop.names.changelog
    set_config(shop, changelog, segment_ms=100, min_cleanable_dirty_ratio=0.01, delete_retention_ms=0)
    worker = shop.start("worker")
    for start in range(0, 4000, 1000):
        shop.send(*EVENTS[start : start + 1000])
        shop.settle()
    shop.until(lambda: min(record.offset() for record in shop.records(changelog)) > 0)
    shop.stop(worker, kill=True)
    shutil.rmtree(shop.folder / "worker")
    shop.start("worker")
    for start in range(4000, 6000, 100):
        shop.send(*EVENTS[start : start + 100])
        time.sleep(0.2)
    assert_same(shop, clean)


def test_a_rejected_produce_stops_the_worker_and_commits_nothing(shop, clean):
    set_config(shop, shop.names.output, max_message_bytes=200)
    shop.send(*EVENTS)
    worker = shop.start("worker")
    assert shop.exit_code(worker) == 1
    assert "MessageSizeTooLarge" in worker.log.read_text().splitlines()[-1]
    assert shop.states() == {}
    set_config(shop, shop.names.output, max_message_bytes=1_048_588)
    shop.start("worker")
    assert_same(shop, clean)


def test_an_agent_that_raises_ends_the_worker_and_skips_nothing(shop, clean):
    fault = "from sidecart.streams.engine.lists import ListMaker\nListMaker.answer = lambda *_, **__: 1 / 0\n"
    shop.send(*EVENTS)
    env = shop.faulty(fault, state=shop.folder / "worker")
    assert "ZeroDivisionError" in sidecart("worker", env=env, ok=False).stderr
    shop.start("worker")
    assert_same(shop, clean)


def test_a_slow_broker_and_then_its_restart_lose_nothing_and_end_no_process(shop, clean):
    shop.start("worker", frozen=True)
    shop.start("learner", model=shop.folder / "learned")
    shop.send(*FIRST)
    shop.settle(learner=True)
    shop.send(*SECOND)
    shop.broker.child.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    shop.broker.child.process.send_signal(signal.SIGCONT)
    shop.send(*THIRD)
    shop.broker.restart()
    assert_same(shop, clean)
    shop.settle(learner=True)
    assert learned_orders(shop) == orders_in(EVENTS)


@pytest.mark.parametrize("step", ["kafka.topics:ensure", "runtime.feed:Feed.join"])
def test_a_broker_restart_in_the_middle_of_start_up_ends_no_process(shop, step):
    module, name = step.split(":")
    waiting, broker_gone = shop.folder / "waiting", shop.folder / "broker-gone"
    fault = f"""
import pathlib, time, sidecart.streams.{module} as module
step = module.{name}
def late(*arguments):
    pathlib.Path({str(waiting)!r}).touch()
    while not pathlib.Path({str(broker_gone)!r}).exists():
        time.sleep(0.01)
    return step(*arguments)
module.{name} = late
"""
    worker = shop.start("worker", fault=fault)
    shop.until(waiting.exists)
    shop.broker.child.kill()
    try:
        broker_gone.touch()
        shop.until(lambda: "waiting for Kafka" in worker.log.read_text())
    finally:
        shop.broker.start()
    shop.send(cart("u", "gin-0", event_id="after"))
    assert shop.list_for("u", "after")["items"]


def test_workers_join_and_leave_and_one_that_wakes_without_its_lanes_writes_nothing_stale(shop, clean):
    sleeper = shop.start("worker", state="a", commit_seconds=50)
    other = shop.start("worker", state="b")
    shop.until(
        lambda: all("serving lanes [" in w.log.read_text() for w in (sleeper, other)) and shop.group().members == 2
    )
    shop.send(*FIRST)
    shop.until(lambda: uncommitted(shop) > 100)
    sleeper.process.send_signal(signal.SIGSTOP)
    shop.send(*SECOND, *THIRD)
    assert_same(shop, clean)
    sleeper.process.send_signal(signal.SIGCONT)
    shop.until(lambda: shop.group().members == 2)
    assert shop.stop(other) == 0
    assert_same(shop, clean)
    # Not even a consumer that ignores transactions is left with one of the sleeper's lists.
    uncommitted_too = shop.latest(shop.names.output, "read_uncommitted")
    assert {key.decode(): json.loads(value) for key, value in uncommitted_too.items()} == clean[1]


def test_transactional_producers_leave_no_lag_and_their_aborted_events_never_count(shop, clean):
    producer = shop.new_producer(partitioner="murmur2_random", **{"transactional.id": shop.names.group + "-till"})
    producer.init_transactions(60)
    shop.start("worker")
    for part in (FIRST, SECOND, THIRD):
        for batch, end in ((part, producer.commit_transaction), (traffic(9, 50, 300), producer.abort_transaction)):
            producer.begin_transaction()
            shop.send(*batch, producer=producer)
            end(60)
    assert_same(shop, clean)


def test_recreated_and_grown_topics_are_read_from_their_start(shop, clean):
    worker = shop.start("worker", frozen=True)
    shop.start("learner", model=shop.folder / "learned")
    shop.send(*EVENTS[:500])
    shop.settle()
    shop.settle(learner=True)
    shop.stop(worker, kill=True)
    shop.recreate(shop.names.clicks)
    shop.send(*EVENTS[500:2000])  # More than before, so the old offsets are valid ones.
    shop.start("worker", frozen=True)
    shop.settle()
    shop.settle(learner=True)
    shop.recreate(shop.names.purchases)
    with shop.admin() as admin:
        admin.create_partitions({shop.names.clicks: 7})
    shop.send(*EVENTS[1500:], producer=shop.new_producer(partitioner="murmur2_random"))
    assert_same(shop, clean)
    shop.settle(learner=True)
    assert learned_orders(shop) == orders_in(EVENTS)


def test_keyless_and_crc32_producers_and_unequal_partition_counts_split_no_shopper(new_shop, trained, clean):
    shop = new_shop
    with shop.admin() as admin:
        admin.create_topics({shop.names.clicks: {"num_partitions": 3}, shop.names.purchases: {"num_partitions": 5}})
    shop.create_topics()
    for state in "ab":
        shop.start("worker", state=state, model=trained)
    shop.send(*FIRST, producer=shop.new_producer())
    keyless = KafkaProducer(bootstrap_servers=shop.broker.address)
    for event in SECOND:
        keyless.send(shop.address(event)[0], json.dumps(event).encode())
    keyless.close()
    console = [*java_command("kafka-tools"), "org.apache.kafka.tools.ConsoleProducer"]
    for topic in (shop.names.clicks, shop.names.purchases):
        lines = "".join(json.dumps(event) + "\n" for event in THIRD if shop.address(event)[0] == topic)
        subprocess.run(
            [*console, "--bootstrap-server", shop.broker.address, "--topic", topic], input=lines.encode(), check=True
        )
    assert_same(shop, clean)


def test_the_learner_counts_each_order_once_through_kills_a_wiped_folder_and_a_second_learner(shop):
    learned = shop.folder / "learned"
    learner = shop.start("learner", model=learned)
    shop.send(*FIRST)
    shop.settle(learner=True)
    shop.send(*SECOND)
    shop.stop(learner, kill=True)
    shutil.rmtree(shop.folder / "learner")
    shop.send(*FIRST)
    for state in ("learner", "spare"):
        shop.start("learner", state=state, model=learned)
    shop.send(*THIRD)
    shop.settle(learner=True)
    assert learned_orders(shop) == orders_in(EVENTS)


def test_a_bot_and_huge_orders_neither_stall_a_partition_nor_bloat_the_state(shop):
    huge = [purchase("bot", f"o{n}", [f"{n}-{line:090}" for line in range(1000)], n) for n in range(20)]
    flood = [view("bot", ITEMS[n % len(ITEMS)], n) for n in range(20_000)]
    shop.send(*huge, *flood, cart("bot", "gin-0", 30_000, event_id="last"))
    shop.start("worker")
    assert len(shop.list_for("bot", "last")["items"]) == 10
    shop.settle()
    stored = shop.latest(shop.names.changelog)
    # What the logs had no room for is in the archive, which is never read for a list and expires.
    assert sum(len(value) for key, value in stored.items() if codec.kind_of(key) != codec.ARCHIVE) < 300_000
    assert max(map(len, stored.values())) < 300_000


def test_a_worker_that_is_stuck_with_lag_says_so_and_exits(shop):
    fault = "import time, sidecart.streams.engine.lists as m\nm.ListMaker.answer = lambda *_, **__: time.sleep(999)"
    shop.send(cart("u", "gin-0"))
    env = shop.faulty(fault, state=shop.folder / "worker", stall_seconds=4)
    assert "no progress for 4 s" in sidecart("worker", env=env, ok=False).stderr.splitlines()[-1]


def test_a_worker_that_never_reaches_kafka_names_the_address_and_exits(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        arguments = "--broker", address, "--state", tmp_path / "state", "--model", tmp_path / "model"
        failed = sidecart("worker", *arguments, env=os.environ | {"SIDECART_CONNECT_SECONDS": "0.5"}, ok=False)
    assert f"can't connect to Kafka at {address}" in failed.stderr.splitlines()[-1]


def test_a_failed_group_join_ends_the_worker_with_the_cause(shop):
    assert "InvalidSessionTimeout" in shop.run("worker", ok=False, state=shop.folder / "w", session_seconds=0.5).stderr


def test_recovery_ends_when_the_changelog_has_lost_its_first_segments_or_holds_only_markers(shop):
    worker = shop.start("worker")
    shop.send(cart("u", "gin-0"))
    shop.settle()
    shop.stop(worker)
    shutil.rmtree(shop.folder / "worker")
    set_config(shop, shop.names.changelog, cleanup_policy="delete")
    assert "cleanup.policy" in shop.run("worker", ok=False, state=shop.folder / "worker").stderr
    with shop.admin() as admin:
        ends = admin.list_partition_offsets(
            {TopicPartition(shop.names.changelog, p): OffsetSpec.LATEST for p in range(4)}
        )
        admin.delete_records({tp: max(end.offset - 1, 0) for tp, end in ends.items()})
    set_config(shop, shop.names.changelog, cleanup_policy="compact")
    shop.start("worker")
    shop.send(cart("u", "tonic-0", 1, event_id="next"))
    # The positions went with the state, so it was built again from the source topics.
    assert shop.list_for("u", "next")["anchors"] == ["gin-0", "tonic-0"]


def learned_orders(shop):
    return next(ModelStore(str(shop.folder / "learned")).sound()).provenance.tally["orders"]


def orders_in(events):
    return len({(event["user_id"], event["order_id"]) for event in events if event["type"] == "purchase"})
