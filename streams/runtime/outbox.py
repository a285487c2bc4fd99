"""Everything that a lane sends, in Kafka transactions."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import internals
from sidecart.streams.kafka.batches import Headers, Outgoing, batch_bytes, batches, too_large, track
from sidecart.streams.kafka.client import connection, find_brokers
from sidecart.streams.kafka.topics import Layout
from sidecart.streams.settings import Settings

Queues = dict[tuple[str, int], list[Outgoing]]  # By topic and partition.


class Outbox:
    def __init__(
        self, settings: Settings, transactional_id: str, layout: Layout, usual: Sequence[TopicPartition] = ()
    ) -> None:
        """`usual` are partitions that every transaction writes to."""
        self.layout, self._usual = layout, usual
        # Nothing is compressed, since some clients can read no codec without an extra package.
        self._producer = AIOKafkaProducer(
            **connection(settings),
            transactional_id=transactional_id,
            max_batch_size=batch_bytes(layout.values()),
            retry_backoff_ms=20,
        )
        internals.begin_promptly(self._producer)
        self._waiting: Queues = defaultdict(list)
        self._sealed: Queues | None = None  # The last records of a transaction that is being committed.
        # Each batch of the open transaction, with its number of records and its topic.
        self._deliveries: list[tuple[asyncio.Future, int, str]] = []

    @property
    def empty(self) -> bool:
        return not self._waiting and not self._deliveries

    async def open(self) -> None:
        """From here on the broker refuses whoever had this transactional id before, and undoes their open work."""
        await find_brokers(self._producer.client)
        await self._producer.start()

    def put(self, topic: str, partition: int, key: bytes | None, value: bytes | None, headers: Headers = None) -> None:
        self.queue(topic, partition).append((key, value, headers))

    def queue(self, topic: str, partition: int) -> list[Outgoing]:
        """Where to add at least one record, before anything is awaited."""
        return self._waiting[topic, partition]

    async def send(self) -> None:
        """Start the waiting records on their way, in the open transaction or a new one. In a commit, they are held."""
        if self._sealed is None:
            await self._send(self._take_waiting())

    def seal(self) -> None:
        """End the transaction with the records so far. Later ones are held until `commit` is done."""
        if self._sealed is None:
            self._sealed = self._take_waiting()

    async def commit(self, confirmed: Awaitable[None] | None = None) -> int:
        """Commit once `confirmed` has returned, and give the offset after the last record in the transaction."""
        self.seal()
        await self._send(self._sealed or {})
        with self._naming_the_cause():
            # aiokafka would commit a transaction from which the broker has rejected a batch.
            receipts = await asyncio.gather(*(delivery for delivery, *_ in self._deliveries))
            if confirmed:
                await confirmed
            await self._producer.commit_transaction()
        end = receipts[-1].offset + self._deliveries[-1][1]
        self._deliveries = []
        while self._waiting:  # Still sealed, so that a `send` from another task can't overtake these.
            await self._send(self._take_waiting())
        self._sealed = None
        return end

    def _take_waiting(self) -> Queues:
        waiting, self._waiting = self._waiting, defaultdict(list)
        return waiting

    async def _send(self, queues: Queues) -> None:
        if not queues:
            return
        track(self._producer, {topic for topic, _ in queues})
        with self._naming_the_cause():
            if not self._deliveries:
                await self._producer.begin_transaction()
                internals.enlist(self._producer, self._usual)
            for (topic, partition), records in queues.items():
                for batch in batches(self._producer, records):
                    delivery = await self._producer.send_batch(batch, topic, partition=partition)
                    self._deliveries.append((delivery, batch.record_count(), topic))

    async def close(self) -> None:
        """Whatever is not committed is dropped."""
        for delivery, *_ in self._deliveries:
            delivery.cancel()
        await internals.drop(self._producer)

    @contextmanager
    def _naming_the_cause(self) -> Iterator[None]:
        try:
            with internals.true_cause(self._producer):
                yield
        except KafkaError:
            for delivery, _, topic in self._deliveries:
                failure = delivery.done() and not delivery.cancelled() and delivery.exception()
                if isinstance(failure, MessageSizeTooLargeError):
                    raise SidecartError(f"nothing uncommitted was kept, since {too_large(topic)}") from failure
            raise
