"""Reprocessing the source topics into state and an output topic of their own."""

import gc
import logging
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from aiokafka import TopicPartition
from kafka import KafkaAdminClient
from msgspec import Struct
from msgspec.structs import replace

from sidecart.streams.engine.shopper import CART_MOVES, ORDERS, VIEWS
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.history import event_partitions
from sidecart.streams.kafka.positions import Bookmark, Positions
from sidecart.streams.kafka.topics import Names
from sidecart.streams.runtime.apps import LearnerApp, WorkerApp
from sidecart.streams.runtime.control import current_control
from sidecart.streams.runtime.runs import live_run, run_settings
from sidecart.streams.runtime.session import Span
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore

log = logging.getLogger(__name__)

FORMAT = 1
Progress = Callable[[str, int], None]  # The stage, and the records that it has left.


class ReplayRequest(Struct, frozen=True):
    """Times are those of the Kafka records, in milliseconds."""

    since: int | None = None
    offsets: tuple[str, ...] = ()
    until: int | None = None
    learn: bool = False


class Plan(Struct):
    """Fixed at the first start, so that a resumed replay covers the same records with the same model."""

    format: int
    name: str
    request: ReplayRequest
    starts: Bookmark
    ends: Bookmark
    version: str | None


def replay(settings: Settings, request: ReplayRequest, progress: Progress) -> Settings:
    """Run to the end, and give the settings under which a worker can carry on from there."""
    folder = Path(settings.state)
    plan = _resume(folder, settings, request) or _begin(folder, settings, request)
    settings = replace(settings, run=plan.name, output=None, frozen=True, version=plan.version)
    if request.learn:
        span = Span(plan.starts, plan.ends, lambda left: progress("learning", left))
        _require(LearnerApp(settings, folder / "learner").run(span))
    _require(WorkerApp(settings).run(Span(plan.starts, plan.ends, lambda left: progress("replaying", left))))
    gc.unfreeze()  # Frozen objects are never freed, which C++ extensions report as leaks when the process ends.
    return settings


def _require(finished: bool) -> None:
    if not finished:
        raise SidecartError("the replay was interrupted: run the same command to resume it")


def _resume(folder: Path, settings: Settings, request: ReplayRequest) -> Plan | None:
    try:
        plan = msgspec.json.decode((folder / "replay.json").read_bytes(), type=Plan)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise SidecartError(f"the replay's plan in {folder} is damaged ({error}): use a new --state") from None
    if plan.format > FORMAT:
        raise SidecartError(f"the replay's plan has format {plan.format}: upgrade Sidecart")
    if plan.request != request or settings.run not in (None, plan.name) or settings.version not in (None, plan.version):
        raise SidecartError(f"{folder} holds the replay {plan.name}, begun with other options: use a new --state")
    return plan


def _begin(folder: Path, settings: Settings, request: ReplayRequest) -> Plan:
    if (folder / "member").exists():
        raise SidecartError(f"{folder} is a worker's or a learner's state folder: give the replay its own --state")
    name = settings.run or time.strftime("replay-%Y%m%d-%H%M%S")
    names = Names.of(replace(settings, run=name))
    with administer(settings) as admin:
        layout = topics.ensure(admin, settings, names.sources)
        if _has_state(admin, settings, name):
            raise SidecartError(
                f"there is a replay named {name} already: resume it with its --state, or use a new name"
            )
        partitions = topics.partitions_of(layout, names.sources)
        events = event_partitions(settings, layout)  # The catalogue is always read whole.
        ends = positions.ends(admin, partitions)
        if request.until is not None:
            ends |= positions.at_time(admin, events, request.until)
        starts = _starts(admin, request, events)
        if starts:
            log.warning("this replay covers a range: its shoppers will have none of their earlier events")
        elif any(positions.beginnings(admin, events).values()):
            _check_history(admin, settings, request)
    marks = positions.bookmark(starts, layout), positions.bookmark(ends, layout)
    plan = Plan(FORMAT, name, request, *marks, _version(settings, request))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (draft := folder / "replay.draft").write_bytes(msgspec.json.encode(plan))
    draft.replace(folder / "replay.json")
    return plan


def _has_state(admin: KafkaAdminClient, settings: Settings, run: str) -> bool:
    changelog = [Names.of(run_settings(settings, run)).changelog]
    return any(positions.ends(admin, topics.partitions_of(topics.describe(admin, changelog), changelog)).values())


def _check_history(admin: KafkaAdminClient, settings: Settings, request: ReplayRequest) -> None:
    """Kafka has dropped the oldest events. Say what stands in for them, or refuse if nothing does."""
    control = current_control(admin, settings)
    if (run := live_run(admin, settings, control)) is None or not _has_state(admin, settings, run):
        raise SidecartError(
            "Kafka has dropped the oldest events, and no workers' state holds them: publish the history again, "
            "or give --from to use only the part that is left"
        )
    log.warning(
        "Kafka has dropped the oldest events, so they come from the workers' state, "
        "which has each shopper's last %d orders and %d clicks%s",
        ORDERS,
        VIEWS + CART_MOVES,
        "; to learn from more than that, use `sidecart train`" if request.learn else "",
    )


def _starts(admin: KafkaAdminClient, request: ReplayRequest, events: list[TopicPartition]) -> Positions:
    starts = {} if request.since is None else positions.at_time(admin, events, request.since)
    for text in request.offsets:
        topic, *numbers = text.split(":")
        if len(numbers) != 2 or not all(number.isdecimal() for number in numbers):
            raise SidecartError(f"--offset {text} is not TOPIC:PARTITION:OFFSET")
        if (tp := TopicPartition(topic, int(numbers[0]))) not in events:
            raise SidecartError(f"--offset {text} names no partition of the click and purchase topics")
        if int(numbers[1]) > (end := positions.ends(admin, [tp])[tp]):
            raise SidecartError(f"--offset {text} is past that partition's end, {end}")
        starts[tp] = int(numbers[1])
    return starts


def _version(settings: Settings, request: ReplayRequest) -> str | None:
    store = ModelStore(settings.model)
    if request.learn:
        if store.last_number or settings.version:
            raise SidecartError("--learn starts from nothing: give it an empty --model and no --version")
        return None
    if version := store.named(settings.version) if settings.version else store.released():
        return version.name
    raise SidecartError("the model store has no version: name one that has with --model, or use --learn")
