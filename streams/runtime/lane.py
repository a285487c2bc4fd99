"""A lane: one share of the shoppers, with its partition of the table and the changelog.

The order that loses nothing and counts nothing twice:

1. On taking a lane, fence its last owner, and only then catch up with the changelog.
2. Send lists, dead letters and repartition records as they are made, inside a transaction.
3. Add the changed shoppers and the input positions to the changelog, wait for every batch, and commit.
4. Write the same changes to RocksDB, in one batch with the changelog offset.

Events go on being applied during the last two steps. All that comes of them belongs to the next transaction.

Kafka so holds all of a step or none of it, and RocksDB is only ever behind the changelog, by whole records.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition
from msgspec import Struct
from rocksdict import Rdict

from sidecart.streams import monitoring
from sidecart.streams.engine import codec
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.positions import Bookmark, Positions, TopicMark, bookmark
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.records import Record, dead_letter
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.kafka.truncation import resume_checked
from sidecart.streams.runtime import rocks
from sidecart.streams.runtime.outbox import Outbox
from sidecart.streams.runtime.review import Review
from sidecart.streams.runtime.table import ShopperTable
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

CHECKPOINT = b"checkpoint"  # In the changelog and in RocksDB.
RESTORED = b"restored"  # In RocksDB alone.


class LaneCheckpoint(Struct, array_like=True):
    lanes: int
    bookmark: Bookmark
    review: Review = Review(relinking=True)
    carrying_over: bool = False  # The lane has yet to take all the older events that another run holds.


def unpack_checkpoint(value: bytes) -> LaneCheckpoint:
    return msgspec.msgpack.decode(codec.body(value), type=LaneCheckpoint)


class Restored(Struct, array_like=True):
    changelog_id: str
    offset: int
    marks: Bookmark = {}  # The same position, with what shows whether the changelog has since lost records.


class PreparedCommit(NamedTuple):
    changes: rocks.Changes
    positions: Positions
    tasks: tuple[Review, bool]


class Lane:
    def __init__(self, number: int, db: Rdict, settings: Settings, layout: Layout, shoppers: ShopperTable) -> None:
        names = Names.of(settings)
        self.number, self._db, self._settings, self._layout = number, db, settings, layout
        self._changelog = TopicPartition(names.changelog, number)
        self._changelog_id, self.lane_count = layout[names.changelog].id, layout[names.changelog].partitions
        self.outbox = Outbox(settings, f"{names.group}-lane-{number}", layout, [self._changelog])
        self._dead_letters = names.dead_letters
        self.shoppers = shoppers
        self.positions: Positions = {}
        self.committed: Positions = {}
        # Of topics that an earlier owner read and this one does not, as while a shop rolls out an agent.
        self._other_marks: Bookmark = {}
        self.review, self.carrying_over = Review(), False
        self._committed_tasks = self.review, self.carrying_over

    async def open(self, topics: Collection[str], on_progress: Callable[[], None]) -> None:
        """Take the lane over, to read on in these topics."""
        await self.outbox.open()
        await self._restore(on_progress)
        if stored := self._db.get(CHECKPOINT):
            checkpoint = unpack_checkpoint(stored)
            if checkpoint.lanes != self.lane_count:
                raise SidecartError(
                    f"{self._changelog.topic} had {checkpoint.lanes} partitions and now has {self.lane_count}, "
                    "which would split shoppers: use `sidecart replay` to build state with another number"
                )
            self._other_marks = dict(checkpoint.bookmark)
            marks = {topic: self._other_marks.pop(topic) for topic in topics if topic in checkpoint.bookmark}
            self.committed = await resume_checked(self._settings, marks, self._layout)
            self.positions = dict(self.committed)
            self.review, self.carrying_over = self._committed_tasks = checkpoint.review, checkpoint.carrying_over

    def refuse(self, record: Record, reason: str) -> None:
        """Make the record a dead letter."""
        monitoring.DEAD_LETTERS.inc()
        topic = self._dead_letters
        self.outbox.put(topic, 0, *dead_letter(record, reason, self._layout[topic].max_bytes))

    async def commit(self) -> None:
        if prepared := self.prepare_commit():
            await self.finish_commit(prepared)

    def prepare_commit(self) -> PreparedCommit | None:
        """Fix what the transaction holds, if anything. The lane can then take more events, for the next one."""
        tasks = self.review, self.carrying_over
        unmoved = self.positions == self.committed and tasks == self._committed_tasks
        if unmoved and not self.shoppers.changed and self.outbox.empty:
            return None
        changes = self.shoppers.changes()
        marks = self._other_marks | bookmark(self.positions, self._layout)
        changes[CHECKPOINT] = codec.pack(LaneCheckpoint(self.lane_count, marks, *tasks))
        # This queue is the newest, so its batch is sent last, and the commit reports its offset.
        self.outbox.queue(*self._changelog).extend((key, value, None) for key, value in changes.items())
        self.outbox.seal()
        return PreparedCommit(changes, dict(self.positions), tasks)

    async def finish_commit(self, prepared: PreparedCommit, confirmed: Awaitable[None] | None = None) -> None:
        """`confirmed` raises if the positions must not be stored. The changes travel to the broker meanwhile."""
        offset = await self.outbox.commit(confirmed)
        self.shoppers.write(prepared.changes | {RESTORED: self._restored_to(offset)})
        self.committed, self._committed_tasks = prepared.positions, prepared.tasks

    async def _restore(self, on_progress: Callable[[], None]) -> None:
        """Erasure overwrites where it could delete, so a tombstone that was compacted away unseen hides only expiry."""
        start, topic = 0, self._changelog.topic
        if stored := self._db.get(RESTORED):
            restored = msgspec.msgpack.decode(codec.body(stored), type=Restored)
            marks = restored.marks or {topic: TopicMark(restored.changelog_id, {self.number: restored.offset})}
            held = await resume_checked(self._settings, marks, self._layout, report=False)
            if held.get(self._changelog) == restored.offset:
                start = restored.offset
            else:
                log.warning("the changelog may lack some of what lane %d has on disk: restoring it whole", self.number)
                rocks.clear(self._db)
        async with read(self._settings, [self._changelog], {self._changelog: start}) as reader:
            async for records in reader.to_end():
                changes = {record.key: record.value for record in records}
                self._layout[topic].note_records(records)
                changes[RESTORED] = self._restored_to(records[-1].offset + 1)
                rocks.write(self._db, changes, erasing=True)  # Any of these may be an erasure.
                on_progress()

    def _restored_to(self, offset: int) -> bytes:
        return codec.pack(Restored(self._changelog_id, offset, bookmark({self._changelog: offset}, self._layout)))


async def all_steps(*steps: Awaitable[None]) -> None:
    """Run them together. All end before any error is raised, so that none runs on after the lanes are given up."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
