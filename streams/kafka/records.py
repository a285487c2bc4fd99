"""Records as workers and the learner read them, and the dead letters made of those that can't be read."""

import time
from typing import TypeAlias

import msgspec
from aiokafka import ConsumerRecord
from msgspec import Struct

from sidecart.models.shop import Product
from sidecart.streams.events.facts import Event
from sidecart.streams.events.parse import OnFault, parse
from sidecart.streams.events.schema import BadEvent, text_id
from sidecart.streams.merchandising.rules import AnyRule, BadRule, parse_rule
from sidecart.streams.settings import Settings

# So that a dead letter always fits in a record. The whole is still at its origin.
DEAD_VALUE_BYTES = 768 << 10
DEAD_KEY_BYTES = 4 << 10
DEAD_HEADER_BYTES = 4 << 10  # With the framing of the record and its batch.
KEPT_RULE = b"#kept"  # It ends the keys of the records that workers add to the rules topic: see `rules`.


class Source(Struct, array_like=True):
    """What matters of a `ConsumerRecord`, in a form that can be relayed to another lane."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


Record: TypeAlias = ConsumerRecord | Source


class Retired(Struct):
    """A tombstone on the catalogue topic."""

    item_id: str


def read_events(record: Record, settings: Settings, on_fault: OnFault | None = None) -> list[Event]:
    entries = _parse(record, settings, on_fault)
    events = [entry for entry in entries if isinstance(entry, Event)]
    if len(events) < len(entries):
        raise BadEvent(f"`type` item belongs on the topic {settings.items_topic}")
    return events


def read_item(record: Record, settings: Settings) -> Product | Retired:
    if record.value is None and record.key:
        return Retired(_id_in_key(record.key, "item_id"))
    match _parse(record, settings):
        case [Product() as product]:
            return product
    raise BadEvent(f"`type` must be item on the topic {settings.items_topic}")


def read_rule(record: Record) -> tuple[str, AnyRule | None]:
    """The rule's id, with None for a tombstone. Compaction goes by key, so the key must be the id."""
    key, kept = rule_id_of(record), record.key and record.key.endswith(KEPT_RULE)
    rule = None if record.value is None or kept else parse_rule(record.value)
    if rule and rule.id != key:
        raise BadRule("the record's key must be the rule's `id`")
    return key, rule


def rule_id_of(record: Record) -> str:
    try:
        return _id_in_key(record.key or b"", "id")
    except BadEvent as error:
        raise BadRule(str(error)) from None


def _id_in_key(key: bytes, field: str) -> str:
    """A key is the id as text, or as Kafka Connect's JSON converter writes it.

    That is a JSON string or an object with the id, and with schemas on, either of them as the `payload` of an envelope.
    """
    try:
        text = key.decode()
        value = msgspec.json.decode(key) if text.startswith(('"', "{")) else text
    except UnicodeDecodeError:
        raise BadEvent("the record's key is not UTF-8") from None
    except (msgspec.DecodeError, RecursionError):
        value = text
    if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
        value = value["payload"]
    if isinstance(value, dict):
        value = next(iter(value.values())) if len(value) == 1 else value.get(field)
    if type(value) not in (str, int) or text.startswith("\0"):  # A schema registry's formats start with a zero byte.
        raise BadEvent(f"the record's key must be the `{field}`, as text or JSON")
    return text_id(value, "key")


def _parse(record: Record, settings: Settings, on_fault: OnFault | None = None) -> list[Event | Product]:
    if record.value is None:
        raise BadEvent("the record has no value")
    if record.timestamp > 0:
        return parse(record.value, settings.input, record.timestamp, record.timestamp, on_fault)
    return parse(record.value, settings.input, time.time_ns() // 1_000_000, None, on_fault)


def dead_letter(record: Record, reason: str, max_bytes: int) -> tuple[bytes | None, bytes, list[tuple[str, bytes]]]:
    """The key, value and headers. The record's own bytes stay as they are, so that it can be sent again."""
    value = record.value or b""
    headers = {
        "reason": reason,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
        "size": len(value),
    }
    key = record.key and record.key[:DEAD_KEY_BYTES]
    room = min(max(max_bytes - DEAD_KEY_BYTES - DEAD_HEADER_BYTES, 0), DEAD_VALUE_BYTES)
    return key, value[:room], [(name, str(text).encode()) for name, text in headers.items()]
