"""Following whole topics from their start."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from sidecart.streams.kafka.positions import Bookmark, Positions, bookmark, resume
from sidecart.streams.kafka.reader import Reader, read
from sidecart.streams.kafka.topics import Layout, partitions_of
from sidecart.streams.kafka.truncation import resume_checked
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)


class Follower:
    """It connects again after an error, and when `layout` shows that one of its topics or their leaders has changed.

    It then carries on from `stored`, for an owner that keeps its progress on disk, or else from where it was. In the
    second case a topic that was made anew or has lost records is read from its start, after a call of `on_reset`.
    """

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[str],
        layout: Callable[[], Layout],
        apply: Callable[[Iterable[ConsumerRecord]], None],
        stored: Callable[[], Bookmark] | None = None,
        on_reset: Callable[[str], None] = lambda topic: None,
    ) -> None:
        self._settings, self._topics, self._layout, self._apply = settings, topics, layout, apply
        self._stored, self._on_reset = stored, on_reset
        self._readers: tuple[Reader, Reader] | None = None
        self._following: Layout = {}
        self._reached: Bookmark = {}
        self._moved = asyncio.Event()

    async def run(self) -> None:
        while True:
            self._following = self._current()
            try:
                await self._follow(await self._starts())
            except TopicAuthorizationFailedError:
                raise
            except KafkaError as error:
                log.warning("can't read %s, and will try again: %r", ", ".join(self._topics), error)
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

    async def _starts(self) -> Positions:
        if self._stored:
            return await resume_checked(self._settings, self._stored(), self._following, report=False)
        checked = await resume_checked(self._settings, self._reached, self._following, report=False)
        for topic, mark in list(self._reached.items()):
            if any(checked.get((topic, number)) != offset for number, offset in mark.offsets.items()):
                del self._reached[topic]
                self._on_reset(topic)
        return resume(self._reached, self._following)

    async def _follow(self, starts: Positions) -> None:
        layout, settings = self._following, self._settings
        # A second connection asks for the ends, since the first spends its time waiting for records.
        async with read(settings, partitions_of(layout, layout), starts) as reader, read(settings, ()) as asker:
            self._readers = reader, asker
            while layout == self._current():
                if fetched := await reader.poll():
                    self._apply([record for records in fetched.values() for record in records])
                    for tp, records in fetched.items():
                        layout[tp.topic].note_records(records)
                        starts[tp] = records[-1].offset + 1
                    self._reached = bookmark(starts, layout)
                self._moved.set()

    async def _next_poll(self) -> None:
        self._moved.clear()
        await self._moved.wait()

    def _current(self) -> Layout:
        layout = self._layout()
        return {topic: layout[topic] for topic in self._topics if topic in layout}
