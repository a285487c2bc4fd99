"""Posted events: checking them, and handing them to Kafka."""

import asyncio
from typing import NamedTuple

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from sidecart.models.shop import Product
from sidecart.streams.events.facts import Event, MergeFact
from sidecart.streams.events.parse import OnFault, decode_checked, parse_for_sending
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.gateway import metrics
from sidecart.streams.gateway.cluster import Cluster
from sidecart.streams.gateway.messages import BATCH_EVENTS, TRACKER_BATCH_EVENTS, Refusal
from sidecart.streams.kafka import internals
from sidecart.streams.kafka.batches import batch_bytes, track
from sidecart.streams.kafka.client import connection
from sidecart.streams.kafka.publish import address
from sidecart.streams.kafka.topics import describe_for_writing, partition_of
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE
from sidecart.streams.settings import Settings
from sidecart.streams.wall_clock import now_ms

ANSWER_SECONDS = 5.0

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Posted(NamedTuple):
    value: bytes
    entry: Event | Product
    is_implied: bool = False  # A merge that follows from a tracker's event with both a device's id and a customer's.


def read_posted(body: bytes, settings: InputSettings, on_fault: OnFault) -> list[Posted]:
    """One record or an array of them. If any is bad, none is taken. Only a tracker's batch may be taken in part."""
    if not body.lstrip().startswith(b"["):
        return _within_limit(_read_one(body, settings, on_fault), TRACKER_BATCH_EVENTS)
    posted: list[Posted] = []
    for number, raw in enumerate(_within_limit(decode_checked(body, _split), BATCH_EVENTS)):
        try:
            posted += _read_one(bytes(raw), settings, on_fault)
        except BadEvent as error:
            raise BadEvent(f"event {number}: {error}") from None
    return _within_limit(posted, BATCH_EVENTS)


def _read_one(raw: bytes, settings: InputSettings, on_fault: OnFault) -> list[Posted]:
    """Another tracker's record may hold events for several keys, so each goes on in Sidecart's own form."""
    now = now_ms()
    posted = []
    for source, entry in parse_for_sending(raw, settings, now, now, on_fault):
        if isinstance(source, bytes):
            posted.append(Posted(source, entry))
        else:
            is_implied = isinstance(entry, Event) and isinstance(entry.fact, MergeFact) and entry.fact.scope == "past"
            posted.append(Posted(msgspec.json.encode(source), entry, is_implied))
    return posted


def _within_limit(events: list, most: int) -> list:
    if len(events) > most and sum(not getattr(event, "is_implied", False) for event in events) > most:
        raise Refusal(413, f"this request may hold {most} events")
    return events


class EventProducer:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings, self._cluster = settings, cluster
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def send(self, events: list[Posted]) -> None:
        """Return once every in-sync replica has them all."""
        if self._cluster.away:
            raise Refusal(503, "Kafka does not answer, and no event was sent")
        producer = None
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                producer = self._producer or await self._start()
                for delivery in [await self._hand_over(producer, event) for event in events]:
                    await delivery
        except (*KAFKA_TROUBLE, TimeoutError) as error:
            # After some errors a producer refuses everything, and the next request starts another.
            if isinstance(error, KafkaError) and producer is self._producer:
                await self.close()
            advice = "some may have arrived, so send them again with the same `event_id`"
            raise Refusal(503, f"Kafka did not confirm the events ({type(error).__name__}): {advice}") from None
        metrics.EVENTS.inc(len(events))

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await internals.drop(producer)

    async def _hand_over(self, producer: AIOKafkaProducer, event: Posted) -> asyncio.Future:
        topic, key = address(self._cluster.names, event.entry)
        partition = partition_of(key, self._cluster.layout()[topic].partitions)
        if partition not in await producer.partitions_for(topic):  # The topic has grown.
            await producer.client.force_metadata_update()
        value = self._settings.record_decoder.value_for(topic, event.value, event.entry)
        return await producer.send(topic, value, key.encode(), partition)

    async def _start(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                options = connection(self._settings)
                size = batch_bytes(
                    (await self._cluster.ask(describe_for_writing, self._cluster.names.published_to)).values()
                )
                producer = AIOKafkaProducer(**options, enable_idempotence=True, max_batch_size=size)
                try:
                    await producer.start()
                except BaseException:
                    await internals.drop(producer)
                    raise
                track(producer, self._cluster.names.published_to)
                self._producer = producer
            return self._producer
