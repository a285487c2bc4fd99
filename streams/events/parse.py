"""From a record's bytes to an event or a product."""

import re
from itertools import accumulate

import msgspec

from sidecart.models.shop import Product
from sidecart.streams.events import limits
from sidecart.streams.events.facts import Event
from sidecart.streams.events.schema import BadEvent, Item, Message, milliseconds, text_id
from sidecart.streams.events.settings import InputSettings

_decode = msgspec.json.Decoder(Message).decode
# A string, even an unclosed one, so that no byte is scanned twice; or a run with no bracket in it.
_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)


def parse(raw: bytes, settings: InputSettings, arrived: int, default_ts: int | None = None) -> list[Event | Product]:
    """Read one record that arrived at `arrived`, or raise `BadEvent`."""
    if len(raw) > limits.RECORD_BYTES:
        raise BadEvent(f"the record is larger than {limits.RECORD_BYTES} bytes")
    if raw.count(b"{") + raw.count(b"[") > limits.NESTING and _depth(raw) > limits.NESTING:
        raise BadEvent(f"the record nests deeper than {limits.NESTING} levels")
    try:
        message = _decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadEvent(str(error)[:500]) from None
    if isinstance(message, Item):
        return [message.product()]
    ts = default_ts if message.ts is None else milliseconds(message.ts)
    if ts is None:
        raise BadEvent("Object missing required field `ts`")
    if ts > arrived + limits.FUTURE_MS:
        raise BadEvent(f"`ts` {message.ts} is more than a day in the future")
    return [Event(text_id(message.user_id, "user_id"), message.fact(ts, text_id(message.event_id, "event_id")))]


def _depth(raw: bytes) -> int:
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in _NOT_BRACKETS.sub(b"", raw)), default=0)
