"""Reading the events that the source topics still hold, outside any consumer group."""

from collections.abc import Callable, Iterator

from aiokafka import ConsumerRecord, TopicPartition

from sidecart.streams.events.facts import Event
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.reader import read_batches
from sidecart.streams.kafka.records import read_entries
from sidecart.streams.kafka.topics import Layout, Names, partitions_of
from sidecart.streams.settings import Settings


def event_partitions(settings: Settings, layout: Layout) -> list[TopicPartition]:
    return partitions_of(layout, Names.of(settings).event_topics)


def usable_events(record: ConsumerRecord, settings: Settings) -> list[Event]:
    """For all readers but the workers, who write the dead letters."""
    try:
        return [entry for entry in read_entries(record, settings) if type(entry) is Event]
    except BadEvent:
        return []


def events_from(
    settings: Settings, starts: Positions, on_progress: Callable[[], None]
) -> Iterator[tuple[ConsumerRecord, Event]]:
    """Each readable event with its record, up to the end as it stands now. It runs an event loop of its own."""
    for records in read_batches(settings, starts, starts) if starts else ():
        for record in records:
            for event in usable_events(record, settings):
                yield record, event
        on_progress()
