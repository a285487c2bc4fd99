"""Events from lines of JSON, in Sidecart's own form or a tracker's."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from sidecart.models.shop import Product
from sidecart.streams.events.encode import encode
from sidecart.streams.events.facts import Event
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.opening import Block, numbered
from sidecart.streams.events.parse import decode_all, decode_message, entry_of, is_enveloped, parse_for_sending
from sidecart.streams.events.schema import BadEvent, Item, UserEvent
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.wall_clock import now_ms

PURCHASE = re.compile(rb'(?i):\s*"(purchase|order.?completed|completed.?order)"')


class Batch(NamedTuple):
    entries: Sequence[Event | Product]
    # What `publish` sends for each: its line, or the message into which it was translated. A table has neither.
    sources: Sequence[bytes | UserEvent | Item] | None = None

    def lines(self) -> Iterator[tuple[bytes, Event | Product]]:
        if self.sources is None:
            return zip(map(encode, self.entries), self.entries, strict=True)
        sources = (source if isinstance(source, bytes) else msgspec.json.encode(source) for source in self.sources)
        return zip(sources, self.entries, strict=True)


def read_records(
    blocks: Iterable[Block], settings: InputSettings, journal: Journal, default_ts: int | None
) -> Iterator[Batch]:
    for first, lines in blocks:
        batch = None if settings.mapper.enabled else _all_good(lines, default_ts)
        yield batch or _one_by_one(numbered(first, lines), settings, journal, default_ts)


def _all_good(lines: list[bytes], default_ts: int | None) -> Batch | None:
    with suppress(BadEvent):
        if messages := decode_all(lines, decode_message):
            now = now_ms()
            return Batch([entry_of(message, now, default_ts) for message in messages], lines)
    return None


def _one_by_one(
    lines: Iterable[tuple[int, bytes]], settings: InputSettings, journal: Journal, default_ts: int | None
) -> Batch:
    entries: list[Event | Product] = []
    sources: list[bytes | UserEvent | Item] = []
    now = now_ms()
    for number, line in lines:
        try:
            found = parse_for_sending(line, settings, now, default_ts, partial(journal.reject, number))
        except BadEvent as error:
            journal.reject(number, str(error))
            journal.rejected_purchase |= bool(PURCHASE.search(line))
            continue
        for source, entry in found:
            sources.append(source)
            entries.append(entry)
        if not found or sources[-1] is not line:
            if "holds" not in journal.understood:
                is_own = settings.mapper.enabled or is_enveloped(line)
                journal.understood["holds"] = "records read through a mapping" if is_own else "Segment or GA4 events"
            journal.skip("with events that Sidecart has no use for", not found)
    return Batch(entries, sources)
