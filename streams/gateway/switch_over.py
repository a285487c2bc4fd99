"""Which run a gateway serves. It starts on the one that it was given, and follows the workers to another."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from kafka import KafkaAdminClient
from msgspec.structs import replace

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import topics
from sidecart.streams.kafka.topics import Names
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE
from sidecart.streams.runtime.control import Control, ControlFollower, current_control
from sidecart.streams.runtime.runs import live_run, run_settings, successor, workers_of
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore

log = logging.getLogger(__name__)
T = TypeVar("T")

POLL_SECONDS = 1.0
RESTART_SESSIONS = 3  # Workers that are away for less than this many `session_seconds` are only restarting.


class SwitchOver:
    def __init__(self, settings: Settings, admin: KafkaAdminClient) -> None:
        self._given, self._admin = settings, admin
        self._layout = topics.ensure(admin, settings, [Names.of(settings).control])
        control = current_control(admin, settings)
        self.current = self._with_model(self._choose(admin, control)[0], control)

    async def next(self) -> Settings:
        """Wait for a switch-over, and give the settings for the new run."""
        follower, deserted_since = ControlFollower(self._given, self._ask, lambda: self._layout), time.monotonic()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(*KAFKA_TROUBLE, OSError):  # `Cluster` reports an outage.
                control = await follower.refresh()
                chosen, writes_own_output = await self._ask(self._choose, control)
                waited = time.monotonic() - deserted_since
                if Names.of(chosen) == Names.of(self.current):
                    deserted_since = time.monotonic()
                elif writes_own_output or waited > RESTART_SESSIONS * self._given.session_seconds:
                    self.current = await asyncio.to_thread(self._with_model, chosen, control)
                    log.info("following the workers to %s", Names.of(chosen).changelog)
                    return self.current

    def _choose(self, admin: KafkaAdminClient, control: Control) -> tuple[Settings, bool]:
        """The run that writes this gateway's output, with True. If its workers are gone, the live run, with False."""
        given, own = self._given, control.runs.get(self._given.run or "")
        if (given.run and own is None) or not control.runs.keys() - {""}:  # A mere replay, or the only run.
            return given, True
        writer = successor(given, control)
        name = writer.run or ""
        if not workers_of(admin, given, name).members:
            live = live_run(admin, given, control)
            if live is not None and live != name:
                return run_settings(given, live, control.runs[live].output if live in control.runs else None), False
        return writer, True

    def _with_model(self, chosen: Settings, control: Control) -> Settings:
        """Another run's workers may use another model store. Its path need not exist on this host."""
        run = control.runs.get(chosen.run or "")
        if chosen.run == self._given.run or run is None or run.model is None:
            return chosen
        with suppress(OSError, SidecartError):
            store = ModelStore(run.model)
            if store.released() and (not chosen.version or store.named(chosen.version)):
                return replace(chosen, model=run.model)
        log.warning("can't read the model store of the new workers, so this gateway keeps its own")
        return chosen

    async def _ask(self, question: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.to_thread(question, self._admin, *arguments)
