"""From a record's bytes to events or a product."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

from sidecart.models.shop import Product
from sidecart.streams.events import limits
from sidecart.streams.events.dialects import segment
from sidecart.streams.events.dialects.common import Translation, keep_order
from sidecart.streams.events.dialects.translate import dialect_of
from sidecart.streams.events.facts import Event
from sidecart.streams.events.mapping.envelopes import CONNECT, Unwrapped, split_schema, unwrap
from sidecart.streams.events.mapping.mapper import Mapper
from sidecart.streams.events.schema import (
    MILLISECONDS_BELOW,
    SECONDS_BELOW,
    BadEvent,
    Item,
    ItemClick,
    Message,
    UserEvent,
    milliseconds,
    refusal,
    text_id,
)
from sidecart.streams.events.settings import InputSettings

T = TypeVar("T")
OnFault = Callable[[str], object]
MappedRecord = list[list[UserEvent | Item]]  # It has the form of a tracker's record with one call.
Decoded = Message | Translation | MappedRecord
decode_object = msgspec.json.Decoder(dict).decode
decode_message = msgspec.json.Decoder(Message).decode
_decode = msgspec.json.Decoder(Message | segment.Track).decode
_TIME_FIELD = "`ts` (in Segment `timestamp`, in GA4 `timestamp_micros` or `event_timestamp`)"
_NATIVE_MARK = b',"_sidecart":1}'
_NOT_OPENERS = bytes(set(range(256)) - set(b"{[\n"))
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # As signed bytes, 1 and -1.


def parse(
    raw: bytes, settings: InputSettings, arrived: int, default_ts: int | None = None, on_fault: OnFault | None = None
) -> list[Event | Product]:
    """Read one record that arrived at `arrived`, or raise `BadEvent`. It may hold several events, or none of ours.

    Of a tracker's batch with good and bad calls, the good ones are given, and `on_fault` is told of the others.
    """
    return entries_of(decode_record(raw, settings.mapper), arrived, default_ts, on_fault)


def entries_of(
    said: Decoded, arrived: int, default_ts: int | None, on_fault: OnFault | None = None
) -> list[Event | Product]:
    """The second half of `parse`, after `decode_record`."""
    if isinstance(said, list):
        return [entry for _, entry in _usable(said, arrived, default_ts, on_fault)]
    return [entry_of(said, arrived, default_ts)]


def parse_for_sending(
    raw: bytes, settings: InputSettings, arrived: int, default_ts: int | None, on_fault: OnFault
) -> Sequence[tuple[bytes | UserEvent | Item, Event | Product]]:
    """As `parse`, with each event's form for Kafka: the record itself, or the message into which it was translated."""
    said = decode_record(raw, settings.mapper)
    if isinstance(said, list):
        return _usable(said, arrived, default_ts, on_fault)
    return [(raw, entry_of(said, arrived, default_ts))]


def is_large_batch(raw: bytes) -> bool:
    """Whether this is past the limit for other records, and allowed because it is a Segment batch."""
    if not limits.RECORD_BYTES < len(raw) <= limits.BATCH_BYTES:
        return False
    with suppress(BadEvent):
        _check_nesting(raw)
        return dialect_of(raw) is segment.from_batch
    return False


def shielded_from(mapper: Mapper, native: bytes) -> bytes:
    """An event in Sidecart's own form, with a mark if this mapping would take it for a shop's and change it."""
    if mapper.enabled and not native.endswith(_NATIVE_MARK):
        with suppress(BadEvent):
            if mapper.applies(record := open_envelopes(native), mapper.shape_of(record)):
                return native.rstrip()[:-1] + _NATIVE_MARK
    return native


def decode_record(raw: bytes, mapper: Mapper) -> Decoded:
    """The one decoder of JSON: Sidecart's own form, a tracker's, or a shop's own, in an envelope or not."""
    if raw.endswith(_NATIVE_MARK):
        return _decode_known(raw.removesuffix(_NATIVE_MARK) + b"}", mapper.settings)
    if (mapper.enabled and not is_large_batch(raw)) or raw.startswith(b'{"schema"'):
        return _decode_own(raw, mapper)
    try:
        return _decode_known(raw, mapper.settings)
    except BadEvent:
        if is_enveloped(raw):
            return _decode_own(raw, mapper)
        raise


def open_envelopes(raw: bytes) -> Unwrapped:
    _check_length(raw)
    schema, payload = split_schema(raw)
    if schema is not None and payload == b"null":
        return Unwrapped(None, {}, (CONNECT,))
    return unwrap(decode_checked(payload, decode_object), schema)


def is_enveloped(raw: bytes) -> bool:
    with suppress(BadEvent):
        return bool(open_envelopes(raw).envelopes)
    return False


