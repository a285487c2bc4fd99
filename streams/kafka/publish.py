"""Sending events to their topics."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing

from kafka import KafkaProducer
from kafka.errors import KafkaError

from sidecart.models.shop import Engagement, Order, Product, Refund
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.kafka.client import administer, connection
from sidecart.streams.kafka.topics import Names, ensure, partition_of
from sidecart.streams.settings import Settings

FLUSH_EVERY = 20_000  # The producer's buffer has no limit of its own.


def address(names: Names, event: Event | Product) -> tuple[str, str]:
    """The topic and the key."""
    if isinstance(event, Product):
        return names.items, event.item_id
    return names.purchases if isinstance(event.fact, Order | Refund | Engagement) else names.clicks, event.user_id


def publish(settings: Settings, events: Iterable[tuple[bytes, Event | Product]]) -> Counter[str]:
    """Send each event's own bytes, and count by topic. It returns only once Kafka has them all."""
    names = Names.of(settings)
    with administer(settings) as admin:
        layout = ensure(admin, settings, names.sources)
    sent: Counter[str] = Counter()
    failures: list[Exception] = []
    producer = KafkaProducer(**connection(settings), linger_ms=5, batch_size=256 << 10, metrics_enabled=False)
    with closing(producer):
        try:
            for count, (raw, event) in enumerate(events, 1):
                topic, key = address(names, event)
                partition = partition_of(key, layout[topic].partitions)
                producer.send(topic, raw, key.encode(), partition=partition).add_errback(failures.append)
                sent[topic] += 1
                if count % FLUSH_EVERY == 0:
                    producer.flush()
                if failures:
                    break
        except KafkaError as error:
            failures.append(error)
        finally:
            producer.flush()
    if failures:
        raise SidecartError(f"Kafka did not take every event: {failures[0]}")
    return sent
