"""Whole batches, built by aiokafka's compiled code, where a `send` for each record costs several times as much."""

from collections.abc import Iterable, Iterator

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from sidecart.streams.kafka.topics import Topic

BATCH_BYTES = 512 << 10  # A single larger record makes a batch of its own.

Headers = list[tuple[str, bytes]] | None
Outgoing = tuple[bytes | None, bytes | None, Headers]  # Key, value and headers.


def batch_bytes(topics: Iterable[Topic]) -> int:
    """The size of batch for a producer that writes to these topics."""
    return min([BATCH_BYTES, *(topic.max_bytes for topic in topics)])


def too_large(topic: str) -> str:
    return f"a record is too large for the topic {topic} (MessageSizeTooLargeError): raise its max.message.bytes"


def batches(producer: AIOKafkaProducer, records: Iterable[Outgoing]) -> Iterator[BatchBuilder]:
    batch = producer.create_batch()
    for key, value, headers in records:
        while not batch.append(timestamp=None, key=key, value=value, headers=headers):
            yield batch
            batch = producer.create_batch()
    yield batch


def track(producer: AIOKafkaProducer, topics: Iterable[str]) -> None:
    """Keep these topics in the producer's metadata. Call it before writing to them.

    aiokafka knows all topics until it meets a new one. From then on it refreshes only those that it has had to look up,
    and a batch that was already queued for any other has no leader, and fails 40 seconds later.
    """
    for topic in topics:
        producer.client.add_topic(topic)
