"""Keeps a list maker on the model version that the store has released."""

import asyncio
import logging
import time

from sidecart.streams import monitoring
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.errors import SidecartError
from sidecart.streams.settings import Settings
from sidecart.streams.store import tensors
from sidecart.streams.store.loading import Route, route_to_released
from sidecart.streams.store.versions import ModelStore, Version

log = logging.getLogger(__name__)

# A poll is three small reads. A bucket charges for each, so it is polled less often, and least when nothing happens.
LOCAL_POLL_SECONDS, REMOTE_POLL_SECONDS, IDLE_POLL_SECONDS = 0.25, 1.0, 4.0
IDLE_AFTER_SECONDS = 20.0
LISTING_SECONDS = 60.0  # A listing finds what a poll can't, such as an older version's files being replaced.
RETRY_SECONDS = 2.0


class ModelFollower:
    """Loads the released version, or the one that the settings name. `run` then follows the store."""

    def __init__(self, settings: Settings, lists: ListMaker) -> None:
        self._lists, self._store = lists, ModelStore(settings.model)
        self.version: Version | None = None
        self._changed = self._listed = time.monotonic()
        self._complaint = ""
        # Workers wait for this. With a mistyped path, one would take shoppers from the others and replace their lists
        # with empty ones. `train` and the learner both create the store, so starting from nothing is not hindered.
        self.store_found = asyncio.Event()
        self._upgrade(route_to_released(self._store, name=settings.version))
        if self.version or self._store.exists():
            self.store_found.set()
        elif settings.frozen:
            raise SidecartError(self.no_store)
        if self.version is None:
            self._complain(self._no_version if self.store_found.is_set() else self.no_store)

    @property
    def no_store(self) -> str:
        where = self._store.files.location
        return f"there is no model store at {where}: check --model, run `sidecart train`, or start the learner"

    @property
    def _no_version(self) -> str:
        return f"the model store at {self._store.files.location} has no version"

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._interval())
            await self.poll()

    async def poll(self) -> None:
        """Versions are read and verified in a thread, and swapped in between two batches."""
        try:
            route = await asyncio.to_thread(self._next_route)
            found = self.store_found.is_set() or route is not None or await asyncio.to_thread(self._is_empty_store)
        except SidecartError as error:
            self._complain(str(error))
            self._listed = min(self._listed, time.monotonic() + RETRY_SECONDS - LISTING_SECONDS)
            return
        if found:
            self.store_found.set()
        if route:
            self._upgrade(route)
            if self._complaint:
                self._complaint = ""
                log.info("following the model store, now at %s", route.version.name)
        elif self.version:
            self._complain(self._no_version)

    def _is_empty_store(self) -> bool:
        return self._store.exists() and not self._store.files.list(tensors.FOLDER)  # Or a first version is on its way.

    def _interval(self) -> float:
        if self._store.files.is_local:
            return LOCAL_POLL_SECONDS
        return IDLE_POLL_SECONDS if time.monotonic() > self._changed + IDLE_AFTER_SECONDS else REMOTE_POLL_SECONDS

    def _next_route(self) -> Route | None:
        if time.monotonic() >= self._listed + LISTING_SECONDS:
            self._listed = time.monotonic()
            self._store.recheck()
        else:
            self._store.poll()
        route = route_to_released(self._store, self.version)
        self._lists.model.recommender.prepare(route.patches if route else ())
        return route

    def _upgrade(self, route: Route | None) -> None:
        if route is None or route.version == self.version:
            return
        if self.version and route.patches and route.patches[0].whole and not route.patches[0].restates:
            log.info("loading model %s in place of %s", route.version.name, self.version.name)
        self._lists.upgrade(route.version.name, route.patches)
        self.version, self._changed = route.version, time.monotonic()
        monitoring.note_model(route.version.number, route.version.created)

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            self._complaint = complaint
            log.error("%s (model in use: %s)", complaint, self._lists.version)
