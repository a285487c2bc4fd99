"""What the dialects share."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from sidecart.streams.events.schema import BadEvent, OptionalId, Time, as_time, milliseconds, refusal, text_id

T = TypeVar("T")
NO_OBJECT = msgspec.Raw(b"{}")


def reader(kind: type[T], place: str = "$") -> Callable[[bytes | msgspec.Raw], T]:
    """A decoder for the part of a record at `place`. Trackers write numbers as strings, so it takes those too."""
    decode = msgspec.json.Decoder(kind, strict=False).decode

    def read(raw: bytes | msgspec.Raw) -> T:
        try:
            return decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise refusal(error, place) from None

    return read


def first_id(**fields: OptionalId) -> str:
    """The first of these fields that has a value."""
    for field, value in fields.items():
        if text := text_id(value, field):
            return text
    raise BadEvent("the event has no " + " or ".join(f"`{field}`" for field in fields))


def first_time(**fields: Time | None) -> Time | None:
    """The first of these fields that has a value, read here so that a fault is given its own field's name."""
    for field, value in fields.items():
        if value is not None:
            return as_time(milliseconds(value, field))
    return None
