"""The control topic: what every process of every run must agree on. It is small, compacted, and read whole.

quarantine/ID   a quarantine that is in force
run/NAME        where the workers of a run publish, and from which model store
mark/NAME       a note that workers leave for each other
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaProducer
from msgspec import Struct

from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.client import blocking_connection
from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.topics import Layout, Names, describe, partitions_of
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE
from sidecart.streams.settings import Settings

FORMAT = 1
POLL_SECONDS = 0.5

Ask = Callable[..., Awaitable[Any]]  # Calls a function in a thread, with an admin client as its first argument.


class Run(Struct, frozen=True):
    name: str  # Empty for the first run, which has none.
    output: str
    model: str | None
    since: float


class _Entry(Struct):
    format: int
    value: Any = None


@dataclass
class Control:
    quarantines: tuple[Quarantine, ...] = ()  # Sorted.
    runs: dict[str, Run] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)

    def writer_of(self, output: str) -> Run | None:
        """The run that was the last to begin publishing to this topic, and has not moved on to another."""
        return max((run for run in self.runs.values() if run.output == output), key=lambda r: r.since, default=None)


async def read_control(settings: Settings, layout: Layout) -> Control:
    topic = Names.of(settings).control
    latest = {record.key: record.value async for record in scan(settings, partitions_of(layout, [topic]))}
    values: dict[str, dict[str, Any]] = {"quarantine": {}, "run": {}, "mark": {}}
    try:
        for key, value in latest.items():
            if value is not None:
                if (entry := msgspec.json.decode(value, type=_Entry)).format > FORMAT:
                    raise SidecartError(f"the topic {topic} has a record of format {entry.format}: upgrade Sidecart")
                kind, _, name = (key or b"").decode().partition("/")
                values[kind][name] = entry.value
        return Control(
            tuple(sorted(msgspec.convert(list(values["quarantine"].values()), list[Quarantine]))),
            msgspec.convert(values["run"], dict[str, Run]),
            msgspec.convert(values["mark"], dict[str, str]),
        )
    except (msgspec.DecodeError, KeyError, UnicodeDecodeError) as error:
        raise SidecartError(f"the topic {topic} has a record that Sidecart did not write ({error!r})") from None


def current_control(admin: KafkaAdminClient, settings: Settings) -> Control:
    """For a caller that has no event loop."""
    return asyncio.run(read_control(settings, describe(admin, [Names.of(settings).control])))


def write_control(settings: Settings, changes: Mapping[str, Quarantine | Run | str | None]) -> None:
    """Set these keys, or with None delete them."""
    topic = Names.of(settings).control
    values = {key: None if new is None else msgspec.json.encode(_Entry(FORMAT, new)) for key, new in changes.items()}
    produce(settings, ((topic, 0, key.encode(), value) for key, value in values.items()))


def produce(settings: Settings, records: Iterable[tuple[str, int, bytes, bytes | None]]) -> None:
    """Send each topic, partition, key and value, and wait until Kafka has them all."""
    with closing(KafkaProducer(**blocking_connection(settings), acks="all")) as producer:
        for delivery in [producer.send(topic, value, key, partition=number) for topic, number, key, value in records]:
            delivery.get()


class ControlFollower:
    """Keeps `latest` current, by reading the topic again whenever its end has moved."""

    def __init__(self, settings: Settings, ask: Ask, layout: Callable[[], Layout]) -> None:
        self.latest = Control()
        self._settings, self._ask, self._layout = settings, ask, layout
        self._topic = Names.of(settings).control
        self._read_to: object = None
        self._turn = asyncio.Lock()

    async def refresh(self) -> Control:
        async with self._turn:
            layout = self._layout()
            ends = await self._ask(positions.ends, partitions_of(layout, [self._topic]))
            if self._read_to != (layout[self._topic], ends):
                self.latest = await read_control(self._settings, layout) if any(ends.values()) else Control()
                self._read_to = layout[self._topic], ends
            return self.latest

    async def run(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(*KAFKA_TROUBLE):  # The owner reports an outage.
                await self.refresh()
