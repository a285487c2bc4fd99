"""Every use of a private name in aiokafka. It is pinned, and a test fails if one of these names moves."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.client import CoordinationType
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.errors import IllegalOperation
from aiokafka.producer.sender import AddPartitionsToTxnHandler
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from sidecart.streams.kafka.positions import Positions

FIRST_BACKOFF_SECONDS = 0.001

RecordFilter = Callable[[Iterable[Any]], Iterator[Any]]  # Of a batch's records, which have no topic or partition yet.
ChooseFilter = Callable[[TopicPartition, int, int], RecordFilter | None]  # Given a batch's timestamp and size.


def progress(consumer: AIOKafkaConsumer) -> tuple[Positions, Positions]:
    """All positions at one instant, and the ends as last heard. The public call would wait for any being reset."""
    assignment = consumer._subscription.subscription.assignment
    states = {tp: state for tp in assignment.tps if (state := assignment.state_value(tp)).has_valid_position}
    return {tp: state.position for tp, state in states.items()}, {tp: state.lso or 0 for tp, state in states.items()}


def pass_emptied_markers(consumer: AIOKafkaConsumer) -> None:
    """Compaction leaves a transaction marker's batch in place without its record, and aiokafka raises at that.

    Such a batch ends no transaction that still has records, so it is read past, as in Java since KAFKA-7467.
    """
    fetcher = consumer._fetcher
    fetch = fetcher._proc_fetch_request

    def aborts(batch: Any) -> bool:
        marker = next(batch, None)
        return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER

    async def fetch_leniently(*arguments: Any) -> bool:
        fetched = await fetch(*arguments)
        for result in fetcher._records.values():
            if isinstance(result, FetchResult) and result.has_more():
                result._partition_records._contains_abort_marker = aborts
        return fetched

    fetcher._proc_fetch_request = fetch_leniently


def filter_records(consumer: AIOKafkaConsumer, choose: ChooseFilter) -> None:
    """Passes over records before aiokafka makes a `ConsumerRecord` of each, which is most of what fetching costs.

    The position moves past them, as it does past records that compaction has removed.
    """
    fetcher = consumer._fetcher
    fetch = fetcher._proc_fetch_request

    async def fetch_filtered(*arguments: Any) -> bool:
        fetched = await fetch(*arguments)
        for tp, result in fetcher._records.items():
            if isinstance(result, FetchResult) and result.has_more():
                unpacker = result._partition_records
                if not isinstance(unpacker._records, _FilteredBatches):
                    unpacker._records = _FilteredBatches(unpacker._records, partial(choose, tp))
        return fetched

    fetcher._proc_fetch_request = fetch_filtered


class _FilteredBatches:
    def __init__(self, batches: Any, choose: Callable[[int, int], RecordFilter | None]) -> None:
        self._batches, self._choose, self.has_next = batches, choose, batches.has_next

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if batch.is_control_batch or batch.producer_id is None:  # The latter is in a format from before Kafka 0.11.
            return batch
        keep = self._choose(batch.max_timestamp, batch.next_offset - batch.base_offset)
        return _FilteredBatch(batch, keep) if keep else batch


class _FilteredBatch:
    def __init__(self, batch: Any, keep: RecordFilter) -> None:
        self._batch, self._keep = batch, keep

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        return self._keep(self._batch)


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


def client_of(consumer: AIOKafkaConsumer) -> AIOKafkaClient:
    return consumer._client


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


def enlist(producer: AIOKafkaProducer, partitions: Iterable[TopicPartition]) -> None:
    """Add partitions to the open transaction now, in one request with the others, so that their turn costs none."""
    for partition in partitions:
        producer._txn_manager.maybe_add_partition_to_txn(partition)


def begin_promptly(producer: AIOKafkaProducer) -> None:
    """After a commit, the broker refuses the next transaction for a millisecond or two. aiokafka would wait for 20.

    This producer waits for one, and twice as long after each further refusal, until that is aiokafka's own wait.
    """
    sender, backoff = producer._sender, FIRST_BACKOFF_SECONDS

    class Handler(AddPartitionsToTxnHandler):
        def handle_response(self, response: Any) -> float | None:
            nonlocal backoff
            if (usual := super().handle_response(response)) is None:
                backoff = FIRST_BACKOFF_SECONDS
                return None
            wait, backoff = min(backoff, usual), min(2 * backoff, usual)
            return wait

    async def add_partitions(partitions: Any) -> bool:
        coordinator = await sender._find_coordinator(CoordinationType.TRANSACTION, sender._txn_manager.transactional_id)
        return await Handler(sender, partitions).do(coordinator)

    sender._do_add_partitions_to_txn = add_partitions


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
