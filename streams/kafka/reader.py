"""Reading committed records outside any consumer group."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import epochs, internals
from sidecart.streams.kafka.client import administer, connection
from sidecart.streams.kafka.decoder import RecordDecoder
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.topics import describe, partition_of, partitions_of
from sidecart.streams.settings import Settings

POLL_MS = 100


class Reader:
    def __init__(self, consumer: AIOKafkaConsumer, decoder: RecordDecoder) -> None:
        self._consumer, self._decoder = consumer, decoder
        self.partitions = list(consumer.assignment())

    async def ends(self, partitions: list[TopicPartition]) -> Positions:
        return await self._consumer.end_offsets(partitions)

    async def epoch_ends(self, leader_epochs: dict[TopicPartition, int]) -> Positions:
        return await epochs.epoch_ends(internals.client_of(self._consumer), leader_epochs)

    async def first_stamped(self, times: dict[TopicPartition, int]) -> Positions:
        """The first record stamped at or after each time, where there is one."""
        return {tp: found.offset for tp, found in (await self._consumer.offsets_for_times(times)).items() if found}

    async def has_reached(self, ends: Positions) -> bool:
        """Progress is told by position, never by the last record's offset.

        Compaction, deleted segments and transaction markers all leave offsets that no record has.
        """
        return all([await self._consumer.position(tp) >= end for tp, end in ends.items()])

    async def to_end(self) -> AsyncIterator[list[ConsumerRecord]]:
        """Batches, until the end as it stands now."""
        ends = await self.ends(self.partitions)
        while not await self.has_reached(ends):
            for records in (await self.poll(POLL_MS // 10)).values():
                yield records

    async def poll(self, timeout_ms: int = POLL_MS) -> dict[TopicPartition, list[ConsumerRecord]]:
        return await self._decoder.get_decodable(self._consumer, timeout_ms)


@asynccontextmanager
async def read(
    settings: Settings, partitions: Iterable[TopicPartition], starts: Positions | None = None, paused: bool = False
) -> AsyncIterator[Reader]:
    """A `paused` reader fetches nothing, and only answers questions about its partitions."""
    consumer = AIOKafkaConsumer(
        **connection(settings),
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        max_partition_fetch_bytes=4 << 20,
    )
    try:
        await consumer.start()
        internals.pass_emptied_markers(consumer)
        if partitions := list(partitions):
            consumer.assign(partitions)
            consumer.pause(*(partitions if paused else ()))
        for tp, offset in (starts or {}).items():
            consumer.seek(tp, offset)
        yield Reader(consumer, settings.record_decoder)
    finally:
        await consumer.stop()


def read_batches(
    settings: Settings, partitions: Iterable[TopicPartition], starts: Positions, follow: bool = False
) -> Iterator[list[ConsumerRecord]]:
    """For code that has no event loop. It reads to the end as it stands now, or if it is to `follow`, for ever."""

    async def batches() -> AsyncIterator[list[ConsumerRecord]]:
        async with read(settings, partitions, starts) as reader:
            async for records in reader.to_end():
                yield records
            while follow:
                for records in (await reader.poll()).values():
                    yield records

    async def next_batch() -> list[ConsumerRecord] | None:
        return await anext(source, None)

    with asyncio.Runner() as runner:  # It closes the generator, and with it the connection.
        source = batches()
        while (records := runner.run(next_batch())) is not None:
            yield records


async def scan(settings: Settings, partitions: Iterable[TopicPartition]) -> AsyncIterator[ConsumerRecord]:
    if partitions := list(partitions):
        async with read(settings, partitions) as reader:
            async for records in reader.to_end():
                for record in records:
                    yield record


async def scan_topic(settings: Settings, topic: str, key: str | None = None) -> AsyncIterator[ConsumerRecord]:
    """All of a topic, or the one partition that `key` belongs in."""
    with administer(settings) as admin:
        partitions = partitions_of(describe(admin, [topic]), [topic])
    if not partitions:
        raise SidecartError(f"Kafka has no topic {topic}")
    async for record in scan(settings, partitions if key is None else [partitions[partition_of(key, len(partitions))]]):
        yield record
