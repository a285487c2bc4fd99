"""The gateway's copy of the lists, across its own restarts and the broker's."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from sidecart.streams.gateway.mirror import TRUSTED_SECONDS, Mirror
from sidecart.streams.kafka.positions import resume
from sidecart.streams.kafka.topics import Names, Topic
from sidecart.streams.settings import Settings
from tests.support.events import cart, other, view
from tests.support.gateway import list_path, messages

NAMES = Names.of(Settings())
LAYOUT = {topic: Topic("first", 2, (0, 0)) for topic in NAMES.worker_topics}


def record(topic, offset, key, value, partition=0, timestamp=0):
    return SimpleNamespace(topic=topic, partition=partition, timestamp=timestamp, offset=offset, key=key, value=value)


def opened(folder, layout=LAYOUT):
    mirror = Mirror(folder, NAMES, lambda: layout, lambda user_id: None)
    return mirror, resume(mirror.starts(), layout)


@pytest.mark.parametrize(
    ("away", "topic_id", "resumes"), [(60, "first", True), (TRUSTED_SECONDS + 1, "first", False), (60, "new", False)]
)
def test_a_copy_carries_on_unless_it_may_have_missed_a_tombstone(tmp_path, away, topic_id, resumes):
    mirror, _ = opened(tmp_path)
    mirror.apply([record(NAMES.output, 7, b"u", b"list"), record(NAMES.output, 8, None, b"keyless")])
    mirror.note_synced(time.time() - away)
    mirror.close()
    mirror, starts = opened(tmp_path, LAYOUT | {NAMES.output: Topic(topic_id, 2, (0, 0))})
    assert (starts, mirror.list_of("u")) == (({(NAMES.output, 0): 9}, b"list") if resumes else ({}, None))


@pytest.mark.parametrize("order", [1, -1])
def test_the_newest_list_is_served_whichever_partition_of_a_grown_topic_is_read_first(tmp_path, order):
    mirror, _ = opened(tmp_path)
    old = [record(NAMES.output, 0, b"u", b"old", 0, 1), record(NAMES.output, 1, b"v", None, 0, 2)]
    new = [record(NAMES.output, 0, b"u", b"new", 1, 3), record(NAMES.output, 1, b"v", b"back", 1, 3)]
    for records in [old, new][::order]:
        mirror.apply(records)
    assert (mirror.list_of("u"), mirror.list_of("v")) == (b"new", b"back")


def test_an_erased_list_leaves_the_files(tmp_path):
    def on_disk():
        return any(b"q7Zk3vX9" in path.read_bytes() for path in tmp_path.iterdir())

    mirror, _ = opened(tmp_path)
    mirror.apply([record(NAMES.output, 0, b"u", b"q7Zk3vX9")])
    mirror.apply([record(NAMES.output, 1, b"u", None), record(NAMES.erasures, 0, b"hash", b"1")])
    assert on_disk()
    asyncio.run(mirror.scrub())
    mirror.close()
    assert not on_disk()


def test_a_restart_ends_streams_cleanly_and_never_shows_what_was_erased_meanwhile(gateway):
    shop = gateway.shop
    gateway.post(view("stays", "gin-0", event_id="e"), view("goes", "gin-0", event_id="e"))
    kept, _ = gateway.list_for("stays", "e"), gateway.list_for("goes", "e")
    with gateway.open(f"{list_path('stays')}/stream") as response:
        assert next(stream := messages(response)) == kept
        assert shop.stop(gateway.child) == 0
        assert list(stream) == []
    shop.send(other("erase", "goes", 1))
    shop.until(lambda: "goes" not in shop.lists())
    gateway.start()
    gateway.wait()
    assert (gateway.call(list_path("goes")).status, gateway.call(list_path("stays")).body) == (404, kept)
    assert gateway.child.log.read_text().count("from the start") == 1


def test_without_kafka_it_gives_lists_and_confirms_no_event_and_then_it_carries_on(gateway):
    shop = gateway.shop
    gateway.post(view("patient", "gin-0", event_id="before"))
    listed = gateway.list_for("patient", "before")
    with gateway.open(f"{list_path('patient')}/stream") as response:
        shop.broker.child.kill()
        try:
            assert gateway.call(list_path("patient")).body == listed
            assert gateway.post(view("unconfirmed", "gin-0")).status == 503
            assert gateway.ask(item_id="gin-0").status == gateway.call("/readyz").status == 200
        finally:
            shop.broker.start()
        shop.until(lambda: gateway.post(cart("patient", "chips-0", 1, event_id="after")).status == 200)
        assert "after" in (message["trigger"] for message in messages(response))
