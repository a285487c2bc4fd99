"""Records as workers and the learner read them, and the dead letters made of those that can't be read."""

from typing import TypeAlias

import msgspec
from aiokafka import ConsumerRecord
from msgspec import Struct

from sidecart.models.shop import Product
from sidecart.streams.events.facts import Event
from sidecart.streams.events.mapping.paths import paths_in
from sidecart.streams.events.parse import OnFault, entries_of
from sidecart.streams.events.schema import BadEvent, text_id
from sidecart.streams.events.settings import ITEM
from sidecart.streams.events.stock import Retired
from sidecart.streams.events.tables.names import plain
from sidecart.streams.merchandising.rules import AnyRule, BadRule, parse_rule
from sidecart.streams.settings import Settings
from sidecart.streams.wall_clock import now_ms

# So that a dead letter always fits in a record. The whole is still at its origin.
DEAD_VALUE_BYTES = 768 << 10
DEAD_KEY_BYTES = 4 << 10
DEAD_HEADER_BYTES = 4 << 10  # With the framing of the record and its batch.
KEPT_RULE = b"#kept"  # It ends the keys of the records that workers add to the rules topic: see `rules`.


class SourceRecord(Struct, array_like=True):
    """What matters of a `ConsumerRecord`, in a form that can be relayed to another lane."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


Record: TypeAlias = ConsumerRecord | SourceRecord


def read_entries(record: Record, settings: Settings, on_fault: OnFault | None = None) -> list[Event | Product]:
    """What a record of an input topic holds: events, items, or nothing of use. Raises `BadEvent`."""
    decoder = settings.record_decoder
    if record.value is None:
        return _tombstone(record, settings)
    said = decoder.decode(record.topic, record.value)
    if record.timestamp > 0:
        return entries_of(said, record.timestamp, record.timestamp, on_fault)
    return entries_of(said, now_ms(), None, on_fault)


def read_item(record: Record, settings: Settings) -> Product | None:
    """From the catalogue's topic. None is for a record that is to be skipped."""
    match read_entries(record, settings):
        case [Product() as product]:
            return product
        case []:
            return None
    raise BadEvent(f"`type` must be item on the topic {record.topic}")


def _tombstone(record: Record, settings: Settings) -> list[Event | Product]:
    """Where a topic holds only items it deletes one. On a shop's other topics it is Debezium's, after a deleted row."""
    decoder = settings.record_decoder
    mapper = decoder.mapper(record.topic)
    if record.key and (mapper.only_items or mapper.settings.row_type == ITEM or record.topic == settings.items_topic):
        key = decoder.as_json(record.key) if decoder.registry else record.key
        return [Retired(_id_in_key(key, "item_id", mapper.settings.columns.get("item_id", "")))]
    if mapper.enabled and not mapper.only_items:
        return []
    raise BadEvent("the record has no value")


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


def _id_in_key(key: bytes, field: str, column: str = "") -> str:
    """A key is the id as text, or as Kafka Connect's JSON converter writes it.

    That is a JSON string or an object with the id, and with schemas on, either of them as the `payload` of an envelope.
    If the id is mapped to a `column`, an object must have that: a table's primary key need not be the item's id.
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
        names = {plain(field), *(plain(path[-1]) for path in paths_in(column))}
        named = [each for name, each in value.items() if plain(name) in names or (len(value) == 1 and not column)]
        value = named[0] if named else None
    if type(value) not in (str, int) or text.startswith("\0"):  # A schema registry's formats start with a zero byte.
        raise BadEvent(f"the record's key must be the `{column or field}`, as text or JSON")
    return text_id(value, "key")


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
