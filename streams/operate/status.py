"""How the running system is doing, as far as Kafka and the model store tell."""

import asyncio
import time

from msgspec import Struct

from sidecart.streams.kafka import topics
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.groups import GroupStatus, group_status
from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.topics import Names
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore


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


def model_status(store: ModelStore) -> ModelStatus | None:
    if (released := store.released()) is None:
        return None
    newest = next(store.sound(), released)
    age = round(time.time() - released.created, 1)
    return ModelStatus(released.name, age, store.pinned() is not None, newest.provenance.held_back)
