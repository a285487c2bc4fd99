"""What the dialects share."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec

from sidecart.streams.events import limits, schema
from sidecart.streams.events.facts import MergeScope
from sidecart.streams.events.schema import (
    BadEvent,
    OptionalId,
    Time,
    UserEvent,
    as_time,
    milliseconds,
    refusal,
    text_id,
)

T = TypeVar("T")
Translation = list[list[UserEvent] | BadEvent]  # For each call in a record, its events or what is wrong with it.
LooseId = OptionalId | float  # Some trackers pass every number through a float.
NO_OBJECT = msgspec.Raw(b"{}")
AMOUNT = re.compile(r"[^\d-]{0,4}(-?\d{1,12}(\.\d+)?)\D{0,4}")  # With or without a currency: "$19.99".
# The engine's order for a shopper's events of one millisecond.
TIE_ORDER: dict[type, int] = {schema.View: 0, schema.Cart: 1, schema.Uncart: 2, schema.Purchase: 3}


def reader(kind: type[T], place: str = "$") -> Callable[[bytes | msgspec.Raw], T]:
    """A decoder for the part of a record at `place`. Trackers write numbers as strings, so it takes those too."""
    decode = msgspec.json.Decoder(kind, strict=False).decode

    def read(raw: bytes | msgspec.Raw) -> T:
        try:
            return decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise refusal(error, place) from None

    return read


def each_call(calls: Iterable[T], translate: Callable[[T], list[UserEvent]]) -> Translation:
    translation: Translation = []
    for call in calls:
        try:
            translation.append(translate(call))
        except BadEvent as error:
            translation.append(error)
    return translation


def loose_id(value: LooseId, field: str) -> str:
    if isinstance(value, float):
        if not (value.is_integer() and abs(value) < 2**53):
            raise BadEvent(f"`{field}` {value} is not an id: send it as a string")
        value = int(value)
    return text_id(value, field)


def first_id(**fields: LooseId) -> str:
    """The first of these fields that has a value."""
    for field, value in fields.items():
        if value is not None and (text := loose_id(value, field)):
            return text
    raise BadEvent("the event has no " + " or ".join(f"`{field}`" for field in fields))


def first_time(**fields: Time | None) -> Time | None:
    """The first of these fields that has a value, read here so that a fault is given its own field's name."""
    for field, value in fields.items():
        if value is not None:
            return as_time(milliseconds(value, field))
    return None


def amount(value: Any, least: float = 0) -> float | None:
    """A price, quantity or rating, or None if it can't be read. An order is of use without those."""
    if isinstance(value, str) and (match := AMOUNT.fullmatch(value.strip())):
        value = float(match[1])
    return float(value) if type(value) in (int, float) and least <= value <= limits.MAGNITUDE else None


def lines_with_ids(products: Sequence[T], item_id: Callable[[T], str]) -> list[tuple[str, T]]:
    """A line with no id, such as a tip, is left out. If none has one, that is a fault."""
    lines, fault = [], None
    for product in products:
        try:
            lines.append((item_id(product), product))
        except BadEvent as error:
            fault = error
    if fault and not lines:
        raise fault
    return lines


def device_merge(device: str, user_id: str, ts: Time | None, scope: MergeScope) -> list[UserEvent]:
    """What follows from a call that has both a device's id and a customer's."""
    return [schema.Merge(user_id=device, into=user_id, ts=ts, scope=scope)] if device and device != user_id else []


def keep_order(events: Iterable[UserEvent], default_ts: int | None) -> None:
    """A batch's events often share one time. Where the engine would put one before an earlier, add a millisecond."""
    latest: dict[tuple[OptionalId, int], tuple[int, int]] = {}  # By shopper and stated time: the last rank and delay.
    for event in events:
        ts, rank = default_ts if event.ts is None else milliseconds(event.ts), TIE_ORDER.get(type(event))
        if ts is None or rank is None:
            continue
        earlier, delay = latest.get((event.user_id, ts), (-1, 0))
        delay += rank < earlier or rank == earlier == TIE_ORDER[schema.View]
        latest[event.user_id, ts] = rank, delay
        if delay:
            event.ts = as_time(ts + delay)
