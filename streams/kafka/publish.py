"""Sending events to their topics."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from sidecart.models.shop import EngagementFact, Order, Product, RefundFact
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.kafka.batches import Outgoing, batch_bytes, batches, too_large, track
from sidecart.streams.kafka.client import administer, connection
from sidecart.streams.kafka.topics import Layout, Names, ensure, partition_of
from sidecart.streams.settings import Settings

WAITING_EVENTS = 20_000
LINGER_SECONDS = 0.005
ANSWER_SECONDS = 60.0
_PURCHASES = (Order, RefundFact, EngagementFact)


def address(names: Names, event: Event | Product) -> tuple[str, str]:
    """The topic and the key."""
    if isinstance(event, Product):
        return names.items, event.item_id
    return names.purchases if isinstance(event.fact, _PURCHASES) else names.clicks, event.user_id


def publish(settings: Settings, events: Iterable[tuple[bytes, Event | Product]]) -> Counter[str]:
    """Send each event's own bytes, and count by topic. It returns only once Kafka has them all."""
    names = Names.of(settings)
    with administer(settings) as admin:
        sender = Sender(settings, ensure(admin, settings, names.published_to))
    # The sender has a thread of its own, so that what a slow source has given does not wait for the rest.
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(asyncio.run, sender.run())
        try:
            for raw, event in events:
                topic, key = address(names, event)
                sender.waiting.append((topic, key, settings.record_decoder.value_for(topic, raw, event)))
                while len(sender.waiting) >= WAITING_EVENTS and not sender.stopped:
                    wait([sending], LINGER_SECONDS)
                if sender.stopped:
                    break
        finally:
            sender.more_to_come = False
        try:
            sending.result()
        except (KafkaError, SidecartError, TimeoutError) as error:
            cause = str(error) or f"no answer in {ANSWER_SECONDS:g} s"
            raise SidecartError(
                f"Kafka did not take every event, but {sender.sent.total()} for sure: {cause}"
            ) from None
    return sender.sent


class Sender:
    def __init__(self, settings: Settings, layout: Layout) -> None:
        self._settings, self._layout = settings, layout
        self.waiting: deque[tuple[str, str, bytes | None]] = deque()
        self.sent: Counter[str] = Counter()
        self.more_to_come, self.stopped = True, False

    async def run(self) -> None:
        size = batch_bytes(self._layout.values())
        producer = AIOKafkaProducer(**connection(self._settings), enable_idempotence=True, max_batch_size=size)
        try:
            await asyncio.wait_for(producer.start(), ANSWER_SECONDS)
            track(producer, self._layout)
            while self.more_to_come or self.waiting:
                if self.waiting:
                    await asyncio.wait_for(self._send_waiting(producer), ANSWER_SECONDS)
                else:
                    await asyncio.sleep(LINGER_SECONDS)
            await producer.stop()
        finally:
            self.stopped = True
            await producer.client.close()  # After a failure, `stop` would wait for as long as the broker is away.

    async def _send_waiting(self, producer: AIOKafkaProducer) -> None:
        records: dict[tuple[str, int], list[Outgoing]] = defaultdict(list)
        for _ in range(len(self.waiting)):
            topic, key, value = self.waiting.popleft()
            records[topic, partition_of(key, self._layout[topic].partitions)].append((key.encode(), value, None))

        async def deliver(topic: str, partition: int) -> None:
            for batch in batches(producer, records[topic, partition]):
                try:
                    await (await producer.send_batch(batch, topic, partition=partition))
                except MessageSizeTooLargeError:
                    raise SidecartError(too_large(topic)) from None
                self.sent[topic] += batch.record_count()

        await asyncio.gather(*(deliver(*place) for place in records))
