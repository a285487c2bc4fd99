"""The worker: events in, shopper state kept, recommendations out."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any

import msgspec
from kafka import KafkaAdminClient

from sidecart.models.shop import Scalar
from sidecart.streams import monitoring
from sidecart.streams.engine.intake import EVENT_TYPES, Intake, Request, latest_request, withdrawals
from sidecart.streams.engine.news import NewsIntake
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.history import event_partitions
from sidecart.streams.kafka.positions import Positions, ends
from sidecart.streams.kafka.topics import Layout, describe, partition_of
from sidecart.streams.runtime import runs
from sidecart.streams.runtime.agents import RecordBatch
from sidecart.streams.runtime.carry_over import older_events
from sidecart.streams.runtime.commits import CommitTurns, lanes_of
from sidecart.streams.runtime.control import ControlFollower
from sidecart.streams.runtime.erasures import catch_up_on_erasures, read_erasures
from sidecart.streams.runtime.feed import PollBatch
from sidecart.streams.runtime.garbage import GarbageCollector
from sidecart.streams.runtime.lane import Lane
from sidecart.streams.runtime.live_recommender import LiveRecommender
from sidecart.streams.runtime.placement_topics import PlacementTopics
from sidecart.streams.runtime.recent_lists import RecentLists, recent_output
from sidecart.streams.runtime.record_router import RecordRouter
from sidecart.streams.runtime.review import Review
from sidecart.streams.runtime.session import Session, Span
from sidecart.streams.runtime.stopped_runs import StoppedRunEraser
from sidecart.streams.wall_clock import now_ms

if TYPE_CHECKING:
    from sidecart.streams.runtime.apps import WorkerApp

log = logging.getLogger(__name__)

BATCH_RECORDS = 500  # Answered together; the event loop gets a turn between batches.
LOOP_TURNS_TO_SEND = 3  # aiokafka needs these to write a batch. Without them, it waits while the next lane is answered.
REVIEW_SECONDS = 0.05  # In each commit interval, for as long as a review is under way.

_to_json = msgspec.json.Encoder().encode


class Worker(Session):
    app: "WorkerApp"
    patient = False

    def __init__(self, app: "WorkerApp", span: Span | None) -> None:
        super().__init__(app, span)
        settings, self.group = self.settings, self.names.group
        read_by_agents = [topic for agent in app.agents.values() for topic in agent.get_topic_names()]
        self.subscription = tuple(dict.fromkeys((*self.names.worker_reads, *read_by_agents)))
        self.needed_topics = tuple(dict.fromkeys((*self.names.worker_topics, *read_by_agents)))
        self._recommender = LiveRecommender(settings, lambda: self.layout)
        self._lists = self._recommender.lists
        self._recent = RecentLists()
        self._placements = PlacementTopics(settings, self.ask)
        self._commits, self._garbage = CommitTurns(settings.commit_seconds, self.confirm), GarbageCollector()
        self._control = ControlFollower(settings, self.ask, lambda: self.layout)
        self._fewest_partitions = 0  # That the output has had.

    @property
    def _lanes(self) -> dict[int, Lane]:
        return self.app.tables.lanes

    def create_topics(self, admin: KafkaAdminClient) -> Layout:
        """A topic that only the shop's agents read is the shop's to create."""
        theirs = set(self.needed_topics) - set(self.names.worker_topics)
        if missing := theirs and theirs - describe(admin, theirs).keys():
            raise SidecartError(f"Kafka has no topic {', '.join(sorted(missing))}, which an agent reads")
        return super().create_topics(admin)

    def lane_count(self) -> int:
        lanes, count = (self.layout[topic].partitions for topic in (self.names.changelog, self.names.repartition))
        if lanes != count:
            raise SidecartError(
                f"{self.names.repartition} has {count} partitions and {self.names.changelog} has {lanes}: "
                "they need the same number; recreate the one that was changed"
            )
        return lanes

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        eraser = StoppedRunEraser(self.settings, self.ask, self._control, lambda: self.layout)
        erasing = eraser.run(on_duty=lambda: self.claimed and 0 in self._lanes and not self.span)
        return [*self._recommender.chores(), self._control.run(), erasing]

    async def before_joining(self) -> None:
        suspicion, self.watchdog.suspicion = self.watchdog.suspicion, self._recommender.model.no_store
        await self._recommender.model.store_found.wait()
        self.watchdog.suspicion = suspicion
        self.watchdog.beat()

    async def claim(self, beginnings: Positions) -> tuple[Positions, Positions]:
        lanes, erasures = self.lane_count(), await read_erasures(self.settings, self.layout)
        if lanes != self.feed.assignor.lanes:
            raise SidecartError(f"the partition count of {self.names.changelog} has changed under a running worker")
        await self.app.tables.recover(self.feed.assignor.held, self.layout, erasures, self.watchdog.beat)
        control = await self._control.refresh()
        unfinished = any(lane.carrying_over for lane in self._lanes.values())
        for lane in self._lanes.values():
            if not lane.committed:
                lane.review, lane.carrying_over = Review(control.quarantines), True
            lane.review = lane.review.under(control.quarantines)
        with_events = event_partitions(self.settings, self.layout)
        for tp, first in beginnings.items():
            lane = self._lanes[tp.partition % lanes]
            lane.carrying_over |= tp in with_events and lane.positions.get(tp, first) < first
            lane.positions.setdefault(tp, first)
            lane.committed.setdefault(tp, first)
        await self._recommender.sync()
        await self._placements.refresh(self._lists.policies, force=True)
        self._fewest_partitions = await self.ask(runs.fewest_partitions, self.settings, control, self.layout)
        if not self.span:
            if self._lanes:
                await asyncio.to_thread(runs.announce, self.settings, control)
            outputs = [self.names.output, *map(self.names.placement, self._placements.partitions)]
            starts = await self.ask(recent_output, outputs)
            await self._recent.recall(
                self.settings, starts, lambda user_id: partition_of(user_id, lanes) in self._lanes
            )
        await self._change_shoppers(lambda lane, intake: catch_up_on_erasures(lane.shoppers, intake))
        # A replay of a range is meant to lack all other events, and leaves them to the workers who take it over.
        if any(lane.carrying_over for lane in self._lanes.values()) and not (self.span and self.span.starts):
            await self._carry_over(everything=unfinished and not self.span)
        log.info("serving lanes %s of %d with model %s", sorted(self._lanes), lanes, self._lists.version)
        return {tp: self._lanes[tp.partition % lanes].positions[tp] for tp in beginnings}, self.span_ends(beginnings)

    async def process(self, polled: PollBatch) -> None:
        if polled.records:
            await self._recommender.sync()
        await self._placements.refresh(self._lists.policies)
        lanes = self.lane_count()
        for number, records in polled.records.items():
            await self.app.topics.deliver_batches(number, records, BATCH_RECORDS)
            await self.app.topics.deliver_records(self._lanes[number], records)
            await self._lanes[number].outbox.send()
            for _ in range(LOOP_TURNS_TO_SEND):
                await asyncio.sleep(0)
        for tp, position in polled.positions.items():
            self._lanes[tp.partition % lanes].positions[tp] = position
        if turns := await self._commits.take_due():
            await self._commit_in_turn(turns)

    async def _commit_in_turn(self, turns: list[int]) -> None:
        if 0 in turns:  # Once in each interval.
            await self._replace_outdated()
            self._save_items_and_rules()
            await self._review()
        lanes = lanes_of(turns, self._lanes)
        settled = [lane for lane in lanes if not lane.review.under_way]
        expired = [user_id for lane in settled for user_id in lane.shoppers.expire(lane.review.quarantines)]
        gone = [request for user_id in expired for request in withdrawals(user_id, self._placements.partitions)]
        await self._publish(gone, [None] * len(gone), None)
        self._commits.begin(lanes)
        self._garbage.step()

    async def commit(self) -> None:
        """All lanes, to the end."""
        await self._commits.wait()
        self._commits.begin(self._lanes.values())
        await self._commits.wait()

    async def release(self) -> None:
        await self._commits.abandon()
        self._recent, had_lanes = RecentLists(), bool(self._lanes)
        self._recommender.save_failed()
        await self.app.tables.release()
        if had_lanes:
            self._garbage.collect_all()  # A table and its cached shoppers refer to each other.

    def committed(self) -> Positions:
        return {tp: offset for lane in self._lanes.values() for tp, offset in lane.committed.items()}

    async def drained(self) -> bool:
        """The repartition records that the last events caused must have arrived too."""
        async with self.turn:
            unsaved = any(lane.review.under_way or lane.shoppers.changed for lane in self._lanes.values())
            if unsaved or self._commits.under_way:
                return False
            committed = self.committed()
            sent = await self.ask(ends, [tp for tp in committed if tp.topic == self.names.repartition], False)
            return len(self._lanes) == self.lane_count() and all(committed[tp] >= end for tp, end in sent.items())

    async def apply_events(self, batch: RecordBatch) -> None:
        # A replay of a range would forward later items without the earlier ones.
        forwarded = None if self.span and self.span.starts else self._recommender.forwarded_items
        await self._answer(batch.lane, lambda router: router.take_in(batch.records, forwarded))

    async def apply_repartitioned(self, batch: RecordBatch) -> None:
        await self._answer(batch.lane, lambda router: router.receive(batch.records))

    def check_items_and_rules(self, batch: RecordBatch) -> None:
        self._router(self._lanes[batch.lane], []).check(batch.records)

    def _streamed(self) -> dict[str, tuple[str, ...]]:
        return self._placements.event_types(self._lists.policies)

    def _router(self, lane: Lane, requests: list[Request], intake: type[Intake] = Intake) -> RecordRouter:
        return RecordRouter(lane, self.settings, self.names, requests, self._streamed(), intake)

    async def _answer(self, number: int, route: Callable[[RecordRouter], None]) -> None:
        requests: list[Request] = []
        lane, listening = self._lanes[number], self.app.topics.shop_agents(self.app.events)
        router = self._router(lane, requests, NewsIntake if listening else Intake)
        route(router)
        await self._make_lists(requests, time.time())
        lane.shoppers.pack_orders()
        if isinstance(router.intake, NewsIntake):
            news = [(event.user_id, encode(event)) for event in router.intake.news()]
            await self.app.topics.deliver_values(lane, self.app.events, news)

    async def _change_shoppers(self, change: Callable[[Lane, Intake], None]) -> None:
        """For changes that no record brings. Each shopper gets one list, made once all of them are in."""
        requests: list[Request] = []
        for lane in self._lanes.values():
            router = self._router(lane, requests)
            change(lane, router.intake)
            router.send_on()
        await self._send_lists(list({(r.user_id, r.placement): r for r in requests}.values()), time.time())

    async def _review(self) -> None:
        def advance(lane: Lane, intake: Intake) -> None:
            if lane.review.under_way:
                lane.review = lane.review.advanced(lane.shoppers, intake, REVIEW_SECONDS / len(self._lanes))
                if not lane.review.under_way:
                    log.info("every shopper of lane %d has been reviewed", lane.number)

        for lane in self._lanes.values():
            lane.review = lane.review.under(self._control.latest.quarantines)
        if any(lane.review.under_way for lane in self._lanes.values()):
            await self.commit()  # A review reads what is written.
            await self._change_shoppers(advance)

    async def _carry_over(self, everything: bool) -> None:
        """Take events from the live run's state: `everything`, or those that the source topics no longer hold."""

        def take_in(lane: Lane, intake: Intake) -> None:
            for event in events if lane.carrying_over else ():
                if partition_of(event.user_id, lane.lane_count) == lane.number:
                    with suppress(BadEvent):
                        intake.apply(event)

        beginnings = await self.ask(
            positions.beginnings, [] if everything else event_partitions(self.settings, self.layout)
        )
        batches = older_events(self.settings, self.ask, self._control.latest, beginnings, self.watchdog.beat)
        async with aclosing(batches):
            async for events in batches:  # noqa: B007 - `take_in` reads it.
                await self._change_shoppers(take_in)
                await self.commit()
        for lane in self._lanes.values():
            lane.carrying_over = False

    def _save_items_and_rules(self) -> None:
        if 0 in self._lanes and not self.span:
            for record in self._recommender.take_unsaved():
                self._lanes[0].outbox.put(*record)

    async def _replace_outdated(self) -> None:
        """Give a new list to active shoppers who have something on theirs that stock or a rule now forbids."""

        def find(user_id: str) -> Shopper:
            return self._lanes[partition_of(user_id, self.lane_count())].shoppers.find(user_id)

        def profile_of(user_id: str) -> dict[str, Scalar]:
            return profile.attributes if (profile := find(user_id).profile) else {}

        self._recent.trim()
        revision = self._recommender.take_revision()
        outdated = [] if self.span else self._recent.outdated(revision, self._lists, profile_of)
        for start in range(0, len(outdated), BATCH_RECORDS):
            streamed = self._streamed()
            requests = [
                latest_request(find(user_id), self.settings.cart_days, placement, types)
                for user_id, placement in outdated[start : start + BATCH_RECORDS]
                if (types := streamed.get(placement) if placement else EVENT_TYPES)
            ]
            await self._send_lists(requests, None)

    async def _send_lists(self, requests: list[Request], active: float | None) -> None:
        await self._make_lists(requests, active)
        for lane in self._lanes.values():
            await lane.outbox.send()
        await asyncio.sleep(0)

    async def _make_lists(self, requests: list[Request], active: float | None) -> None:
        """`active` is when the shoppers acted. With None they did not, and the rules are judged as of now."""
        answers = self._lists.answer(requests, now=None if active else now_ms())
        await self._publish(requests, answers, active)
        monitoring.LISTS.inc(len(requests))
        monitoring.note_lists(filter(None, answers))

    async def _publish(
        self, requests: list[Request], answers: Sequence[Recommendation | None], active: float | None
    ) -> None:
        lanes, routes = self.lane_count(), {}
        # Each topic with its number of partitions, and the fewest that it has had.
        outputs: dict[str | None, tuple[str, int, int]] = {
            name: (self.names.placement(name), partitions, lanes)
            for name, partitions in self._placements.partitions.items()
        }
        outputs[None] = self.names.output, self.layout[self.names.output].partitions, self._fewest_partitions
        keys = [(request.user_id, request.placement) for request in requests]
        for key, answer in dict(zip(keys, answers, strict=True)).items():
            self._recent.note(key, answer, active)
            user_id, (topic, partitions, _) = key[0], outputs[key[1]]
            outbox = self._lanes[partition_of(user_id, lanes)].outbox
            routes[key] = outbox.queue(topic, partition_of(user_id, partitions)), user_id.encode()
        for key, answer in zip(keys, answers, strict=True):
            queue, record_key = routes[key]
            queue.append((record_key, None if answer is None else _to_json(answer), None))
            if answer is None:  # A list from before the topic grew is still in the partition that it went to then.
                user_id, (topic, partitions, fewest) = key[0], outputs[key[1]]
                earlier = {partition_of(user_id, count) for count in range(fewest, partitions)}
                for partition in earlier - {partition_of(user_id, partitions)}:
                    self._lanes[partition_of(user_id, lanes)].outbox.put(topic, partition, record_key, None)
        if self.app.topics.shop_agents(self.app.lists):
            published: dict[int, list[tuple[str, bytes | None]]] = {}
            for (user_id, _), answer in zip(keys, answers, strict=True):
                value = None if answer is None else _to_json(answer)
                published.setdefault(partition_of(user_id, lanes), []).append((user_id, value))
            for number, values in published.items():
                await self.app.topics.deliver_values(self._lanes[number], self.app.lists, values)
