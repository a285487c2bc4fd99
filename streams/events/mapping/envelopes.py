"""Taking a record out of Kafka Connect's and Debezium's envelopes.

Connect's JSON converter writes `{"schema": ..., "payload": ...}` unless schemas are turned off. Debezium describes a
change to a database row as `{"op": ..., "before": ..., "after": ...}`, inside Connect's envelope or on its own.
"""

import base64
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from sidecart.streams.events.schema import BadEvent

Fields = dict[str, Any]
CONNECT, DEBEZIUM = "Kafka Connect", "Debezium"
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
ROW_CHANGES, DELETE = ("c", "r", "u", "d"), "d"  # Create, snapshot read, update, delete.
OTHER_CHANGES = ("t", "m")  # A truncated table, and a message in the database's log.
DELETED_FLAG = "__deleted"  # What Debezium's ExtractNewRecordState transform leaves of a delete.


class Unwrapped(NamedTuple):
    row: Fields | None  # None for a change that is about no row.
    context: Fields  # The envelopes' own fields, so that a column may also be `payload.after.sku` or `source.ts_ms`.
    envelopes: tuple[str, ...] = ()
    deleted: bool = False


class _ConnectRecord(Struct, forbid_unknown_fields=True):
    schema: Raw
    payload: Raw


class _ConnectSchema(Struct):
    name: str | None = None
    field: str = ""
    parameters: dict[str, Any] | None = None
    fields: "list[_ConnectSchema] | None" = None
    items: "_ConnectSchema | None" = None


_decode_connect = msgspec.json.Decoder(_ConnectRecord).decode


def split_schema(raw: bytes) -> tuple[bytes | None, bytes]:
    """Connect's schema, if the record has one, and the rest. A schema is most of its record, and seldom changes."""
    if b'"schema"' in raw:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            record = _decode_connect(raw)
            return bytes(record.schema), bytes(record.payload)
    return None, raw


def unwrap(fields: Fields, schema: bytes | None) -> Unwrapped:
    """`fields` is what `split_schema` left of a record, decoded."""
    context: Fields = {}
    envelopes: tuple[str, ...] = ()
    if schema is not None:
        for path, scale in _decimal_fields(schema):
            _read_decimals(fields, path, scale)
        context, envelopes = {"payload": fields}, (CONNECT,)
    if "op" in fields and _is_change(fields):
        row, deleted = _changed_row(fields), fields["op"] == DELETE
        fields["after"] = row  # So that a column below `after` also finds the id of a deleted row.
        return Unwrapped(row, context | fields, (*envelopes, DEBEZIUM), deleted)
    if DELETED_FLAG in fields:
        return Unwrapped(fields, context, (*envelopes, DEBEZIUM), fields[DELETED_FLAG] in (True, "true"))
    return Unwrapped(fields, context, envelopes)


def scaled_decimal(unscaled: str, scale: int) -> float:
    """Connect, Debezium and Confluent's Protobuf type all give a decimal as a big-endian integer, in base64."""
    return float(Decimal(int.from_bytes(base64.b64decode(unscaled, validate=True), signed=True)).scaleb(-scale))


def _is_change(fields: Fields) -> bool:
    if fields["op"] in OTHER_CHANGES:
        return isinstance(fields.get("source"), dict)
    return fields["op"] in ROW_CHANGES and ("after" in fields or "before" in fields)


def _changed_row(change: Fields) -> Fields | None:
    if change["op"] in OTHER_CHANGES:
        return None
    side = "before" if change["op"] == DELETE else "after"
    row = change.get(side)
    if row is None and side == "before":
        return {}  # MongoDB gives none by default. The tombstone that follows has the id in its key.
    if isinstance(row, str):  # MongoDB's documents are JSON in a string.
        with suppress(msgspec.DecodeError, RecursionError):
            row = msgspec.json.decode(row)
    if not isinstance(row, dict):
        raise BadEvent(f"`{side}` of the Debezium change is not an object")
    return row


@lru_cache(256)
def _decimal_fields(schema: bytes) -> list[tuple[tuple[str, ...], int]]:
    """The path and the scale of each decimal. Only the schema tells such a field from a text."""

    def find(part: _ConnectSchema, path: tuple[str, ...]) -> list[tuple[tuple[str, ...], int]]:
        if part.name == CONNECT_DECIMAL and path:
            return [(path, int((part.parameters or {}).get("scale", 0)))]
        if part.items:
            return find(part.items, path)
        return [found for member in part.fields or () for found in find(member, (*path, member.field))]

    try:
        return find(msgspec.json.decode(schema, type=_ConnectSchema | None) or _ConnectSchema(), ())
    except (ValueError, TypeError, RecursionError):
        return []  # Some other envelope, whose `schema` is a name or an address.


def _read_decimals(value: Any, path: tuple[str, ...], scale: int) -> None:
    for parent in value if isinstance(value, list) else [value]:
        if isinstance(parent, dict) and len(path) > 1:
            _read_decimals(parent.get(path[0]), path[1:], scale)
        elif isinstance(parent, dict) and isinstance(parent.get(path[0]), str):
            with suppress(ValueError, ArithmeticError):  # It stays a text, and is refused if a field needs it.
                parent[path[0]] = scaled_decimal(parent[path[0]], scale)
