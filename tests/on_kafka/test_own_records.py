"""Workers and the learner on a shop's own topics: its field names, Debezium's changes, and Avro."""

import asyncio
import json
import time

import msgspec
import pytest
from confluent_kafka.schema_registry.avro import AvroSerializer

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import topics
from sidecart.streams.kafka.catalogue import read_catalogue
from sidecart.streams.kafka.configs import read_configs
from sidecart.streams.kafka.positions import Bookmark
from sidecart.streams.settings import load_settings
from sidecart.streams.store.versions import ModelStore
from tests.support import events
from tests.support.own_records import AVRO, COLUMNS, TYPES, change, theirs, with_schema
from tests.support.reference import clean_run
from tests.support.registry import Registry, writer
from tests.support.shop import sidecart


@pytest.fixture
def registry():
    registry = Registry()
    yield registry
    registry.stop()


def offered(shop, user):
    return {pick["item_id"] for pick in shop.lists().get(user, {"items": []})["items"]}


def learned(shop, topic):
    """How many of the topic's records have gone into the newest model version."""
    marks = msgspec.convert(next(ModelStore(shop.settings.model).sound()).provenance.bookmark, Bookmark, str_keys=True)
    return sum(marks[topic].offsets.values()) if topic in marks else 0


def test_a_shops_own_topics_are_read_whole_through_an_outage_of_the_registry(shop, registry, trained):
    web, orders, products = (f"{shop.settings.group}.{name}" for name in ("web", "orders", "products"))
    mapping = {"columns": COLUMNS, "types": TYPES}
    own = {web: mapping, orders: mapping, products: {"types": {"*": "item"}}}
    settings = {"input_topics": json.dumps(own), "schema_registry": registry.url}
    assert f"Kafka has no topic {web}" in shop.run("learner", ok=False, state=shop.folder / "no", **settings).stderr
    with shop.admin() as admin:
        admin.create_topics({topic: {"num_partitions": n} for topic, n in ((web, 3), (orders, 2), (products, 1))})
        admin.wait_for_topics([web, orders, products])
    write = writer(AvroSerializer(registry.client, json.dumps(AVRO)), orders)

    def send(*sent):
        """With no keys, so that most records have to move to their shopper's lane."""
        shop.send_raw(
            (orders, None, write(theirs(event)))
            if event["type"] == "purchase"
            else (web, None, json.dumps(theirs(event)))
            for event in sent
        )

    def product(op, item_id, **more):
        row = {"id": item_id, "name": item_id, "category": "food > tonic > tonic"} | more
        return products, json.dumps({"id": item_id}), json.dumps(with_schema(change(op, row)))

    carts = [events.cart(f"u{n}", "gin-0", n, event_id=f"c{n}") for n in range(12)]
    bought = [events.purchase(f"b{n}", f"o{n}", ["new-0", "pasta-0"], n, event_id=f"p{n}") for n in range(12)]
    liked = theirs(events.cart("liker", "gin-0", event_id="liked"))
    liked["meta"]["name"] = "Liked"
    send(*bought)
    shop.send_raw([(orders, None, write(liked)), (web, None, json.dumps({"meta": {"name": "Heartbeat"}}))])
    registry.stop()
    shop.start("worker", count=40, **settings)
    shop.start("learner", **settings)
    send(*carts)
    shop.until(lambda: "records are waiting" in (shop.folder / "worker.log").read_text())
    time.sleep(1)
    assert not any(user.startswith("b") for user in shop.lists())
    registry.start()
    shop.until(lambda: len(shop.lists()) == 24)
    assert shop.states() == clean_run(trained, carts + bought)[0]
    shop.until(lambda: learned(shop, orders) == 13)
    [letter] = shop.records(shop.names.dead_letters)
    assert b"`meta.name` 'Liked'" in dict(letter.headers())["reason"]

    assert {"tonic-0", "tonic-1", "tonic-2"} <= offered(shop, "u0") | offered(shop, "u1")
    shop.send_raw([product("d", "tonic-0"), (products, '{"id": "tonic-0"}', None), product("u", "tonic-1", stock=0)])
    shop.send_raw([(shop.names.clicks, None, json.dumps({"type": "item", "item_id": "tonic-2", "in_stock": False}))])
    shop.until(lambda: not {"tonic-0", "tonic-1", "tonic-2"} & offered(shop, "u0"))
    forwarded = len(list(shop.records(shop.names.items)))
    shop.run("replay", "--name", "again", "--state", shop.folder / "again", **settings)
    assert len(list(shop.records(shop.names.items))) == forwarded == 4

    checked = json.loads(shop.run("check", "--topic", orders, "--json", schema_registry=registry.url).stdout)
    assert (checked["formats"], checked["with_proposal"]["read"]) == ({"Schema Registry": 13}, {"purchase": 12})
    own[orders] = {"columns": COLUMNS, "types": TYPES | {"Liked": "cart"}}
    shop.run("dead-letters", "resend", **settings | {"input_topics": json.dumps(own)})
    shop.list_for("liker", "liked")


def test_a_debezium_topic_named_as_the_catalogue_is_read_and_left_as_it_is(new_shop):
    items = new_shop.names.items
    with new_shop.admin() as admin:
        admin.create_topics({items: {"num_partitions": 1}})
        admin.wait_for_topics([items])
        new_shop.send_raw([(items, '{"id": 7}', json.dumps(change("r", {"id": 7, "name": "Gin"})))])
        new_shop.create_topics()
        assert read_configs(admin, [items])[items].values["cleanup.policy"] == "delete"
    assert asyncio.run(read_catalogue(new_shop.settings)).state("7").product("7").title == "Gin"


def test_one_topic_for_everything_is_never_compacted():
    names = topics.Names.of(load_settings(clicks_topic="all", purchases_topic="all", items_topic="all"))
    assert (names.event_topics, names.config("all"), names.items) == (("all",), {}, "sidecart-items")


def test_two_shops_share_no_topic_group_or_folder(monkeypatch):
    def places(shop):
        settings = load_settings(shop=shop)
        names = topics.Names.of(settings)
        return {names.group, names.learner_group, *names.worker_topics, settings.state, settings.model}

    assert len(places("a") | places("a-sidecart") | places(None)) == 3 * len(places(None))
    assert load_settings(shop="a", clicks_topic="web", model="store").clicks_topic == "web"
    with pytest.raises(SidecartError, match="shop"):
        load_settings(shop="../a")
    monkeypatch.setenv("SIDECART_SHOP", "a")
    assert all(line.startswith("--topic a.") for line in sidecart("topics").stdout.splitlines())