def _decode_own(raw: bytes, mapper: Mapper) -> Decoded:
    """A record that the mapping does not speak of is first tried in the forms that need none."""
    record = open_envelopes(raw)
    shape = mapper.shape_of(record)
    is_mapped = mapper.applies(record, shape)
    if not is_mapped:
        try:
            return _decode_known(_bare(raw, record), mapper.settings)
        except BadEvent:
            if not (mapper.enabled or record.envelopes) or dialect_of(_bare(raw, record)):
                raise
    try:
        translated: MappedRecord = [mapper.translate(record, shape)]
    except BadEvent:
        # A tracker's record may have a mapped column by chance, such as `timestamp`.
        if is_mapped and record.row and dialect_of(_bare(raw, record)):
            return _decode_known(_bare(raw, record), mapper.settings)
        raise
    return translated


def _bare(raw: bytes, record: Unwrapped) -> bytes:
    return msgspec.json.encode(record.row) if record.envelopes else raw


def _decode_known(raw: bytes, settings: InputSettings) -> Decoded:
    if len(raw) > limits.RECORD_BYTES and is_large_batch(raw):
        return segment.from_batch(raw, settings)
    _check_size(raw)
    try:
        message = _decode(raw)
    except msgspec.ValidationError as error:
        if (translate := dialect_of(raw)) is None:
            raise refusal(error) from None
        return translate(raw, settings)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise refusal(error) from None
    if type(message) is not segment.Track:
        return message
    translated: Translation = [segment.from_track(message, settings)]
    return translated


def _usable(
    calls: Sequence[Any], arrived: int, default_ts: int | None, on_fault: OnFault | None
) -> list[tuple[UserEvent | Item, Event | Product]]:
    """Each call is taken or refused whole. If nothing is left, so is the record."""
    if len(calls) == 1 and isinstance(calls[0], list):
        return [(message, entry_of(message, arrived, default_ts)) for message in calls[0]]
    keep_order((message for call in calls if isinstance(call, list) for message in call), default_ts)
    usable: list[tuple[UserEvent | Item, Event | Product]] = []
    faults = []
    for number, call in enumerate(calls):
        try:
            if isinstance(call, BadEvent):
                raise call
            usable += [(message, entry_of(message, arrived, default_ts)) for message in call]
        except BadEvent as error:
            faults.append(f"event {number} of the batch: {error}" if len(calls) > 1 else str(error))
    if faults:
        reason = faults[0] + (f" (and {len(faults) - 1} more)" if faults[1:] else "")
        if not usable:
            raise BadEvent(reason)
        if on_fault:
            on_fault(f"{reason}; its other events were taken")
    return usable


def decode_all(lines: list[bytes], decode_one: Callable[[bytes], T]) -> list[T] | None:
    """Every line decoded, with no Python run for each; or None, and they must be looked at one by one."""
    try:
        decode_checked(lines[0], decode_one)  # A file in another form fails here, at no cost to speak of.
        openers = b"\n".join(lines).translate(None, _NOT_OPENERS).split(b"\n")
        if max(map(len, openers)) > limits.NESTING or max(map(len, lines)) > limits.RECORD_BYTES:
            for line in lines:
                _check_size(line)
        return list(map(decode_one, lines))
    except (msgspec.DecodeError, UnicodeDecodeError, BadEvent):
        return None


def entry_of(message: UserEvent | Item, arrived: int, default_ts: int | None) -> Event | Product:
    if isinstance(message, Item):
        return message.product()
    ts = message.ts
    if not (type(ts) is int and SECONDS_BELOW <= ts < MILLISECONDS_BELOW):  # Most are, and are spared the call.
        ts = default_ts if ts is None else milliseconds(ts)
        if ts is None:
            raise BadEvent(f"the event has no {_TIME_FIELD}")
    if ts > arrived + limits.FUTURE_MS:
        raise BadEvent(f"{_TIME_FIELD} is more than a day in the future: {str(message.ts)[:40]}")
    event_id = "" if message.event_id is None else text_id(message.event_id, "event_id")
    user_id, fact = text_id(message.user_id, "user_id"), message.fact(ts, event_id)
    if getattr(message, "rec_id", None) is not None and isinstance(message, ItemClick):
        return Event(user_id, fact, text_id(message.rec_id, "rec_id"))
    return Event(user_id, fact)


def decode_checked(raw: bytes, decode_one: Callable[[bytes], T]) -> T:
    _check_size(raw)
    try:
        return decode_one(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise refusal(error) from None


def _check_size(raw: bytes) -> None:
    _check_length(raw)
    _check_nesting(raw)


def _check_length(raw: bytes) -> None:
    if len(raw) > limits.RECORD_BYTES:
        raise BadEvent(f"the record is larger than {limits.RECORD_BYTES} bytes")


def _check_nesting(raw: bytes) -> None:
    if raw.count(b"{") + raw.count(b"[") > limits.NESTING and _depth(raw) > limits.NESTING:
        raise BadEvent(f"the record nests deeper than {limits.NESTING} levels")


def _depth(raw: bytes) -> int:
    """Brackets inside strings do not count. Every long order comes here, so no Python runs for each bracket."""
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = unescaped.translate(_DEPTH_STEPS, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')[::2]
    return max(accumulate(memoryview(b"".join(outside_strings)).cast("b")), default=0)
