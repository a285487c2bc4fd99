"""A run is one copy of the shoppers' state, with its own consumer group and topics: the first one, or a replay's."""

import time
from pathlib import Path

from kafka import KafkaAdminClient
from msgspec.structs import replace

from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.groups import GroupStatus, group_status
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.runtime.control import Control, Run, write_control
from sidecart.streams.settings import Settings, is_run_name


def run_settings(settings: Settings, name: str, output: str | None = None) -> Settings:
    return replace(settings, run=name or None, output=output)


def existing_runs(admin: KafkaAdminClient, settings: Settings) -> list[str]:
    """Every run that has a changelog, found by the names of its topics."""
    existing, prefix, suffix = set(admin.list_topics()), f"{settings.group}-", f"-{topics.TABLE}-changelog"
    names = [topic[len(prefix) : -len(suffix)] for topic in existing if topic.startswith(prefix)]
    return [
        name
        for name in sorted(set(names))
        if (not name or is_run_name(name))
        and Names.of(run_settings(settings, name)).changelog in existing
        # Another shop's group may be called, say, sidecart-eu. Its runs are not ours.
        and not any(f"{prefix}{name[:end]}-erasures" in existing for end in range(1, len(name) + 1))
    ]


def workers_of(admin: KafkaAdminClient, settings: Settings, name: str) -> GroupStatus:
    names = Names.of(run_settings(settings, name))
    return group_status(admin, names.group, topics.describe(admin, names.sources), names.sources)


def live_run(admin: KafkaAdminClient, settings: Settings, control: Control, besides: str | None = None) -> str | None:
    """The run with the most current state, among those that have served shoppers. A mere replay has not.

    That is one with workers, by choice the one that writes the main output, or else the one that has read furthest.
    """
    candidates = [name for name in existing_runs(admin, settings) if name in ("", *control.runs) and name != besides]
    if len(candidates) <= 1:
        return next(iter(candidates), None)
    writer = control.writer_of(settings.recommendations_topic)

    def staleness(name: str) -> tuple[bool, int, bool]:
        members, lag = (found := workers_of(admin, settings, name)).members, sum(found.lag.values())
        return not members, 0 if members else lag, name != (writer.name if writer else "")

    return min(candidates, key=staleness)


def successor(settings: Settings, control: Control) -> Settings:
    """The settings for whichever run now writes this one's output. That is this run, until a switch-over."""
    own = control.runs.get(settings.run or "")
    output = settings.output or (own.output if own else Names.of(settings).output)
    writer = control.writer_of(output)
    return run_settings(settings, writer.name if writer else settings.run or "", output)


def announce(settings: Settings, control: Control) -> None:
    """Tell gateways that this run's workers now write their output, unless they know."""
    name, output = settings.run or "", Names.of(settings).output
    model = settings.model if "://" in settings.model else str(Path(settings.model).absolute())
    run = Run(name, output, None if "://" in model and "@" in model else model, time.time())  # Never a password.
    if (writer := control.writer_of(output)) is None or replace(writer, since=run.since) != run:
        write_control(settings, {f"run/{name}": run})


def fewest_partitions(admin: KafkaAdminClient, settings: Settings, control: Control, layout: Layout) -> int:
    """The fewest partitions that the output has had while it held lists. Adding some does not move those lists."""
    names = Names.of(settings)
    topic_id, fewest = layout[names.output].id, layout[names.output].partitions
    if noted := control.marks.get(mark := f"partitions/{topic_id}"):
        return int(noted)
    if any(positions.ends(admin, topics.partitions_of(layout, [names.output])).values()):
        fewest = min(fewest, layout[names.changelog].partitions)  # It was created with one for each lane.
    write_control(settings, {f"mark/{mark}": str(fewest)})
    return fewest
