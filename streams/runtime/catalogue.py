"""The live catalogue: every worker reads the whole of the items topic."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from sidecart.models.shop import Product
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.records import read_item
from sidecart.streams.kafka.topics import Layout, Names, partitions_of
from sidecart.streams.settings import Settings


class Catalogue:
    def __init__(self, settings: Settings, stock: Callable[[str, Product | None], None]) -> None:
        self._settings, self._names, self._stock = settings, Names.of(settings), stock
        self.caught_up = asyncio.Event()
        # Producers that partition differently put one item in two partitions. There the later timestamp wins.
        self._latest: dict[str, tuple[int, int]] = {}

    async def follow(self, layout: Callable[[], Layout]) -> None:
        while True:
            topic = layout().get(self._names.items)
            try:
                async with read(self._settings, self._partitions(layout())) as reader:
                    async for records in reader.to_end():
                        self._apply(records)
                    self.caught_up.set()
                    while layout().get(self._names.items) == topic:
                        self._apply(await reader.poll())
            except TopicAuthorizationFailedError:
                raise
            except KafkaError:
                await asyncio.sleep(1)
            self.caught_up.clear()  # Reading again from the start passes through old records.

    def _partitions(self, layout: Layout) -> list[TopicPartition]:
        return partitions_of(layout, [self._names.items])

    def _apply(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            with suppress(BadEvent):  # The lane that has this partition writes the dead letter.
                entry = read_item(record, self._settings)
                partition, timestamp = self._latest.get(entry.item_id, (record.partition, 0))
                if partition == record.partition or timestamp <= record.timestamp:
                    self._latest[entry.item_id] = record.partition, record.timestamp
                    self._stock(entry.item_id, entry if isinstance(entry, Product) else None)
