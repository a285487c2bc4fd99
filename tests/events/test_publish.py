import json

import pytest

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import batches
from sidecart.streams.kafka import publish as publishing
from sidecart.streams.kafka.topics import partition_of
from tests.events.samples import FOREIGN, OWN, parsed


def lines(records):
    return ((raw := json.dumps(record).encode(), parsed(raw)[0]) for record in records)


def test_every_event_arrives_once_in_order_on_its_shoppers_partition(new_shop, monkeypatch):
    monkeypatch.setattr(publishing, "WAITING_EVENTS", 500)
    monkeypatch.setattr(batches, "BATCH_BYTES", 2000)
    clicks = [OWN["cart"] | {"user_id": f"u{number % 7}", "event_id": number} for number in range(3000)]
    clicks[1000]["note"] = "larger than a batch " * 1000
    names = new_shop.names
    sent = publishing.publish(new_shop.settings, lines([*clicks, OWN["refund"], OWN["item"]]))
    assert sent == {names.clicks: 3000, names.purchases: 1, names.items: 1}
    records = sorted(new_shop.records(names.clicks), key=lambda record: record.key())
    assert [json.loads(record.value()) for record in records] == sorted(clicks, key=lambda click: click["user_id"])
    assert all(record.partition() == partition_of(record.key().decode(), 4) for record in records)


def test_what_a_slow_or_failing_source_has_given_is_sent(new_shop):
    def source():
        yield from lines([OWN["cart"]])
        new_shop.until(lambda: new_shop.latest(new_shop.names.clicks))
        yield from lines([OWN["item"]])
        raise SidecartError("the file ends too soon")

    with pytest.raises(SidecartError, match="too soon"):
        publishing.publish(new_shop.settings, source())
    assert list(new_shop.latest(new_shop.names.items)) == [b"pasta"]


def test_a_batch_that_kafka_refuses_is_an_error(new_shop):
    small = {"num_partitions": 1, "replication_factor": 1, "configs": {"max.message.bytes": "100"}}
    with new_shop.admin() as admin:
        admin.create_topics({new_shop.names.clicks: small})
        admin.wait_for_topics([new_shop.names.clicks])
    with pytest.raises(SidecartError, match=r"did not take every event.*TooLarge"):
        publishing.publish(new_shop.settings, lines([OWN["cart"]] * 50_000))


def test_a_worker_answers_a_batchs_good_calls_and_writes_one_dead_letter_for_the_others(shop):
    shop.start("worker")
    calls = [FOREIGN["Product Added"] | {"userId": f"u{number}"} for number in range(8)]
    shop.send_raw([(shop.names.clicks, None, json.dumps({"batch": [{"type": "track"}, *calls]}))])
    shop.until(lambda: len(shop.lists()) == len(calls))
    (letter,) = shop.records(shop.names.dead_letters)
    assert b"event 0 of the batch" in dict(letter.headers())["reason"]


def test_the_command_sends_tables_and_dialects_in_our_own_form(new_shop, saved):
    table = saved("Beleg,user_id,sku,title,ts\n1,u,007,Penne,1767225600\n1,u,008,Sauce,1767225600\n")
    calls = saved([FOREIGN["Product Added"], {"type": "page"}], "segment.jsonl")
    new_shop.run("publish", table, calls, "--column", "order_id=Beleg", "--item-key", "sku")
    (order,), (cart,) = (new_shop.latest(topic).values() for topic in (new_shop.names.purchases, new_shop.names.clicks))
    assert [line["item_id"] for line in json.loads(order)["items"]] == ["007", "008"]
    assert json.loads(cart) == OWN["cart"] | {"item_id": "PASTA", "event_id": "m1"}
    assert not new_shop.latest(new_shop.names.items)
