"""Brokers that lose, delete or compact records, and topics that are not set up as Sidecart would."""

import asyncio
import json
import os
import signal
import time
from types import SimpleNamespace
from urllib.request import urlopen
from uuid import UUID

import aiokafka
import pytest
from kafka.errors import UnknownBrokerIdError
from kafka.structs import TopicPartition

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.broker import free_port
from sidecart.streams.kafka.configs import read_configs
from sidecart.streams.kafka.positions import TopicMark
from sidecart.streams.kafka.tail import tail
from sidecart.streams.kafka.truncation import resume_checked
from sidecart.streams.runtime.outbox import Outbox
from tests.on_kafka.test_losses import assert_same, learned_orders, set_config
from tests.support import events
from tests.support.events import cart, item, purchase
from tests.support.reference import clean_run


def orders(name, count):
    return [purchase(f"{name}{n}", f"{name}{n}", ["gin-0", "tonic-0"], n) for n in range(count)]


def create(shop, topic, **config):
    config = {key.replace("_", "."): str(value) for key, value in config.items()}
    with shop.admin() as admin:
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1, "configs": config}})
        admin.wait_for_topics([topic])


def config_of(shop, topic):
    with shop.admin() as admin:
        return read_configs(admin, [topic])[topic].values


def lost(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        lines = [line for line in answer.read().decode().splitlines() if line.startswith("sidecart_lost_offsets_total")]
    return {line.split('"')[1]: float(line.split()[-1]) for line in lines}


def test_records_that_kafka_loses_or_deletes_are_counted_and_hide_no_others(new_shop, trained):
    shop, names = new_shop, new_shop.names
    shop.configure(partitions=1)
    shop.create_topics()
    kept, gone, new = orders("kept", 60), orders("gone", 40), orders("new", 200)
    ports = {"worker": free_port(), "learner": free_port()}
    worker = shop.start("worker", model=trained, frozen=True)
    learner = shop.start("learner", model=shop.folder / "learned", metrics_port=ports["learner"])
    shop.send(*kept)
    shop.settle()
    files = [
        shop.broker.folder / f"data/log/{topic}-0/{0:020}.log"
        for topic in (names.purchases, names.changelog, names.output)
    ]
    sizes = [file.stat().st_size for file in files]
    shop.send(*gone)
    shop.settle()
    shop.settle(learner=True)

    # A power cut. The worker is away until the log has grown past its position, and the learner sleeps through it.
    shop.stop(worker)
    learner.process.send_signal(signal.SIGSTOP)
    shop.broker.child.kill()
    try:
        for file, size in zip(files, sizes, strict=True):
            os.truncate(file, size)
    finally:
        shop.broker.start()
    producer, an_hour_ago = shop.new_producer(), int(time.time() - 3600) * 1000  # So only the epochs show the loss.
    for event in new:
        producer.produce(names.purchases, json.dumps(event), event["user_id"], timestamp=an_hour_ago)
    assert producer.flush(60) == 0
    learner.process.send_signal(signal.SIGCONT)
    worker = shop.start("worker", model=trained, frozen=True, metrics_port=ports["worker"])
    shop.until(lambda: len(shop.lists()) == 260)
    assert_same(shop, clean_run(trained, kept + new))
    shop.settle(learner=True)
    assert learned_orders(shop) == 300
    assert lost(ports["learner"]) == {"truncation": 40}

    # Retention overtakes both while they run.
    for child in (worker, learner):
        child.process.send_signal(signal.SIGSTOP)
    time.sleep(0.5)  # Until the broker has answered their last fetches.
    shop.send(*orders("late", 30), producer=producer)
    with shop.admin() as admin:
        admin.delete_records({TopicPartition(names.purchases, 0): 285})
    for child in (worker, learner):
        child.process.send_signal(signal.SIGCONT)
    shop.until(lambda: len(shop.lists()) == 265 and learned_orders(shop) == 305)
    for child in (worker, learner):
        assert lost(ports[child.name])["retention"] == 25
        assert f"25 records of {names.purchases}-0 were deleted before they were read" in child.log.read_text()


def test_a_log_that_was_restored_under_the_same_leader_epoch_is_read_from_where_it_differs(new_shop):
    shop, now = new_shop, int(time.time() * 1000)
    create(shop, topic := shop.names.clicks)
    for timestamp in (now - 60_000, now - 60_000, now, now):
        shop.producer.produce(topic, b"{}", timestamp=timestamp)
    assert shop.producer.flush(60) == 0
    with shop.admin() as admin:
        layout = topics.describe(admin, [topic])

    def resumed(offset, *evidence):
        marks = {topic: TopicMark(layout[topic].id, {0: offset}, *evidence)}
        return asyncio.run(resume_checked(shop.settings, marks, layout))[topic, 0]

    assert resumed(3, {0: 0}, now - 30_000) == 2
    assert resumed(3, {0: 0}, now) == 3
    assert (resumed(3), resumed(9)) == (3, 4), "the first release stored only the offset"
    layout[topic].note_timestamp(now + 600_000)
    assert positions.bookmark({(topic, 0): 4}, layout)[topic].taken == now + 600_000, "a producer's clock is ahead"


def test_a_transaction_marker_that_compaction_has_emptied_is_read_past(new_shop):
    shop = new_shop
    eager = {"segment_ms": 50, "min_cleanable_dirty_ratio": 0, "delete_retention_ms": 1, "max_compaction_lag_ms": 100}
    create(shop, topic := shop.names.output, cleanup_policy="compact", **eager)
    producer = shop.new_producer(**{"transactional.id": shop.names.group})
    producer.init_transactions(60)
    producer.begin_transaction()
    shop.send_raw([(topic, "u", "replaced")], producer)
    # Its successor aborts that under a new epoch. Kafka keeps the marker's batch as the only trace of the epoch.
    shop.new_producer(**{"transactional.id": shop.names.group}).init_transactions(60)

    async def stock_client_fails():
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with aiokafka.AIOKafkaConsumer(topic, bootstrap_servers=shop.broker.address, **options) as consumer:
            try:
                await consumer.getmany(timeout_ms=1000)
            except aiokafka.errors.KafkaError as error:
                return "Control batch did not contain any records" in str(error)

    shop.until(lambda: shop.send_raw([(topic, "u", "latest")]) or asyncio.run(stock_client_fails()))
    assert dict(tail(shop.settings, follow=False)) == {"u": b"latest"}


def test_small_limits_on_message_size_hold_up_neither_publishing_nor_lists_nor_dead_letters(shop):
    for topic in shop.names.worker_topics:
        set_config(shop, topic, max_message_bytes=64 << 10)
    shop.send_raw([(shop.names.clicks, "u", b"x" * ((64 << 10) - 100))])
    clicks = [cart(f"u{n}", "gin-0", event_id="e" * 100) for n in range(3000)]
    shop.run("publish", events.write(shop.folder / "clicks.jsonl", clicks))
    shop.start("worker")
    shop.settle()
    assert len(shop.lists()) == 3000
    (letter,) = shop.records(shop.names.dead_letters)
    assert dict(letter.headers())["size"] == b"65436"


@pytest.mark.parametrize("kind", ["items", "rules", "output"])
def test_another_applications_topic_is_refused_and_left_as_it_is(new_shop, kind):
    shop = new_shop
    create(shop, topic := getattr(shop.names, kind))
    shop.send_raw([(topic, "7", json.dumps({"id": 7, "text": "theirs"}))])
    before = config_of(shop, topic)
    with pytest.raises(SidecartError, match=f"{topic} holds records that are not Sidecart's.*name another topic"):
        shop.create_topics()
    assert config_of(shop, topic) == before


def test_topics_with_the_brokers_defaults_are_put_right_and_an_operators_choice_is_left(new_shop, caplog):
    shop, names = new_shop, new_shop.names
    create(shop, names.items)
    shop.send(item("gin-0"))
    create(shop, names.changelog, cleanup_policy="compact")
    create(shop, names.output, cleanup_policy="delete")
    shop.create_topics()
    wanted = {"cleanup.policy": "compact", "min.compaction.lag.ms": "259200000"}
    shop.until(lambda: wanted.items() <= config_of(shop, names.items).items())
    shop.until(lambda: config_of(shop, names.changelog)["max.compaction.lag.ms"] == "86400000")
    assert config_of(shop, names.output)["cleanup.policy"] == "delete"
    assert f"{names.output} drops records by age" in caplog.text

    set_config(shop, names.rules, cleanup_policy="delete")
    shop.until(lambda: config_of(shop, names.rules)["cleanup.policy"] == "delete")
    with pytest.raises(SidecartError, match=f"{names.rules} drops records by age"):
        shop.create_topics()


@pytest.mark.parametrize("answer", [{}, {"topic_id": None}, {"topic_id": UUID(int=0)}])
def test_a_broker_without_topic_ids_is_refused_by_name(answer):
    topic = {"name": "clicks", "error_code": 0, "partitions": [{"partition_index": 0, "leader_epoch": 0}], **answer}
    with pytest.raises(SidecartError, match=r"no id for the topic clicks.*Kafka 2\.8"):
        topics.describe(SimpleNamespace(describe_topics=lambda _: [topic]), ["clicks"])


def test_a_first_write_to_a_new_topic_holds_up_no_write_to_an_old_one(new_shop):
    """As when a placement is added while a worker runs."""
    shop, names = new_shop, new_shop.names

    def create(topic):
        with shop.admin() as admin:
            return topics.ensure(admin, shop.settings, [topic])

    async def write():
        outbox = Outbox(shop.settings, names.group, create(names.output))
        await outbox.open()
        try:
            await outbox._producer.client.force_metadata_update()  # As happens every five minutes.
            create(names.placement("new"))
            for topic in (names.output, names.placement("new")):
                outbox.put(topic, 0, b"u", b"{}")
            await outbox.commit()
        finally:
            await outbox.close()

    asyncio.run(write())
    assert shop.lists() == shop.lists(names.placement("new")) == {"u": {}}


def test_a_groups_status_waits_for_a_partition_that_is_between_leaders(shop, monkeypatch):
    ends, failures = positions.ends, [UnknownBrokerIdError(-1)] * 2

    def ends_once_elected(*arguments):
        if failures:
            raise failures.pop()
        return ends(*arguments)

    shop.send(cart("u", "gin-0"))
    monkeypatch.setattr(positions, "ends", ends_once_elected)
    assert shop.group().lag[shop.names.clicks] == 1
