"""Telling whether a topic with a common name, such as `items`, is Sidecart's or another application's."""

import time
from contextlib import closing

import msgspec
from kafka import KafkaConsumer, TopicPartition

from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.schema import BadEvent, Item
from sidecart.streams.kafka.client import REQUEST_MS, blocking_connection
from sidecart.streams.kafka.records import SourceRecord, read_item
from sidecart.streams.kafka.trouble import RegistryUnavailable
from sidecart.streams.merchandising.rules import AnyRule
from sidecart.streams.settings import Settings

SAMPLE_RECORDS = 200

_decode_tagged = msgspec.json.Decoder(Item | AnyRule).decode
_decode_list = msgspec.json.Decoder(Recommendation).decode


def holds_foreign_records(settings: Settings, topic: str, partitions: int) -> bool:
    """Whether most of its first records are no item, rule or list. An empty topic is nobody's."""
    values = _first_values(settings, [TopicPartition(topic, number) for number in range(partitions)])
    return 2 * sum(map(_is_ours, values)) < len(values)


def holds_shops_own_items(settings: Settings, topic: str, partitions: int) -> bool:
    """Whether most of its first records are items only through an envelope, a schema or a mapping."""
    values = _first_values(settings, [TopicPartition(topic, number) for number in range(partitions)])
    return 2 * sum(not _is_ours(value) and _reads_as_item(settings, topic, value) for value in values) > len(values)


def _reads_as_item(settings: Settings, topic: str, value: bytes) -> bool:
    try:
        return read_item(SourceRecord(topic, 0, 0, 0, None, value), settings) is not None
    except BadEvent:
        return False
    except RegistryUnavailable:  # The record waits for its schema, and until then it has the benefit of the doubt.
        return True


def _first_values(settings: Settings, partitions: list[TopicPartition]) -> list[bytes]:
    values: list[bytes] = []
    deadline = time.monotonic() + REQUEST_MS / 1000
    with closing(KafkaConsumer(**blocking_connection(settings), auto_offset_reset="earliest")) as consumer:
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions)
        while len(values) < SAMPLE_RECORDS and any(consumer.position(tp) < end for tp, end in ends.items()):
            if time.monotonic() > deadline:
                raise SidecartError(f"can't read the topic {partitions[0].topic} to see whether it is Sidecart's")
            for records in consumer.poll(timeout_ms=100).values():
                values += [record.value for record in records if record.value is not None]
    return values


def _is_ours(value: bytes) -> bool:
    for decode in (_decode_tagged, _decode_list):
        try:
            decode(value)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue
        return True
    return False
