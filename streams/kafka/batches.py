"""Whole batches, built by aiokafka's compiled code, where a `send` for each record costs several times as much."""

from collections.abc import Iterable, Iterator

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

BATCH_BYTES = 512 << 10  # A single larger record makes a batch of its own.

Headers = list[tuple[str, bytes]] | None
Outgoing = tuple[bytes | None, bytes | None, Headers]  # Key, value and headers.


def batches(producer: AIOKafkaProducer, records: Iterable[Outgoing]) -> Iterator[BatchBuilder]:
    batch = producer.create_batch()
    for key, value, headers in records:
        while not batch.append(timestamp=None, key=key, value=value, headers=headers):
            yield batch
            batch = producer.create_batch()
    yield batch
