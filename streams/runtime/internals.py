"""Every use of a private name in Faust or aiokafka. Both are pinned, and a test fails if one of these names moves.

Faust runs the services, the agent and the RocksDB table. Its consumer, producer and table recovery are where it loses
or repeats data, and where most of its time goes, so they are replaced: see `feed`, `outbox` and `lane`.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import aiokafka.consumer.fetcher
import aiokafka.producer.sender
import faust
import mode
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalOperation
from faust.app.base import BootStrategy
from faust.types import TP, Message
from msgspec import defstruct
from rocksdict import Rdict

from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.topics import TABLE

# After a commit, the broker refuses the next transaction for a millisecond or two. aiokafka would then wait for 20.
aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.001

# The same fields, made in a third of the time.
aiokafka.consumer.fetcher.ConsumerRecord = defstruct("ConsumerRecord", [*ConsumerRecord.__annotations__], gc=False)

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
    """A Faust app whose one agent is given each parcel of records as a single event."""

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

        async def read_events(parcels: faust.StreamT[Any]) -> None:
            self._channel.set_result(parcels.channel)
            async for parcel in parcels:
                assert self._handled
                try:
                    await handle(parcel)
                except Exception as error:  # Faust would restart the agent and skip the parcel.
                    self._handled.set_result(error)
                else:
                    self._handled.set_result(None)

        self.app.agent(self._topic)(read_events)

    async def start(self) -> None:
        await self.app.start()
        self.app.flow_control.resume()

    async def stop(self) -> None:
        await self.app.agents.stop()

    async def deliver(self, parcel: Any) -> None:
        """Return once the agent is done with the parcel, or raise what it raised."""
        self._handled = asyncio.get_running_loop().create_future()
        tp = TP(self._topic.topics[0], 0)
        message = Message(tp.topic, tp.partition, 0, 0.0, 0, None, None, None, None, tp=tp)
        message.generation_id = self.app.consumer_generation_id
        await (await self._channel).put(self.app.create_event(None, parcel, None, message))
        if error := await asyncio.shield(self._handled):
            raise error

    def partition(self, number: int) -> Rdict:
        return self._store._db_for_partition(number)

    def partitions(self, of: int) -> dict[int, Rdict]:
        """Those of so many that are on disk."""
        return {number: self.partition(number) for number in range(of) if self._store.partition_path(number).exists()}


def progress(consumer: AIOKafkaConsumer) -> tuple[Positions, Positions]:
    """All positions at one instant, and the ends as last heard. The public call would wait for any being reset."""
    assignment = consumer._subscription.subscription.assignment
    states = {tp: state for tp in assignment.tps if (state := assignment.state_value(tp)).has_valid_position}
    return {tp: state.position for tp, state in states.items()}, {tp: state.lso or 0 for tp, state in states.items()}


def fetch_only_while(consumer: AIOKafkaConsumer, wanted: asyncio.Event) -> None:
    """aiokafka would fetch again the moment that it has handed records over."""
    fetch = consumer._fetcher._proc_fetch_request

    async def fetch_when_wanted(*arguments: Any) -> bool:
        try:
            await wanted.wait()
        except asyncio.CancelledError:  # It expects these tasks to end quietly.
            return False
        return await fetch(*arguments)

    consumer._fetcher._proc_fetch_request = fetch_when_wanted


def request_rejoin(consumer: AIOKafkaConsumer) -> None:
    """Partitions are shared out by the leader's metadata, which may be minutes old."""
    consumer._client.force_metadata_update()
    consumer._coordinator.request_rejoin()


def raise_group_error(consumer: AIOKafkaConsumer) -> None:
    """A failed join waits for someone to ask about it."""
    consumer._coordinator.check_errors()


async def leave_group(consumer: AIOKafkaConsumer) -> None:
    """A static member would keep its partitions until its session ran out."""
    if consumer._coordinator:
        consumer._coordinator._group_instance_id = None
    await consumer.stop()


def enlist(producer: AIOKafkaProducer, partition: TopicPartition) -> None:
    """Add a partition to the open transaction now, in one request with the others, so that its turn costs none."""
    producer._txn_manager.maybe_add_partition_to_txn(partition)


@contextmanager
def true_cause(producer: AIOKafkaProducer) -> Iterator[None]:
    """Once an error has ended the transaction, aiokafka blames the caller for going on. Raise that error instead."""
    try:
        yield
    except (AssertionError, IllegalOperation):
        ended = producer._txn_manager.wait_for_transaction_end()
        if ended is not None and ended.done():
            ended.result()
        raise


async def drop(producer: AIOKafkaProducer) -> None:
    """Close without sending what is left, which `stop` would wait on for as long as the broker is away."""
    producer._closed = True
    sender = producer._sender.sender_task
    while sender and not sender.done():
        sender.cancel()
        await asyncio.wait([sender], timeout=0.05)
    with suppress(Exception):
        await producer.client.close()
