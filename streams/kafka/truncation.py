"""Resuming from a bookmark when Kafka may have lost the end of a log.

After an unclean leader election, a power cut or a restore from a backup, new records take the offsets of the lost ones.
A reader that carried on from its stored position would skip them. Two signs give the point at which the logs part:

- The leader tells where the leader epoch of the bookmark ended (KIP-320). This is exact.
- A restored cluster counts its epochs a second time. But a record that is stamped later than the bookmark was taken
  can't be one that had been read by then.
"""

import logging

from aiokafka import TopicPartition

from sidecart.streams import monitoring
from sidecart.streams.kafka.positions import Bookmark, Positions, resume
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.topics import Layout
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

CLOCK_SKEW_MS = 2000  # Transaction markers are stamped by the broker's clock, and no reader sees them.


async def resume_checked(settings: Settings, marks: Bookmark, layout: Layout, report: bool = True) -> Positions:
    """The bookmark's positions, each moved back to where Kafka's log still agrees with what was read."""
    positions = resume(marks, layout)
    epochs: dict[TopicPartition, int] = {}
    times: dict[TopicPartition, int] = {}
    for tp in filter(positions.get, positions):
        mark, topic = marks[tp.topic], layout[tp.topic]
        topic.note_timestamp(mark.taken)
        current = topic.leader_epochs[tp.partition]
        epochs[tp] = min(mark.leader_epochs.get(tp.partition, current), current)
        if mark.taken:
            times[tp] = mark.taken + CLOCK_SKEW_MS
    if not epochs:
        return positions
    async with read(settings, epochs, paused=True) as reader:
        limits = await reader.epoch_ends(epochs), await reader.first_stamped(times)
    for tp in epochs:
        agreed = min(limit.get(tp, positions[tp]) for limit in limits)
        if (lost := positions[tp] - agreed) > 0:
            positions[tp] = agreed
            if report:
                log.error("Kafka has lost the last %d offsets of %s-%d: reading again from %d", lost, *tp, agreed)
                monitoring.LOST.labels(tp.topic, "truncation").inc(lost)
    return positions
