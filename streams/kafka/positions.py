"""How far the topics have been read."""

from collections.abc import Iterable

from aiokafka import TopicPartition
from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec
from kafka import TopicPartition as AdminPartition
from msgspec import Struct

from sidecart.streams.kafka.topics import Layout
from sidecart.streams.wall_clock import now_ms

Positions = dict[TopicPartition, int]  # The offset of the next record to read.


class TopicMark(Struct, frozen=True):
    id: str
    offsets: dict[int, int]
    # These two show whether Kafka has since lost records before the offsets: see `truncation`.
    leader_epochs: dict[int, int] = {}
    taken: int = 0  # Epoch milliseconds. No record that had been read was stamped later.


Bookmark = dict[str, TopicMark]  # Positions as they are stored. They count only for the very topic they were taken in.


def bookmark(positions: Positions, layout: Layout) -> Bookmark:
    marks: Bookmark = {}
    now = now_ms()
    for (name, partition), offset in sorted(positions.items()):
        topic = layout[name]
        mark = marks.setdefault(name, TopicMark(topic.id, {}, {}, max(now, topic.latest_timestamp)))
        mark.offsets[partition], mark.leader_epochs[partition] = offset, topic.leader_epochs[partition]
    return marks


def resume(marks: Bookmark, layout: Layout) -> Positions:
    """The positions as they were stored. To carry on reading from them, use `truncation.resume_checked`."""
    return {
        TopicPartition(topic, partition): offset
        for topic, mark in marks.items()
        if topic in layout and layout[topic].id == mark.id
        for partition, offset in mark.offsets.items()
    }


def beginnings(admin: KafkaAdminClient, partitions: Iterable[TopicPartition]) -> Positions:
    return _look_up(admin, partitions, OffsetSpec.EARLIEST)


def ends(admin: KafkaAdminClient, partitions: Iterable[TopicPartition], committed: bool = True) -> Positions:
    """As far as a reader of `committed` records can get now: an open transaction holds it back."""
    return _look_up(admin, partitions, OffsetSpec.LATEST, committed)


def at_time(admin: KafkaAdminClient, partitions: Iterable[TopicPartition], ms: int) -> Positions:
    """The first record stamped at or after a time, or the end."""
    last = ends(admin, partitions)
    return {tp: last[tp] if offset < 0 else offset for tp, offset in _look_up(admin, last, ms).items()}


def _look_up(
    admin: KafkaAdminClient, partitions: Iterable[TopicPartition], spec: int, committed: bool = True
) -> Positions:
    wanted = {AdminPartition(*tp): spec for tp in partitions}
    isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
    found = admin.list_partition_offsets(wanted, isolation) if wanted else {}
    return {TopicPartition(*tp): answer.offset for tp, answer in found.items()}
