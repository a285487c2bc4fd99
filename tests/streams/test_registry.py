"""Records that confluent-kafka's own serializers have written, in a Schema Registry's framing."""

import base64
import json
from decimal import Decimal
from uuid import uuid4

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField

from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka.trouble import RegistryUnavailable
from sidecart.streams.settings import load_settings
from tests.events.test_mapping import CART, GIN, GIN_ROW, ORDER
from tests.support.own_records import AVRO, LINE, MAPPING, change, read, record, theirs
from tests.support.registry import Registry, writer
from tests.support.serializers import avro, protobuf


@pytest.fixture
def registry():
    registry = Registry()
    yield registry
    registry.stop()


def reading(registry, mapping=MAPPING, **settings):
    # A user name of its own keeps it from the schemas of an earlier registry that had this port.
    login = {"schema_registry_username": uuid4().hex} | settings
    return load_settings(schema_registry=registry.url, input=mapping, **login)


def avro_with_a_reference(registry):
    registry.client.register_schema(subject := uuid4().hex, Schema(json.dumps(LINE), "AVRO"))
    schema = Schema(json.dumps(AVRO).replace(json.dumps(LINE), '"Line"'), "AVRO", [SchemaReference("Line", subject, 1)])
    return writer(AvroSerializer(registry.client, schema), uuid4().hex)


def json_schema(registry):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#"}
    schema |= {"title": "Activity", "type": "object", "required": ["meta"]}
    return writer(JSONSerializer(json.dumps(schema), registry.client), uuid4().hex)


@pytest.mark.parametrize("serializer", [avro, avro_with_a_reference, json_schema, protobuf])
def test_each_format_is_read_as_the_same_events(registry, serializer):
    write, settings = serializer(registry), reading(registry)
    for event in (CART, ORDER):
        written = event | {"ts": "2026-01-01T00:00:00Z"} if serializer is protobuf else event
        assert read(settings, write(theirs(written))) == [event]


def test_sidecarts_own_fields_in_avro_need_no_mapping(registry):
    write = avro(registry, record("Click", dict.fromkeys(CART, "string") | {"ts": "long"}))
    assert read(reading(registry, {}), write(CART)) == [CART]


def test_protobufs_unwritten_false_takes_an_item_out_of_stock(registry):
    value = protobuf(registry, "shop.Activity.Stock")({"sku": "gin", "in_stock": False})
    found = read(reading(registry, {"topics": "items"}), value, "items")
    assert found == [{"type": "item", "item_id": "gin", "in_stock": False}]


def test_debezium_in_avro_describes_an_item_and_its_tombstone_retires_it(registry):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    row = record("Value", {"id": "int", "name": "string", "category": "string", "price": price})
    write = avro(registry, record("Envelope", {"before": ["null", row], "after": ["null", "Value"], "op": "string"}))
    key = AvroSerializer(registry.client, json.dumps(record("Key", {"id": "int"})))
    settings = reading(registry, {})
    assert read(settings, write(change("c", GIN_ROW | {"price": Decimal("19.99")})), "items") == [GIN]
    assert read(settings, None, "items", writer(key, "products", MessageField.KEY)({"id": 7})) == [{"retired": "7"}]


def test_a_record_that_no_schema_explains_is_refused_with_the_cause(registry):
    value, settings = avro(registry)(theirs(ORDER)), reading(registry)
    in_protobuf = protobuf(registry)({})
    for damaged, reason in [
        (value[:-3], "does not fit schema"),
        (value + b"x", "longer than its schema says"),
        (in_protobuf[:5] + b"\x02\x7e", "does not fit schema"),
        (b"\0\0\x10\0\0" + value[5:], "has no schema 1048576"),
        (b"\0\0", "too short"),
    ]:
        with pytest.raises(BadEvent, match=reason):
            read(settings, damaged)
    with pytest.raises(BadEvent, match="set schema_registry"):
        read(load_settings(), value)


@pytest.mark.parametrize(
    "failure", [(503, b""), (401, b'{"error_code": 401}'), (404, b"No such page"), (200, b"<h1>Log in"), (200, b"{}")]
)
def test_a_registry_that_gives_no_true_answer_condemns_no_record(registry, failure):
    value = avro(registry)(theirs(CART))
    settings = reading(registry, schema_registry_username="shop", schema_registry_password=(password := uuid4().hex))
    registry.failure = failure
    with pytest.raises(RegistryUnavailable) as caught:
        read(settings, value)
    assert password not in str(caught.value)
    assert "Basic " + base64.b64encode(f"shop:{password}".encode()).decode() in registry.authorizations
    registry.failure = None
    assert read(settings, value) == [CART]
    registry.failure = failure
    assert read(settings, value) == [CART]
