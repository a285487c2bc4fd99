"""How the running system is doing, as far as Kafka and the model store tell."""

import asyncio
import time

from msgspec import Struct
from msgspec.structs import replace

from sidecart.streams.kafka import topics
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.groups import GroupStatus, group_status
from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.topics import Names
from sidecart.streams.runtime.control import current_control
from sidecart.streams.runtime.runs import successor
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


def in_service(settings: Settings) -> Settings:
    """After a switch-over, a command with no `run` means the new run, and a run's lists are where it now puts them."""
    with administer(settings) as admin:
        control = current_control(admin, settings)
    if settings.run is None:
        return successor(settings, control)
    announced = control.runs.get(settings.run)
    return replace(settings, output=settings.output or announced.output) if announced else settings


def status(settings: Settings) -> Status:
    names = Names.of(settings)
    with administer(settings) as admin:
        layout = topics.describe(admin, names.worker_topics)
        workers = group_status(admin, names.group, layout, names.worker_reads)
        learner = group_status(admin, names.learner_group, layout, names.sources)
        if settings.run and not learner.members:  # A switch-over leaves the first run's learner as it is.
            first = group_status(admin, Names.of(replace(settings, run=None)).learner_group, layout, names.sources)
            learner = first if first.members else learner

    async def count_letters() -> int:
        return sum([1 async for _ in scan(settings, topics.partitions_of(layout, [names.dead_letters]))])

    return Status(workers, learner, model_status(ModelStore(settings.model)), asyncio.run(count_letters()))


def model_status(store: ModelStore) -> ModelStatus | None:
    if (released := store.released()) is None:
        return None
    newest = next(store.sound(), released)
    age = round(time.time() - released.created, 1)
    return ModelStatus(released.name, age, store.pinned() is not None, newest.provenance.held_back)
