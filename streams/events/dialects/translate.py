"""Telling whose a record is."""

from typing import Any

from msgspec import Raw, Struct

from sidecart.streams.events.dialects import ga4, segment
from sidecart.streams.events.dialects.common import reader
from sidecart.streams.events.schema import UserEvent
from sidecart.streams.events.settings import InputSettings

_ABSENT = Raw()


class Marks(Struct):
    """Fields that tell the dialects apart, from each other and from flat rows with the same words in them."""

    type: Any = None
    event: Raw = _ABSENT
    properties: Raw = _ABSENT
    batch: Raw = _ABSENT
    events: Raw = _ABSENT
    event_name: Any = None
    event_params: Raw = _ABSENT
    user_pseudo_id: Raw = _ABSENT
    items: Raw = _ABSENT


_read_marks = reader(Marks)


def translate(raw: bytes, settings: InputSettings) -> list[UserEvent] | None:
    """What the record says in Sidecart's own terms, or None if it is in no dialect."""
    marks = _read_marks(raw)
    if marks.type is not None:
        return segment.from_call(raw, settings) if marks.type in segment.CALLS else None
    if marks.event and marks.properties:
        return segment.from_call(raw, settings)
    if marks.batch:
        return segment.from_batch(raw, settings)
    if marks.events:
        return ga4.from_request(raw)
    if isinstance(marks.event_name, str) and (marks.event_params or marks.user_pseudo_id or marks.items):
        return ga4.from_export(raw, marks.event_name)
    return None
