"""Keeps a list maker on the model version that the store has released."""

import asyncio
import logging
from itertools import count

from sidecart.streams import monitoring
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.errors import SidecartError
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import Route, route_to_released
from sidecart.streams.store.versions import ModelStore, Version

log = logging.getLogger(__name__)

MODEL_POLL_SECONDS = 0.25
MODEL_POLLS_PER_LISTING = 120


class ModelFollower:
    """Loads the released version, or the one that the settings name. `run` then follows the store."""

    def __init__(self, settings: Settings, lists: ListMaker) -> None:
        self._lists, self._store = lists, ModelStore(settings.model)
        self.version: Version | None = None
        self._upgrade(route_to_released(self._store, name=settings.version))

    async def run(self) -> None:
        """Versions are read and verified in a thread, and swapped in between two batches."""
        complaint = ""
        for polls in count(1):
            await asyncio.sleep(MODEL_POLL_SECONDS)
            try:
                self._upgrade(await asyncio.to_thread(self._next_route, polls % MODEL_POLLS_PER_LISTING == 0))
            except (OSError, SidecartError) as error:
                if complaint != (complaint := str(error)):
                    log.error("staying on model %s: %s", self._lists.version, error)

    def _next_route(self, relist: bool) -> Route | None:
        (self._store.relist if relist else self._store.poll)()
        route = route_to_released(self._store, self.version)
        self._lists.shelf.recommender.prepare(route.patches if route else ())
        return route

    def _upgrade(self, route: Route | None) -> None:
        if route and route.version != self.version:
            self._lists.upgrade(route.version.name, route.patches)
            self.version = route.version
            monitoring.note_model(route.version.number, route.version.created)
