"""Reading the events that the source topics still hold, outside any consumer group."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator

from aiokafka import ConsumerRecord, TopicPartition

from sidecart.streams.events.facts import Event
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.records import read_events
from sidecart.streams.kafka.topics import Layout, partitions_of
from sidecart.streams.settings import Settings


def event_partitions(settings: Settings, layout: Layout) -> list[TopicPartition]:
    return partitions_of(layout, dict.fromkeys((settings.clicks_topic, settings.purchases_topic)))


def usable_events(record: ConsumerRecord, settings: Settings) -> list[Event]:
    """For all readers but the workers, who write the dead letters."""
    try:
        return read_events(record, settings)
    except BadEvent:
        return []


def events_from(
    settings: Settings, starts: Positions, on_progress: Callable[[], None]
) -> Iterator[tuple[ConsumerRecord, Event]]:
    """Each readable event with its record, up to the end as it stands now. It runs an event loop of its own."""

    async def batches() -> AsyncGenerator[list[ConsumerRecord], None]:
        async with read(settings, starts, starts) as reader:
            async for records in reader.to_end():
                yield records

    async def next_batch() -> list[ConsumerRecord] | None:
        return await anext(source, None)

    with asyncio.Runner() as runner:
        source = batches()
        while starts and (records := runner.run(next_batch())) is not None:
            for record in records:
                for event in usable_events(record, settings):
                    yield record, event
            on_progress()
