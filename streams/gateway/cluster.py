"""The gateway's view of Kafka: the topics' layout, and whether it answers."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from kafka import KafkaAdminClient

from sidecart.streams.kafka import topics
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)
T = TypeVar("T")

PROBE_SECONDS = 1.0
AWAY_SECONDS = 5.0


class Cluster:
    def __init__(self, settings: Settings, admin: KafkaAdminClient) -> None:
        self.names = topics.Names.of(settings)
        self._layout = topics.ensure(admin, settings, self.names.worker_topics)
        self._admin, self._turn = admin, asyncio.Lock()
        self._failing, self._asked = False, 0.0

    def layout(self) -> topics.Layout:
        return self._layout

    @property
    def away(self) -> bool:
        return self._failing or (self._asked > 0 and time.monotonic() - self._asked > AWAY_SECONDS)

    async def ask(self, question: Callable[..., T], *arguments: Any) -> T:
        """The admin client serves one thread at a time, and a thread goes on when its caller is cancelled."""

        async def in_turn() -> T:
            async with self._turn:
                return await asyncio.to_thread(question, self._admin, *arguments)

        return await asyncio.shield(in_turn())

    async def watch(self) -> None:
        """A topic that is missing keeps its last layout, until a worker has made it anew."""
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            self._asked = time.monotonic()
            try:
                self._layout = self._layout | await self.ask(topics.describe, self.names.worker_topics)
            except (*KAFKA_TROUBLE, OSError) as error:
                if not self._failing:
                    log.warning("Kafka does not answer (%r): serving the lists as they stand", error)
                self._failing = True
            else:
                if self._failing:
                    log.info("Kafka answers again")
                self._failing = False
            self._asked = 0.0
