"""Carrying erasures into the runs that have no workers: finished replays, and the run that was switched away from."""

import asyncio
import logging
import time
from collections.abc import Callable
from math import inf
from pathlib import Path

import msgspec
from kafka import KafkaAdminClient
from msgspec import Struct

from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE
from sidecart.streams.runtime.control import Ask, ControlFollower, produce, write_control
from sidecart.streams.runtime.erasures import catch_up_on_erasures, read_erasures
from sidecart.streams.runtime.lane import Lane
from sidecart.streams.runtime.runs import existing_runs, run_settings, workers_of
from sidecart.streams.runtime.state_copy import scratch_db
from sidecart.streams.runtime.table import Erasures, ShopperTable
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
SHARE_OF_TIME = 0.1  # A pass reads whole topics, so erasures are left to gather between two passes.


class _Timestamped(Struct):
    ts: int


_decode = msgspec.json.Decoder(_Timestamped).decode


class StoppedRunEraser:
    """A mark on the control topic says how far each topic has been cleaned, so one that is up to date is not read."""

    def __init__(self, settings: Settings, ask: Ask, control: ControlFollower, layout: Callable[[], Layout]) -> None:
        self._settings, self._ask, self._control, self._layout = settings, ask, control, layout
        self._names = Names.of(settings)

    async def run(self, on_duty: Callable[[], bool]) -> None:
        """A pass follows each new erasure. One is also made now and then, since a run may have stopped."""
        erased, due = 0, 0.0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if not on_duty():
                continue
            started = time.monotonic()
            try:
                partitions = topics.partitions_of(self._layout(), [self._names.erasures])
                end = sum((await self._ask(positions.ends, partitions)).values())
                if end and (end != erased or started > due):
                    erased, due = end, started + self._settings.session_seconds
                    await self._clean_all(end)
                    await asyncio.sleep(max((time.monotonic() - started - POLL_SECONDS) / SHARE_OF_TIME, 0))
            except (*KAFKA_TROUBLE, SidecartError) as error:
                log.warning("erasures have yet to reach the runs that are stopped: %r", error)

    async def _clean_all(self, end: int) -> None:
        control, runs = await self._control.refresh(), await self._ask(self._find_runs)
        stopped = [name for name, running in runs.items() if not running]
        own_output = {name: Names.of(run_settings(self._settings, name)).output for name in runs}
        in_use = {control.runs[n].output if n in control.runs else own_output[n]: n for n in runs if runs[n]}
        outputs = {*own_output.values(), *(run.output for run in control.runs.values())}
        for output in list(outputs):
            for topic in (await self._ask(topics.placement_topics, output)).values():
                outputs.add(topic)
                in_use |= {topic: in_use[output]} if output in in_use else {}
        changelogs = {Names.of(run_settings(self._settings, name)).changelog: name for name in stopped}
        layout = await self._ask(topics.describe, [*changelogs, *outputs])
        # A run's workers see to its output. That is read only when they take it over, or when it has grown.
        marks = {
            topic: f"run {in_use[topic]}, {found.partitions} partitions" if topic in in_use else f"erasure {end}"
            for topic, found in layout.items()
        }
        marks = {
            topic: mark for topic, mark in marks.items() if control.marks.get(f"erased/{layout[topic].id}") != mark
        }
        if not marks:
            return
        erasures, missed = await read_erasures(self._settings, self._layout()), set()
        for topic in marks.keys() & changelogs.keys():
            missed |= await self._clean_state(run_settings(self._settings, changelogs[topic]), layout, erasures)
        for topic in marks.keys() & outputs:
            await self._clean_output(topic, layout, erasures, set() if topic in in_use else missed)
        changes = {f"mark/erased/{layout[topic].id}": mark for topic, mark in marks.items()}
        await asyncio.to_thread(write_control, self._settings, changes)

    def _find_runs(self, admin: KafkaAdminClient) -> dict[str, bool]:
        """Each run, and whether it has workers."""
        own = self._settings.run or ""
        names = existing_runs(admin, self._settings)
        return {name: name == own or workers_of(admin, self._settings, name).members > 0 for name in names}

    async def _clean_state(self, run: Settings, layout: Layout, erasures: Erasures) -> set[str]:
        """It takes each lane as a worker would, so Kafka refuses its commit if one has started meanwhile."""
        missed: set[str] = set()
        for number in range(layout[Names.of(run).changelog].partitions):
            with scratch_db(Path(self._settings.state) / "stopped-run") as db:
                shoppers = ShopperTable(db, inf, erasures, archive_days=run.archive_days)
                lane = Lane(number, db, run, self._layout() | layout, shoppers)
                try:
                    await lane.open((), lambda: None)
                    # Nothing is repartitioned, since the list of erasures has every merged id too.
                    catch_up_on_erasures(shoppers, intake := Intake(shoppers.find, outgoing=[]))
                    missed |= {shopper.user_id for shopper in intake.erased}
                    await lane.commit()
                finally:
                    await lane.outbox.close()
        return missed

    async def _clean_output(self, topic: str, layout: Layout, erasures: Erasures, missed: set[str]) -> None:
        """A list stays only if it answers a later event, and was made by a run that knew of the erasure."""
        stale: dict[tuple[int, bytes], bool] = {}
        async for record in scan(self._settings, topics.partitions_of(layout, [topic])):
            user_id = (record.key or b"").decode(errors="replace")
            if (erased := erasures.get(codec.shopper_key(user_id))) is not None:
                stale[record.partition, record.key] = record.value is not None and (
                    user_id in missed or _time_of(record.value) <= erased
                )
        if tombstones := [(topic, partition, key, None) for (partition, key), goes in stale.items() if goes]:
            await asyncio.to_thread(produce, self._settings, tombstones)


def _time_of(listed: bytes) -> float:
    try:
        return _decode(listed).ts
    except msgspec.DecodeError:
        return inf  # Somebody else's record.
