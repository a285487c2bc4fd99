"""How the running system is doing, as far as Kafka and the model store tell."""

import asyncio
import time

from aiokafka import TopicPartition
from kafka import KafkaAdminClient
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    GroupIdNotFoundError,
    NotCoordinatorError,
)
from msgspec import Struct

from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.client import REQUEST_MS, administer
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore


class GroupStatus(Struct):
    members: int
    lag: dict[str, int]  # In offsets, by topic.


class ModelStatus(Struct):
    version: str
    age_seconds: float
    pinned: bool
    held_back: str | None  # Why the newest version is not in use, if the learner has held it back.


class Status(Struct):
    workers: GroupStatus
    learner: GroupStatus
    model: ModelStatus | None
    dead_letters: int


def status(settings: Settings) -> Status:
    names = Names.of(settings)
    with administer(settings) as admin:
        layout = topics.describe(admin, names.worker_topics)
        workers = group_status(admin, names.group, layout, names.worker_reads)
        learner = group_status(admin, names.learner_group, layout, names.sources)

    async def count_letters() -> int:
        return sum([1 async for _ in scan(settings, topics.partitions_of(layout, [names.dead_letters]))])

    return Status(workers, learner, model_status(ModelStore(settings.model)), asyncio.run(count_letters()))


def group_status(admin: KafkaAdminClient, group: str, layout: Layout, subscription: tuple[str, ...]) -> GroupStatus:
    partitions = topics.partitions_of(layout, subscription)
    read, (offsets, members) = positions.beginnings(admin, partitions), _ask_coordinator(admin, group)
    read |= {tp: max(offset, read[tp]) for tp, offset in offsets.items() if tp in read}
    lag = dict.fromkeys(subscription, 0)
    for tp, end in positions.ends(admin, partitions).items():
        lag[tp.topic] += max(end - read[tp], 0)
    return GroupStatus(members, lag)


def _ask_coordinator(admin: KafkaAdminClient, group: str) -> tuple[Positions, int]:
    """The group's offsets, and how many members it has. A broker that has just started needs a moment."""
    deadline = time.monotonic() + REQUEST_MS / 1000
    while True:
        try:
            offsets = {
                TopicPartition(*tp): found.offset for tp, found in admin.list_group_offsets(group)[group].items()
            }
            return offsets, len(admin.describe_groups([group])[group]["members"])
        except GroupIdNotFoundError:
            return {}, 0
        except (CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def model_status(store: ModelStore) -> ModelStatus | None:
    if (released := store.released()) is None:
        return None
    newest = next(store.sound(), released)
    age = round(time.time() - released.created, 1)
    return ModelStatus(released.name, age, store.pinned() is not None, newest.provenance.held_back)
