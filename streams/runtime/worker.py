"""The worker: events in, shopper state kept, recommendations out."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

import msgspec
from aiokafka import ConsumerRecord

from sidecart.streams import monitoring
from sidecart.streams.engine.intake import Intake, Request
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.positions import Positions, ends
from sidecart.streams.kafka.topics import partition_of
from sidecart.streams.runtime import rocks
from sidecart.streams.runtime.erasures import read_erasures
from sidecart.streams.runtime.feed import Parcel
from sidecart.streams.runtime.lane import RESTORED, Lane
from sidecart.streams.runtime.session import Session, Span
from sidecart.streams.runtime.shopfront import Shopfront
from sidecart.streams.runtime.shown import Shown, recent_output
from sidecart.streams.runtime.sorter import Sorter
from sidecart.streams.runtime.table import ShopperTable
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

SLICE = 500  # Events answered together; the event loop gets a turn between slices.

_to_json = msgspec.json.Encoder().encode


class Worker(Session):
    patient = False

    def __init__(self, settings: Settings, span: Span | None = None) -> None:
        super().__init__(settings, span)
        self.group, self.needed_topics = self.names.group, self.names.worker_topics
        self.subscription = self.names.worker_reads
        self._shopfront = Shopfront(settings, lambda: self.layout)
        self._lists = self._shopfront.lists
        self._shown = Shown()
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
        return self._shopfront.chores()

    async def claim(self, beginnings: Positions) -> tuple[Positions, Positions]:
        lanes, erasures = self.lane_count(), await read_erasures(self.settings, self.layout)
        if lanes != self.feed.assignor.lanes:
            raise SidecartError(f"the partition count of {self.names.changelog} has changed under a running worker")
        for number in self.feed.assignor.held:
            db = self.program.partition(number)
            shoppers = ShopperTable(db, self.settings.idle_days, erasures, len(self.feed.assignor.held))
            self._lanes[number] = Lane(number, db, self.settings, self.layout, shoppers)
        for number, db in self.program.partitions(lanes).items():
            if number not in self._lanes and db.get(RESTORED):  # Erasures would no longer reach this copy.
                await asyncio.to_thread(rocks.clear, db)
        await self._each_lane(lambda lane: lane.open(self.watchdog.beat))
        for tp, first in beginnings.items():
            lane = self._lanes[tp.partition % lanes]
            lane.positions.setdefault(tp, first)
            lane.committed.setdefault(tp, first)
        await self._shopfront.sync()
        if not self.span:
            starts = await self.ask(recent_output, self.layout, self.names.output)
            await self._shown.recall(self.settings, starts, lambda user_id: partition_of(user_id, lanes) in self._lanes)
            self._shopfront.sold_out |= {item for item in self._shown.items() if not self._lists.in_stock(item)}
        log.info("serving lanes %s of %d with model %s", sorted(self._lanes), lanes, self._lists.version)
        return {tp: self._lanes[tp.partition % lanes].positions[tp] for tp in beginnings}, self.span_ends(beginnings)

    async def process(self, parcel: Parcel) -> None:
        if parcel.records:
            await self._shopfront.sync()
        lanes = self.lane_count()
        batch: list[tuple[Lane, list[ConsumerRecord]]] = []
        size = 0
        for number, records in parcel.records.items():
            for start in range(0, len(records), SLICE):
                batch.append((self._lanes[number], records[start : start + SLICE]))
                if (size := size + len(batch[-1][1])) >= SLICE:
                    await self._answer(batch)
                    batch, size = [], 0
        if batch:
            await self._answer(batch)
        for tp, position in parcel.positions.items():
            self._lanes[tp.partition % lanes].positions[tp] = position
        if time.monotonic() >= self._commit_due:
            await self._replace_sold_out()
            expired = [user_id for lane in self._lanes.values() for user_id in lane.shoppers.expire()]
            self._publish(expired, [None] * len(expired), None)
            await self.commit()

    async def commit(self) -> None:
        with monitoring.COMMIT_SECONDS.time():
            await self._each_lane(Lane.commit)
        self._commit_due = time.monotonic() + self.settings.commit_seconds

    async def release(self) -> None:
        lanes, self._lanes, self._shown = self._lanes, {}, Shown()
        for lane in lanes.values():
            await lane.outbox.close()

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
        for lane, records in batch:
            Sorter(lane, self.settings, self.names, requests).take_in(records)
        await self._send_lists(requests, time.time())

    async def _replace_sold_out(self) -> None:
        self._shown.trim()
        sold_out, self._shopfront.sold_out = self._shopfront.sold_out, set()
        users = self._shown.who_saw(sold_out) if sold_out and not self.span else []
        for start in range(0, len(users), SLICE):
            requests: list[Request] = []
            for user_id in users[start : start + SLICE]:
                lane = self._lanes[partition_of(user_id, self.lane_count())]
                Intake(lane.shoppers.find, requests).remake(lane.shoppers.find(user_id))
            await self._send_lists(requests, None)

    async def _send_lists(self, requests: list[Request], active: float | None) -> None:
        self._publish([request.user_id for request in requests], self._lists.answer(requests), active)
        monitoring.LISTS.inc(len(requests))
        for lane in self._lanes.values():
            await lane.outbox.send()
        await asyncio.sleep(0)

    def _publish(self, users: list[str], answers: Sequence[Recommendation | None], active: float | None) -> None:
        output, lanes = self.names.output, self.lane_count()
        partitions, routes = self.layout[output].partitions, {}
        for user_id, answer in dict(zip(users, answers, strict=True)).items():
            self._shown.note(user_id, answer, active)
            outbox = self._lanes[partition_of(user_id, lanes)].outbox
            routes[user_id] = outbox.queue(output, partition_of(user_id, partitions)), user_id.encode()
        for user_id, answer in zip(users, answers, strict=True):
            queue, key = routes[user_id]
            queue.append((key, None if answer is None else _to_json(answer), None))
