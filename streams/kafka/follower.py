"""Following whole topics from their start."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.reader import Reader, read
from sidecart.streams.kafka.topics import Layout, partitions_of
from sidecart.streams.settings import Settings


class Follower:
    """It starts again, from `starts` or else the beginning, when `layout` shows that one of its topics has changed."""

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[str],
        layout: Callable[[], Layout],
        apply: Callable[[Iterable[ConsumerRecord]], None],
        starts: Callable[[], Positions] = dict,
    ) -> None:
        self._settings, self._topics, self._layout, self._apply = settings, topics, layout, apply
        self._starts = starts
        self._readers: tuple[Reader, Reader] | None = None
        self._following: list[object] = []
        self._moved = asyncio.Event()

    async def run(self) -> None:
        while True:
            self._following, partitions = self._current(), partitions_of(self._layout(), self._topics)
            starts = self._starts()
            try:
                # A second connection asks for the ends, since the first spends its time waiting for records.
                async with read(self._settings, partitions, starts) as reader, read(self._settings, ()) as asker:
                    self._readers = reader, asker
                    while self._following == self._current():
                        self._apply(await reader.poll())
                        self._moved.set()
            except TopicAuthorizationFailedError:
                raise
            except KafkaError:
                await asyncio.sleep(1)
            finally:
                self._readers = None

    async def sync(self) -> None:
        """Return once all that the topics held at the time of the call has been applied."""
        while True:
            if (readers := self._readers) and self._following == self._current():
                reader, asker = readers
                ends = await asker.ends(reader.partitions)
                while self._readers is readers and not await reader.has_reached(ends):
                    await self._next_poll()
                if self._readers is readers:
                    return
            await self._next_poll()

    async def _next_poll(self) -> None:
        self._moved.clear()
        await self._moved.wait()

    def _current(self) -> list[object]:
        return [self._layout().get(topic) for topic in self._topics]
