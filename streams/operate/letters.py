"""Listing dead letters, and sending them again."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec
from aiokafka import ConsumerRecord
from msgspec import Struct

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import Report
from sidecart.streams.events.parse import entries_of
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.stock import Retired
from sidecart.streams.kafka.catalogue import LiveCatalogue, read_catalogue
from sidecart.streams.kafka.publish import publish
from sidecart.streams.kafka.reader import scan_topic
from sidecart.streams.kafka.records import SourceRecord
from sidecart.streams.kafka.topics import Names
from sidecart.streams.settings import Settings
from sidecart.streams.wall_clock import now_ms


class Letter(Struct, omit_defaults=True):
    number: int  # Its offset among the dead letters.
    reason: str
    topic: str
    partition: int
    offset: int
    timestamp: int
    value: str  # With a mark for each byte that is not UTF-8.
    value_base64: bytes | None = None  # Only where `value` has such marks. JSON holds bytes in base64.

    def raw(self) -> bytes:
        """The record's own bytes, unless somebody has mended all the marks in `value`."""
        return self.value_base64 if self.value_base64 and "\ufffd" in self.value else self.value.encode()


def dead_letters(settings: Settings) -> list[Letter]:
    async def gather() -> list[Letter]:
        return [letter_of(record) async for record in scan_topic(settings, Names.of(settings).dead_letters)]

    return asyncio.run(gather())


def read_letters(path: Path) -> Iterator[Letter]:
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        try:
            if line.strip():
                yield msgspec.json.decode(line, type=Letter)
        except msgspec.DecodeError as error:
            raise SidecartError(f"{path}: line {number} is not from `dead-letters list --json`: {error}") from None


def resend(settings: Settings, letters: Iterable[Letter], report: Report) -> int:
    """Send those that can now be read, and count the events. Sending one twice does no harm."""
    now, items_topic = now_ms(), Names.of(settings).items

    @cache
    def catalogue() -> LiveCatalogue:
        return asyncio.run(read_catalogue(settings))

    def as_of_today(letter: Letter, item: Product) -> list[Product]:
        """An item's letter counts from when it was first sent, so that it undoes nothing that the shop said later."""
        value = settings.record_decoder.value_for(items_topic, encode(item), item)
        catalogue().apply(SourceRecord(items_topic, -1, letter.number, letter.timestamp, item.item_id.encode(), value))
        changes = [product for _, product in catalogue().take_changes()]
        products = [product or item for product in changes if product or isinstance(item, Retired)]
        if not products:
            report(f"letter {letter.number} is not sent: the catalogue has a later word on that item")
        return products

    def readable() -> Iterator[tuple[bytes, Event | Product]]:
        for letter in letters:
            try:
                # An event with no time of its own had its record's, and must keep it.
                events = entries_of(settings.record_decoder.decode(letter.topic, letter.raw()), now, letter.timestamp)
            except BadEvent as error:
                report(f"letter {letter.number} still can't be read: {error}")
            else:
                for event in events:
                    due = as_of_today(letter, event) if isinstance(event, Product) else [event]
                    yield from ((encode(entry), entry) for entry in due)

    return publish(settings, readable()).total()


def letter_of(record: ConsumerRecord) -> Letter:
    headers = {name: value.decode(errors="replace") for name, value in record.headers}
    raw = record.value or b""
    text = raw.decode(errors="replace")
    partition, offset, timestamp = (int(headers.get(name, -1)) for name in ("partition", "offset", "timestamp"))
    exact = None if text.encode() == raw else raw
    return Letter(
        record.offset, headers.get("reason", ""), headers.get("topic", ""), partition, offset, timestamp, text, exact
    )
