"""Membership of the consumer group, and the records that come of it, a poll batch at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from sidecart.streams import monitoring
from sidecart.streams.kafka import internals
from sidecart.streams.kafka.client import connection, find_brokers
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.topics import Names
from sidecart.streams.runtime.assignor import LaneAssignor
from sidecart.streams.runtime.time_merge import Records, TimeMerge
from sidecart.streams.settings import Settings

POLL_SECONDS, FETCH_SECONDS = 0.05, 0.1
FETCH_BYTES = 128 << 10
MOST_HELD = 2000  # Records of a partition that is ahead of its lane, before it is no longer fetched.


@dataclass
class PollBatch:
    """All that one poll gave, even if that is nothing: it is also the session's clock."""

    epoch: int
    records: dict[int, Records] = field(default_factory=dict)  # By lane.
    positions: Positions = field(default_factory=dict)  # Past these records, and past any gap after them.
    latest_timestamps: dict[str, int] = field(default_factory=dict)  # By topic, among the records just fetched.
    behind: bool = False  # Whether Kafka had more events than these.
    error: Exception | None = None


class Feed(ConsumerRebalanceListener):
    """`epoch` changes whenever the partitions or the place in them do; a poll batch from an earlier epoch is void.

    A `patient` feed lets records gather for a moment, which costs it and the broker a fraction of the requests.
    """

    def __init__(
        self,
        settings: Settings,
        group: str,
        member: str,
        lanes: int,
        patient: bool,
        on_revoked: Callable[[], Awaitable[None]],
    ) -> None:
        self.assignor = LaneAssignor(lanes)
        self.assigned: set[TopicPartition] | None = None  # None while the group is being formed.
        self.epoch = 0
        self.choose_filter: internals.ChooseFilter | None = None  # To pass over some records. Set it before `join`.
        self._ends: Positions | None = None  # None until `seek`.
        self._merged_topics, self._decoder = Names.of(settings).event_topics, settings.record_decoder
        self._merges: dict[int, TimeMerge] = {}
        self._resting: set[TopicPartition] = set()
        self._on_revoked = on_revoked
        self._ready_for_more = asyncio.Event()
        self._poll_ms = 1000 * (POLL_SECONDS + FETCH_SECONDS * patient)
        session_ms = round(settings.session_seconds * 1000)
        self._consumer = AIOKafkaConsumer(
            **connection(settings),
            group_id=group,
            group_instance_id=member,  # A restarted process takes its old place without waiting out the session.
            partition_assignment_strategy=[self.assignor],
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",  # A jump over deleted records must not go unnoticed.
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=3 * session_ms,
            heartbeat_interval_ms=min(session_ms // 6, 1000),
            request_timeout_ms=4 * session_ms,
            max_poll_interval_ms=2**31 - 1,  # The watchdog sees to a process that is stuck.
            max_partition_fetch_bytes=FETCH_BYTES,
            fetch_min_bytes=FETCH_BYTES // 2 if patient else 1,
            fetch_max_wait_ms=round(FETCH_SECONDS * 1000),
            metadata_max_age_ms=10_000,
        )

    async def join(self, topics: Iterable[str]) -> None:
        await find_brokers(internals.client_of(self._consumer))
        await self._consumer.start()
        internals.pass_emptied_markers(self._consumer)
        if self.choose_filter:
            internals.filter_records(self._consumer, self.choose_filter)
        internals.fetch_only_while(self._consumer, self._ready_for_more)
        self._consumer.subscribe(list(topics), listener=self)

    async def leave(self) -> None:
        await internals.leave_group(self._consumer)

    def rejoin(self) -> None:
        """Have the group confirm who owns what."""
        self.assigned = None
        self.hold()
        internals.request_rejoin(self._consumer)

    def hold(self) -> None:
        """Give no records until the next `seek`."""
        self._ends = None
        self.epoch += 1

    def seek(self, starts: Positions, ends: Positions) -> None:
        """Read from `starts`, and where there is an end, no further than that."""
        self._consumer.resume(*starts)
        self._resting = set()
        for tp, offset in starts.items():
            self._consumer.seek(tp, offset)
        self._ends, self._merges = ends, {lane: TimeMerge(self._decoder.time_of) for lane in self.assignor.held}
        self.epoch += 1

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.assigned = None
        self.hold()
        await self._on_revoked()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self.assigned = assigned
        self.hold()

    async def poll(self) -> PollBatch:
        polled, fetched = PollBatch(self.epoch), {}
        try:
            if self._ends is None:
                await asyncio.sleep(POLL_SECONDS)  # First, or a lasting error would be raised in a tight loop.
                internals.raise_group_error(self._consumer)
            else:
                self._ready_for_more.set()
                fetched = await self._decoder.get_decodable(self._consumer, self._poll_ms)
        except Exception as error:
            polled.error = error
        if polled.epoch == self.epoch and self._ends is not None:
            self._pack(polled, fetched, self._ends)
        return polled

    async def report(self, positions: Positions) -> None:
        """Commit to the group, for the tools that show lag. Nothing resumes from these offsets."""
        await self._consumer.commit(positions)

    def _pack(self, polled: PollBatch, fetched: dict[TopicPartition, Records], ends: Positions) -> None:
        lanes, (positions, stable) = self.assignor.lanes, internals.progress(self._consumer)
        finished = {tp for tp, end in ends.items() if positions.get(tp, -1) >= end}
        for tp in finished:
            positions[tp] = ends[tp]
            fetched[tp] = [record for record in fetched.get(tp, ()) if record.offset < ends[tp]]
        events: dict[int, dict[TopicPartition, Records]] = {}
        for tp, records in fetched.items():
            if records:
                monitoring.RECORDS.labels(tp.topic).inc(len(records))
                latest = max(map(attrgetter("timestamp"), records))
                polled.latest_timestamps[tp.topic] = max(latest, polled.latest_timestamps.get(tp.topic, 0))
                if tp.topic in self._merged_topics:
                    events.setdefault(tp.partition % lanes, {})[tp] = records
                else:
                    polled.records.setdefault(tp.partition % lanes, []).extend(records)
        behind = [tp for tp, end in stable.items() if positions[tp] < end and tp.topic in self._merged_topics]
        polled.behind = bool(behind)
        if not behind:
            # A fetch now would come back with a record or two, and those that follow would wait a whole turn more.
            self._ready_for_more.clear()
        resting = set(finished)
        for lane, time_merge in self._merges.items():
            if lane in events or time_merge.held:
                to_come = [tp for tp in behind if tp.partition % lanes == lane and tp not in finished]
                if records := time_merge.ready(events.get(lane, {}), to_come):
                    polled.records.setdefault(lane, []).extend(records)
                for tp, held in time_merge.held.items():
                    positions[tp] = held[0][1].offset
                    if len(held) > MOST_HELD:
                        resting.add(tp)
        if resting != self._resting:
            self._consumer.pause(*resting - self._resting)
            self._consumer.resume(*self._resting - resting)
            self._resting = resting
        polled.positions = positions
