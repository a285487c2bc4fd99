"""The worker: events in, shopper state kept, recommendations out."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from itertools import count
from typing import Any

import msgspec
from aiokafka import ConsumerRecord

from sidecart.streams.engine.intake import Request
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import topics
from sidecart.streams.kafka.positions import Positions, ends
from sidecart.streams.kafka.topics import partition_of
from sidecart.streams.runtime.catalogue import Catalogue
from sidecart.streams.runtime.erasures import read_erasures
from sidecart.streams.runtime.feed import Parcel
from sidecart.streams.runtime.lane import Lane
from sidecart.streams.runtime.session import Session, Span
from sidecart.streams.runtime.sorter import Sorter
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import route_to_released
from sidecart.streams.store.versions import ModelStore

log = logging.getLogger(__name__)

SLICE = 500  # Events answered together; the event loop gets a turn between slices.
MODEL_POLL_SECONDS = 0.25
MODEL_POLLS_PER_LISTING = 120

_to_json = msgspec.json.Encoder().encode


class Worker(Session):
    def __init__(self, settings: Settings, span: Span | None = None) -> None:
        super().__init__(settings, span)
        self.group, self.needed_topics = self.names.group, self.names.worker_topics
        self.subscription = (*self.names.sources, self.names.moves)
        self._store = ModelStore(settings.model)
        self._lists = ListMaker(settings.count, settings.repeats)
        route = route_to_released(self._store, name=settings.version)
        self._version = route and route.version
        if route:
            self._lists.upgrade(route.version.name, route.patches)
        self._lists.warm_up()
        self._catalogue = Catalogue(settings, self._lists.recommender.stock)
        self._lanes: dict[int, Lane] = {}
        self._commit_due = 0.0

    def lane_count(self) -> int:
        lanes, moves = (self.layout[topic].partitions for topic in (self.names.changelog, self.names.moves))
        if lanes != moves:
            raise SidecartError(
                f"{self.names.moves} has {moves} partitions and {self.names.changelog} has {lanes}: "
                "they need the same number; recreate the one that was changed"
            )
        return lanes

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        frozen = self.settings.frozen or self.settings.version
        return [self._catalogue.follow(lambda: self.layout), *(() if frozen else [self._follow_model()])]

    async def claim(self, beginnings: Positions) -> tuple[Positions, Positions]:
        lanes, erasures = self.lane_count(), await read_erasures(self.settings, self.layout)
        if lanes != self.feed.assignor.lanes:
            raise SidecartError(f"the partition count of {self.names.changelog} has changed under a running worker")
        for number in self.feed.assignor.held:
            db = self.program.partition(topics.TABLE, number)
            self._lanes[number] = Lane(number, db, self.settings, self.layout, erasures)
        await self._each_lane(lambda lane: lane.open(self.watchdog.beat))
        for tp, first in beginnings.items():
            lane = self._lanes[tp.partition % lanes]
            lane.positions.setdefault(tp, first)
            lane.committed.setdefault(tp, first)
        await self._catalogue.caught_up.wait()
        log.info("serving lanes %s of %d with model %s", sorted(self._lanes), lanes, self._lists.version)
        return {tp: self._lanes[tp.partition % lanes].positions[tp] for tp in beginnings}, self.span_ends(beginnings)

    async def process(self, parcel: Parcel) -> None:
        await self._catalogue.caught_up.wait()
        lanes = self.lane_count()
        batch: list[tuple[Lane, list[ConsumerRecord]]] = []
        size = 0
        for tp, records in parcel.records.items():
            for start in range(0, len(records), SLICE):
                batch.append((self._lanes[tp.partition % lanes], records[start : start + SLICE]))
                if (size := size + len(batch[-1][1])) >= SLICE:
                    await self._answer(batch)
                    batch, size = [], 0
        if batch:
            await self._answer(batch)
        for tp, position in parcel.positions.items():
            self._lanes[tp.partition % lanes].positions[tp] = position
        if time.monotonic() >= self._commit_due:
            for lane in self._lanes.values():
                for user_id in lane.shoppers.expire():
                    self._publish(lane, user_id, None)
            await self.commit()
            await self._each_lane(Lane.scrub)

    async def commit(self) -> None:
        await self._each_lane(Lane.commit)
        self._commit_due = time.monotonic() + self.settings.commit_seconds

    async def release(self) -> None:
        lanes, self._lanes = self._lanes, {}
        for lane in lanes.values():
            await lane.outbox.close()
            await lane.scrub(closing=True)

    def committed(self) -> Positions:
        return {tp: offset for lane in self._lanes.values() for tp, offset in lane.committed.items()}

    async def drained(self) -> bool:
        """The moves that the last events caused must have arrived too."""
        async with self.turn:
            committed = self.committed()
            moves = await self.ask(ends, [tp for tp in committed if tp.topic == self.names.moves], False)
            return len(self._lanes) == self.lane_count() and all(committed[tp] >= end for tp, end in moves.items())

    async def _each_lane(self, step: Callable[[Lane], Awaitable[None]]) -> None:
        """Every lane's step ends before any error is raised, so that none runs on behind `release`."""
        for outcome in await asyncio.gather(*map(step, self._lanes.values()), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _answer(self, batch: list[tuple[Lane, list[ConsumerRecord]]]) -> None:
        requests: list[Request] = []
        senders: list[Lane] = []
        for lane, records in batch:
            Sorter(lane, self.settings, self.names, requests).take_in(records)
            senders += [lane] * (len(requests) - len(senders))
        for lane, request, answer in zip(senders, requests, self._lists.answer(requests), strict=True):
            self._publish(lane, request.user_id, _to_json(answer) if answer else None)
        for lane in self._lanes.values():
            await lane.outbox.send()
        await asyncio.sleep(0)

    def _publish(self, lane: Lane, user_id: str, value: bytes | None) -> None:
        output = self.names.output
        lane.outbox.put(output, partition_of(user_id, self.layout[output].partitions), user_id.encode(), value)

    async def _follow_model(self) -> None:
        """Versions are read and verified in a thread, and swapped in between two slices."""
        complaint = ""
        for polls in count(1):
            await asyncio.sleep(MODEL_POLL_SECONDS)
            try:
                await asyncio.to_thread(self._store.poll if polls % MODEL_POLLS_PER_LISTING else self._store.relist)
                route = await asyncio.to_thread(route_to_released, self._store, self._version)
            except (OSError, SidecartError) as error:
                if complaint != (complaint := str(error)):
                    log.error("staying on model %s: %s", self._lists.version, error)
                continue
            if route and route.version != self._version:
                self._lists.upgrade(route.version.name, route.patches)
                self._version = route.version
