"""From the bytes of an input topic's record to messages: the registry's framing first, then the topic's mapping."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from msgspec import Struct

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.facts import Event
from sidecart.streams.events.mapping.mapper import Mapper
from sidecart.streams.events.parse import Decoded, decode_record, shielded_from
from sidecart.streams.events.schema import BadEvent, UserEvent, milliseconds
from sidecart.streams.events.stock import Retired
from sidecart.streams.kafka.topics import Names
from sidecart.streams.settings import Settings

if TYPE_CHECKING:
    from sidecart.streams.kafka.registry.schemas import SchemaCache

FRAMED = b"\0"  # The first byte of a record that names a registered schema. No JSON text starts with it.
SCHEMA_WAIT_SECONDS = 0.05
DECODED_AHEAD = 20_000  # Records; about as many as a worker holds while it merges its topics by time.

Fetched = dict[TopicPartition, list[ConsumerRecord]]


class _Dated(Struct):
    ts: int | float | str


_decode_dated = msgspec.json.Decoder(_Dated).decode


class RecordDecoder:
    """`Settings.record_decoder` is the one that all parts of a process share."""

    def __init__(self, settings: Settings) -> None:
        self.registry = _connect(settings) if settings.schema_registry else None
        names, given = Names.of(settings), settings.input
        self._otherwise = given.mapper
        self._mappers = {
            topic: Mapper(given.for_topic(topic), enabled=topic in given.topics, only_items=topic == names.items)
            for topic in names.sources
        }
        self._ahead: dict[tuple[str, bytes], Decoded] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether records are held back because the registry does not answer."""
        return self.registry is not None and self.registry.is_away

    def mapper(self, topic: str) -> Mapper:
        return self._mappers.get(topic, self._otherwise)

    def decode(self, topic: str, value: bytes) -> Decoded:
        """Raises `BadEvent`."""
        if self._ahead and (said := self._ahead.pop((topic, value), None)) is not None:
            return said
        return decode_record(self.as_json(value), self.mapper(topic))

    def as_json(self, value: bytes) -> bytes:
        if value[:1] != FRAMED:
            return value
        if self.registry is None:
            raise BadEvent("the record is in a Schema Registry's framing: set schema_registry")
        if len(value) > limits.RECORD_BYTES:
            raise BadEvent(f"the record is larger than {limits.RECORD_BYTES} bytes")
        return self.registry.to_json(value)

    def time_of(self, record: ConsumerRecord) -> int:
        """When the record's event happened, for merging topics. A record that does not say has its own timestamp."""
        topic, value = record.topic, record.value
        try:
            if value[:1] != FRAMED and not self.mapper(topic).enabled:
                return milliseconds(_decode_dated(value).ts)
            if len(self._ahead) >= DECODED_AHEAD:  # Some were never asked for, as after a rebalance.
                self._ahead = {}
            # Finding the time costs as much as decoding it all, so the result is kept for `decode`.
            self._ahead[topic, value] = said = decode_record(self.as_json(value), self.mapper(topic))
            ts = _first_time(said)
            return record.timestamp if ts is None else milliseconds(ts)
        except (msgspec.DecodeError, BadEvent, TypeError, ValueError, RecursionError):
            return record.timestamp

    def value_for(self, topic: str, native: bytes, entry: Event | Product) -> bytes | None:
        """What to write to an input topic, so that its readers get this entry whatever the topic's mapping says."""
        if type(entry) is Retired:
            return None
        return shielded_from(self.mapper(topic), native)

    async def get_decodable(self, consumer: AIOKafkaConsumer, timeout_ms: float) -> Fetched:
        """`consumer.getmany`, but each partition stops before the first record whose schema is not yet known.

        The consumer is put back to that record and the schema is fetched in a thread. So the event loop never waits for
        the registry, no position passes a record that waits, and the other partitions go on.
        """
        fetched = await consumer.getmany(timeout_ms=timeout_ms)
        if self.registry is None:
            return fetched
        waiting: list[bytes] = []
        for tp, records in list(fetched.items()):
            if tp.topic in self._mappers and (unknown := list(_with_unknown_schemas(records, self.registry))):
                first = unknown[0][0]
                consumer.seek(tp, records[first].offset)
                del records[first:]
                waiting += [framed for _, framed in unknown]
                if not records:
                    del fetched[tp]
        if waiting:
            self.registry.fetch_in_background(waiting)
            if not fetched:
                await asyncio.sleep(SCHEMA_WAIT_SECONDS)
        return fetched


def _first_time(said: object) -> int | float | str | None:
    while isinstance(said, list) and said:  # A record's calls, and then a call's messages.
        said = said[0]
    return said.ts if isinstance(said, UserEvent) else None


def _with_unknown_schemas(records: list[ConsumerRecord], registry: "SchemaCache") -> Iterator[tuple[int, bytes]]:
    for place, record in enumerate(records):
        needed = record.key if record.value is None else record.value  # Only a tombstone's key is ever read.
        if needed and needed[:1] == FRAMED and not registry.is_ready(needed):
            yield place, needed


def _connect(settings: Settings) -> "SchemaCache":
    try:
        from sidecart.streams.kafka.registry.schemas import connect
    except ImportError as error:
        raise SidecartError(f"schema_registry needs `pip install 'sidecart[registry]'` ({error})") from None
    login = settings.schema_registry_username, settings.schema_registry_password
    return connect(str(settings.schema_registry), *login, settings.schema_registry_ca)
