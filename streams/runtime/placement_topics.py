"""The topics to which a worker publishes the lists of streamed placements."""

import logging
import time

from kafka import KafkaAdminClient

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import topics
from sidecart.streams.kafka.topics import Names
from sidecart.streams.merchandising.policies import Policies
from sidecart.streams.runtime.control import Ask
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

REFRESH_SECONDS = 10.0


class PlacementTopics:
    """Also knows the topics of placements that have been deleted, since an erasure must still reach those."""

    def __init__(self, settings: Settings, ask: Ask) -> None:
        self._settings, self._names, self._ask = settings, Names.of(settings), ask
        self.partitions: dict[str, int] = {}  # Of each topic that exists, by the id of its placement.
        self._wanted: set[str] = set()
        self._due = 0.0

    def event_types(self, policies: Policies) -> dict[str, tuple[str, ...]]:
        """For each placement that has a topic, the events after which it gets a list."""
        on = {placement.id: placement.on for placement in policies.streamed}
        return {name: on.get(name, ()) for name in self.partitions}

    async def refresh(self, policies: Policies, force: bool = False) -> None:
        """Create the topics that new placements need, and now and then notice those that were deleted or have grown."""
        wanted = {placement.id for placement in policies.streamed}
        if force or wanted != self._wanted or ((wanted or self.partitions) and time.monotonic() > self._due):
            self.partitions = await self._ask(self._look, wanted)
            self._wanted, self._due = wanted, time.monotonic() + REFRESH_SECONDS

    def _look(self, admin: KafkaAdminClient, wanted: set[str]) -> dict[str, int]:
        found = topics.placement_topics(admin, self._names.output)
        for name in wanted - found.keys():
            try:
                topics.ensure(admin, self._settings, [topic := self._names.placement(name), self._names.changelog])
                found[name] = topic
            except SidecartError as error:  # A rule must not be able to stop the workers.
                log.error("the placement %s is not being streamed: %s", name, error)
        layout = topics.describe(admin, found.values()) if found else {}
        return {name: layout[topic].partitions for name, topic in found.items() if topic in layout}
