"""The life of a worker or a learner: join, claim, process, and after any Kafka trouble start again from a commit."""

import asyncio
import gc
import logging
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import kafka.errors
from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from kafka import KafkaAdminClient

from sidecart.streams import monitoring
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.topics import Layout
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE, REFUSALS, LeaderChanged
from sidecart.streams.runtime import rocks
from sidecart.streams.runtime.feed import Feed, PollBatch
from sidecart.streams.runtime.folder import occupy
from sidecart.streams.runtime.loop import run_to_completion
from sidecart.streams.runtime.watchdog import Watchdog
from sidecart.streams.store.files import StoreUnavailable

if TYPE_CHECKING:
    from sidecart.streams.runtime.apps import SidecartApp

log = logging.getLogger(__name__)
T = TypeVar("T")

PROBE_SECONDS = 0.5
STOP_SECONDS = 10


class Span(NamedTuple):
    """The part of the source topics that a replay covers. A live run has neither bound."""

    starts: positions.Bookmark
    ends: positions.Bookmark
    progress: Callable[[int], None]


class Session(ABC):
    """The steps of a subclass run one at a time, and `admin` is used by one caller at a time."""

    group: str
    subscription: tuple[str, ...]
    needed_topics: tuple[str, ...]
    member: str  # This process's name in the group.
    patient: bool

    def __init__(self, app: "SidecartApp", span: Span | None) -> None:
        self.app, self.settings, self.names, self.span = app, app.settings, app.names, span
        self.layout: Layout = {}
        self.claimed = False
        self._confirmed: Positions = {}
        self.finished = asyncio.Event()
        self.watchdog = Watchdog(self.settings.stall_seconds)
        self.turn = asyncio.Lock()
        self._admin_thread = ThreadPoolExecutor(1)  # Questions keep their turns even if an asker is cancelled.

    @abstractmethod
    def lane_count(self) -> int: ...

    @abstractmethod
    async def claim(self, beginnings: Positions) -> tuple[Positions, Positions]:
        """Take up the assigned partitions. Gives where to start in each, and where to stop in any."""

    @abstractmethod
    async def process(self, polled: PollBatch) -> None: ...

    @abstractmethod
    async def commit(self) -> None: ...

    @abstractmethod
    async def release(self) -> None:
        """Drop whatever is not committed."""

    @abstractmethod
    def committed(self) -> Positions: ...

    @abstractmethod
    async def drained(self) -> bool:
        """Asked when a span has been read to its end: is nothing else under way?"""

    def create_topics(self, admin: KafkaAdminClient) -> Layout:
        return topics.ensure(admin, self.settings, self.needed_topics)

    async def before_joining(self) -> None:  # noqa: B027 - most have nothing to wait for.
        """Wait for whatever the process must have before it takes partitions from others."""

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        """Tasks that run beside the agents."""
        return []

    async def ask(self, question: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._admin_thread, question, self._admin, *arguments)

    async def confirm(self, reached: Positions) -> None:
        """Call this before positions are stored. It raises if a partition has had a new leader since the claim.

        A new leader may lack the old one's last records, and aiokafka would read on at the same offset. The next
        claim finds out, from the leader epochs that are stored with the positions.
        """
        if reached == self._confirmed:
            return
        for name, topic in (await self.ask(topics.describe, self.subscription)).items():
            before = self.layout[name]
            if topic.id == before.id and topic.leader_epochs[: before.partitions] != before.leader_epochs:
                raise LeaderChanged(name)
        self._confirmed = dict(reached)

    def run(self) -> bool:
        """Until a signal, or the end of the span. Says whether the end was reached."""
        endpoints = monitoring.serve(self.settings.metrics_host, self.settings.metrics_port, lambda: self.claimed)
        with occupy(self.app.folder) as self.member, endpoints, administer(self.settings) as admin, self.watchdog:
            self._admin: KafkaAdminClient = admin
            gc.freeze()
            sys.setswitchinterval(0.001)  # How long a helper thread may keep the event loop waiting.
            try:
                run_to_completion(self._run())
            except REFUSALS as error:
                raise SidecartError(f"Kafka refused, and nothing uncommitted was kept: {error!r}") from error
        return self.finished.is_set()

    async def _run(self) -> None:
        self.layout = await self._insist(lambda: self.ask(self.create_topics))
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        self.app.shoppers.data.size_for(self.lane_count())
        self.feed: Feed = self.app.consumer
        self.app.flow_control.resume()  # Once and for good: Faust drops events while its flow is suspended.
        await self.app.start()
        jobs = [
            self._pump(),
            self._raise_crash(),
            self._probe(),
            self._scrub_now_and_then(),
            *self.chores(),
            stopping.wait(),
            self.finished.wait(),
        ]
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.hand_back(), STOP_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await self.app.agents.stop()
            await self.unclaim()
            await self.app.stop()
        self.watchdog.stand_down()
        await self._scrub()

    async def _raise_crash(self) -> None:
        """The app crashes when one of the shop's agents, tasks or services fails."""
        await self.app.wait()
        if self.app.crash_reason:
            raise self.app.crash_reason

    async def _insist(self, step: Callable[[], Awaitable[T]]) -> T:
        """For start-up, which has no commit to go back to. The watchdog ends a wait that lasts too long."""
        while True:
            try:
                return await step()
            except KAFKA_TROUBLE as error:
                if not error.retriable:
                    raise
                log.warning("waiting for Kafka after %r", error)
                self.watchdog.suspicion = f"Kafka keeps failing with {error!r}"
                await asyncio.sleep(PROBE_SECONDS)

    async def _scrub_now_and_then(self) -> None:
        while True:
            await asyncio.sleep(rocks.SCRUB_SECONDS)
            await self._scrub()

    async def _scrub(self) -> None:
        for db in self.app.shoppers.data.partitions_on_disk().values():
            await asyncio.to_thread(rocks.scrub, db)

    async def _pump(self) -> None:
        await self.before_joining()
        await self._insist(lambda: self.feed.join(self.subscription))
        while True:
            polled = await self.feed.poll()
            async with self.turn:
                try:
                    await self._handle(polled)
                except BaseException:
                    self.claimed = False  # The batch is half done, so a rebalance or a signal must not commit now.
                    raise

    async def _handle(self, polled: PollBatch) -> None:
        try:
            if polled.error:
                raise polled.error
            if polled.epoch != self.feed.epoch or self.feed.assigned is None:
                return
            if self.claimed:
                for topic, timestamp in polled.latest_timestamps.items():
                    self.layout[topic].note_timestamp(timestamp)
                await self.process(polled)
            else:
                await self._claim(self.feed.assigned)
        except StoreUnavailable as error:
            log.warning("going back to the last version: %s", error)
            self.watchdog.suspicion = str(error)
            await self.unclaim()
            await asyncio.sleep(PROBE_SECONDS)
        except OffsetOutOfRangeError:
            self.feed.rejoin()  # That commits what was read, and the next claim says what is gone.
        except LeaderChanged as error:
            log.info("going back to the last commit, since a partition of %s has a new leader", *error.args)
            await self.unclaim()
            self.feed.rejoin()
        except KAFKA_TROUBLE as error:
            if isinstance(error, REFUSALS):
                raise
            log.warning("going back to the last commit after %r", error)
            monitoring.RESTARTS.inc()
            self.watchdog.suspicion = f"Kafka keeps failing with {error!r}"
            await self.unclaim()
            self.feed.rejoin()

    async def _claim(self, assigned: set[TopicPartition]) -> None:
        epoch = self.feed.epoch
        self.layout = await self.ask(topics.describe_for_writing, self.needed_topics)
        if missing := set(self.needed_topics) - set(self.layout):
            raise kafka.errors.UnknownTopicOrPartitionError(", ".join(sorted(missing)))
        if epoch != self.feed.epoch:
            return
        if assigned != self._due(self.layout):  # A topic has grown since the group was formed.
            self.feed.rejoin()
            return
        beginnings = await self.ask(positions.beginnings, assigned)
        chosen = positions.resume(self.span.starts, self.layout) if self.span else {}
        starts, ends = await self.claim({tp: max(first, chosen.get(tp, 0)) for tp, first in beginnings.items()})
        for tp, start in starts.items():
            if (lost := beginnings[tp] - start) > 0 and tp.topic not in (self.names.items, self.names.rules):
                log.error("%d records of %s-%d were deleted before they were read", lost, *tp)
                monitoring.LOST.labels(tp.topic, "retention").inc(lost)
        if epoch == self.feed.epoch:
            self.feed.seek({tp: max(start, beginnings[tp]) for tp, start in starts.items()}, ends)
            self.claimed = True
        else:
            await self.release()

    def span_ends(self, partitions: Positions) -> Positions:
        ends = positions.resume(self.span.ends, self.layout) if self.span else {}
        return {tp: ends.get(tp, 0) for tp in partitions if self.span and tp.topic in self.span.ends}

    async def hand_back(self) -> None:
        """Commit, and give up the partitions."""
        async with self.turn:
            if self.claimed:
                self.feed.assigned = None
                with suppress(*KAFKA_TROUBLE, TimeoutError):
                    await self.commit()
                    await asyncio.wait_for(self._report(), 1)
            await self.unclaim()

    async def unclaim(self) -> None:
        self.claimed = False
        self.feed.hold()
        await self.release()

    async def _report(self) -> None:
        if committed := self.committed():
            await self.feed.report(committed)

    async def _probe(self) -> None:
        """Watch for lag without progress, and for topics that were made anew, have grown or have new leaders."""
        reported: Positions = {}
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            if self.settings.record_decoder.is_waiting:  # A restart would not bring the schema registry back.
                self.watchdog.beat()
            if not self.claimed:
                continue
            epoch, committed = self.feed.epoch, self.committed()
            try:
                layout = await self.ask(topics.describe, self.needed_topics)
                ends = await self.ask(positions.ends, committed) | self.span_ends(committed)
                if committed != reported:
                    await asyncio.wait_for(self._report(), 5)
                    reported = committed
            except (*KAFKA_TROUBLE, TimeoutError) as error:
                self.watchdog.suspicion = f"Kafka at {self.settings.broker} does not answer ({error!r})"
                continue
            if epoch != self.feed.epoch or self.feed.assigned is None:
                continue
            if layout != self.layout:
                log.warning("the topics or their leaders have changed; joining the group again")
                self.feed.rejoin()
                continue
            lags = {tp: max(ends[tp] - offset, 0) for tp, offset in committed.items()}
            self.watchdog.observe(committed, lags, self.lane_count())
            for topic in self.subscription:
                monitoring.LAG.labels(topic).set(sum(lag for tp, lag in lags.items() if tp.topic == topic))
            if self.span:
                self.span.progress(lag := sum(lags.values()))
                if not lag and await self.drained():
                    self.finished.set()

    def _due(self, layout: Layout) -> set[TopicPartition]:
        """The partitions that go with this member's lanes."""
        lanes, held = self.feed.assignor.lanes, self.feed.assignor.held
        return {tp for tp in topics.partitions_of(layout, self.subscription) if tp.partition % lanes in held}
