"""From a record's bytes to events or a product."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import TypeVar

import msgspec

from sidecart.models.shop import Product
from sidecart.streams.events import limits
from sidecart.streams.events.dialects import segment
from sidecart.streams.events.dialects.common import Translation, keep_order
from sidecart.streams.events.dialects.translate import dialect_of
from sidecart.streams.events.facts import Event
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
decode_object = msgspec.json.Decoder(dict).decode
decode_message = msgspec.json.Decoder(Message).decode
_decode = msgspec.json.Decoder(Message | segment.Track).decode
_TIME_FIELD = "`ts` (in Segment `timestamp`, in GA4 `timestamp_micros` or `event_timestamp`)"
_NOT_OPENERS = bytes(set(range(256)) - set(b"{[\n"))
# A string, even an unclosed one, so that no byte is scanned twice; or a run with no bracket in it.
_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)


def parse(
    raw: bytes, settings: InputSettings, arrived: int, default_ts: int | None = None, on_fault: OnFault | None = None
) -> list[Event | Product]:
    """Read one record that arrived at `arrived`, or raise `BadEvent`. It may hold several events, or none of ours.

    Of a tracker's batch with good and bad calls, the good ones are given, and `on_fault` is told of the others.
    """
    said = _decode_record(raw, settings)
    if isinstance(said, list):
        return [entry for _, entry in _usable(said, arrived, default_ts, on_fault)]
    return [entry_of(said, arrived, default_ts)]


def parse_for_sending(
    raw: bytes, settings: InputSettings, arrived: int, default_ts: int | None, on_fault: OnFault
) -> Sequence[tuple[bytes | UserEvent, Event | Product]]:
    """As `parse`, with each event's form for Kafka: the record itself, or the message into which it was translated."""
    said = _decode_record(raw, settings)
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


def _decode_record(raw: bytes, settings: InputSettings) -> Message | Translation:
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
    return [segment.from_track(message, settings)] if type(message) is segment.Track else message


def _usable(
    calls: Translation, arrived: int, default_ts: int | None, on_fault: OnFault | None
) -> list[tuple[UserEvent, Event | Product]]:
    """Each call is taken or refused whole. If nothing is left, so is the record."""
    if len(calls) == 1 and isinstance(calls[0], list):
        return [(message, entry_of(message, arrived, default_ts)) for message in calls[0]]
    keep_order((message for call in calls if isinstance(call, list) for message in call), default_ts)
    usable: list[tuple[UserEvent, Event | Product]] = []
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
    if type(message) is Item:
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
    if len(raw) > limits.RECORD_BYTES:
        raise BadEvent(f"the record is larger than {limits.RECORD_BYTES} bytes")
    _check_nesting(raw)


def _check_nesting(raw: bytes) -> None:
    if raw.count(b"{") + raw.count(b"[") > limits.NESTING and _depth(raw) > limits.NESTING:
        raise BadEvent(f"the record nests deeper than {limits.NESTING} levels")


def _depth(raw: bytes) -> int:
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in _NOT_BRACKETS.sub(b"", raw)), default=0)
