"""A consumer group's members and lag."""

import time

from aiokafka import TopicPartition
from kafka import KafkaAdminClient
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    GroupIdNotFoundError,
    NotCoordinatorError,
    UnknownBrokerIdError,
)
from msgspec import Struct

from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.client import REQUEST_MS
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.topics import Layout

# A broker has just started, or a partition is between two leaders. kafka-python then looks for the broker numbered -1.
NOT_YET = (CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError, UnknownBrokerIdError)


class GroupStatus(Struct):
    members: int
    lag: dict[str, int]  # In offsets, by topic.


def group_status(admin: KafkaAdminClient, group: str, layout: Layout, subscription: tuple[str, ...]) -> GroupStatus:
    deadline = time.monotonic() + REQUEST_MS / 1000
    while True:
        try:
            return _status(admin, group, layout, subscription)
        except NOT_YET:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _status(admin: KafkaAdminClient, group: str, layout: Layout, subscription: tuple[str, ...]) -> GroupStatus:
    partitions = topics.partitions_of(layout, subscription)
    read, (offsets, members) = positions.beginnings(admin, partitions), _ask_coordinator(admin, group)
    read |= {tp: max(offset, read[tp]) for tp, offset in offsets.items() if tp in read}
    lag = dict.fromkeys(subscription, 0)
    for tp, end in positions.ends(admin, partitions).items():
        lag[tp.topic] += max(end - read[tp], 0)
    return GroupStatus(members, lag)


def _ask_coordinator(admin: KafkaAdminClient, group: str) -> tuple[Positions, int]:
    """The group's offsets, and how many members it has."""
    try:
        offsets = {TopicPartition(*tp): found.offset for tp, found in admin.list_group_offsets(group)[group].items()}
        return offsets, len(admin.describe_groups([group])[group]["members"])
    except GroupIdNotFoundError:
        return {}, 0
