"""The Faust app, with every use of a private name in Faust. It is pinned, and a test fails if one of these names moves.

Faust runs the services, the agent and the RocksDB table. Its consumer, producer and table recovery are where it loses
or repeats data, and where most of its time goes, so they are replaced: see `feed`, `outbox` and `lane`.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import faust
import mode
from faust.app.base import BootStrategy
from faust.types import TP, Message
from rocksdict import Rdict

from sidecart.streams.kafka.topics import TABLE

# Shared out among the lanes. Faust's own default is a cache of 2 GB for each.
WRITE_BUFFER_BYTES, BLOCK_CACHE_BYTES = 64 << 20, 128 << 20


class AgentsOnly(BootStrategy):
    """No web server, which would serve the table to anyone; no consumer, producer or recovery."""

    def server(self) -> Iterable[mode.ServiceT]:
        return self.agents()


class App(faust.App):
    BootStrategy = AgentsOnly
    logger = logging.getLogger("faust.app")


class FaustProgram:
    """A Faust app whose one agent is given each poll batch of records as a single event."""

    def __init__(
        self, name: str, folder: Path, topics: Sequence[str], lanes: int, handle: Callable[[Any], Awaitable[None]]
    ) -> None:
        self.app = App(name, datadir=folder / name, store="rocksdb://", web_enabled=False, topic_allow_declare=False)
        self._topic = self.app.topic(*topics, key_type=bytes, value_type=bytes, value_serializer="raw", acks=False)
        self._channel: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        rocksdb = {"write_buffer_size": WRITE_BUFFER_BYTES // lanes, "block_cache_size": BLOCK_CACHE_BYTES // lanes}
        rocksdb |= {"max_open_files": 256, "bloom_filter_size": 10}
        self._store: Any = self.app.Table(TABLE, key_type=bytes, value_type=bytes, options=rocksdb).data
        self._handled: asyncio.Future[Exception | None] | None = None

        async def read_events(batches: faust.StreamT[Any]) -> None:
            self._channel.set_result(batches.channel)
            async for polled in batches:
                assert self._handled
                try:
                    await handle(polled)
                except Exception as error:  # Faust would restart the agent and skip the poll batch.
                    self._handled.set_result(error)
                else:
                    self._handled.set_result(None)

        self.app.agent(self._topic)(read_events)

    async def start(self) -> None:
        await self.app.start()
        self.app.flow_control.resume()

    async def stop(self) -> None:
        await self.app.agents.stop()

    async def deliver(self, polled: Any) -> None:
        """Return once the agent is done with the poll batch, or raise what it raised."""
        self._handled = asyncio.get_running_loop().create_future()
        tp = TP(self._topic.topics[0], 0)
        message = Message(tp.topic, tp.partition, 0, 0.0, 0, None, None, None, None, tp=tp)
        message.generation_id = self.app.consumer_generation_id
        await (await self._channel).put(self.app.create_event(None, polled, None, message))
        if error := await asyncio.shield(self._handled):
            raise error

    def partition(self, number: int) -> Rdict:
        return self._store._db_for_partition(number)

    def partitions(self, of: int) -> dict[int, Rdict]:
        """Those of so many that are on disk."""
        return {number: self.partition(number) for number in range(of) if self._store.partition_path(number).exists()}
