"""Following the recommendations."""

from collections.abc import Iterator
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

from sidecart.streams.kafka import positions
from sidecart.streams.kafka.client import administer, connection
from sidecart.streams.kafka.topics import Names, ensure, partition_of, partitions_of
from sidecart.streams.settings import Settings


def tail(
    settings: Settings, user_id: str | None = None, from_start: bool = True, follow: bool = True
) -> Iterator[tuple[str, bytes | None]]:
    """Each record's user id and its JSON, or None for a tombstone."""
    topic = Names.of(settings).output
    with administer(settings) as admin:
        layout = ensure(admin, settings, [topic])
        partitions = partitions_of(layout, [topic])
        if user_id is not None:
            partitions = [partitions[partition_of(user_id, len(partitions))]]
        ends = {TopicPartition(*tp): end for tp, end in positions.ends(admin, partitions).items()}
    consumer = KafkaConsumer(**connection(settings), isolation_level="read_committed", auto_offset_reset="earliest")
    with closing(consumer):
        consumer.assign(list(ends))
        for tp, end in () if from_start else ends.items():
            consumer.seek(tp, end)
        while follow or any(consumer.position(tp) < end for tp, end in ends.items()):
            for records in consumer.poll(timeout_ms=200).values():
                for record in records:
                    key = (record.key or b"").decode(errors="replace")
                    if user_id in (None, key):
                        yield key, record.value
