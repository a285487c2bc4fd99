"""Telling whose a record is."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct

from sidecart.streams.events.dialects import ga4, segment
from sidecart.streams.events.dialects.common import Translation, reader
from sidecart.streams.events.settings import InputSettings

_ABSENT = Raw()


class Marks(Struct):
    """Fields that tell the dialects apart, from each other and from flat rows with the same words in them."""

    type: Any = None
    event: Raw = _ABSENT
    properties: Raw = _ABSENT
    batch: Raw = _ABSENT
    events: Raw = _ABSENT
    client_id: Raw = _ABSENT
    app_instance_id: Raw = _ABSENT
    event_name: Any = None
    event_params: Raw = _ABSENT
    user_pseudo_id: Raw = _ABSENT
    items: Raw = _ABSENT


_read_marks = reader(Marks)


def dialect_of(raw: bytes) -> Callable[[bytes, InputSettings], Translation] | None:
    """The function that translates this record, or None if it is in no dialect."""
    marks = _read_marks(raw)
    if marks.type is not None:
        return segment.from_call if marks.type in segment.CALLS else None
    if marks.event and marks.properties:
        return segment.from_call
    if marks.batch and bytes(marks.batch).startswith(b"["):
        return segment.from_batch
    # Logs of whole sessions have `events` too, but no client and no names.
    if marks.events and (marks.client_id or marks.app_instance_id or b'"name"' in bytes(marks.events)):
        return ga4.from_request
    if isinstance(marks.event_name, str) and (marks.event_params or marks.user_pseudo_id or marks.items):
        return ga4.from_export
    return None
