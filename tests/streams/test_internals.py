"""These fail if aiokafka moves a private name that `kafka.internals` leans on."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.client import CoordinationType
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import ConcurrentTransactions, KafkaError, ProducerFenced
from hypothesis import given
from hypothesis import strategies as st

from sidecart.streams.kafka.internals import begin_promptly, drop, enlist, true_cause
from sidecart.streams.runtime.assignor import share
from sidecart.streams.runtime.feed import Feed
from sidecart.streams.settings import Settings


def test_the_clients_private_parts_are_where_they_were():
    async def main():
        producer, consumer = AIOKafkaProducer(transactional_id="unused"), AIOKafkaConsumer()
        producer._txn_manager.set_pid_and_epoch(1, 0)
        await producer.begin_transaction()
        enlist(producer, [("changelog", 0)])
        assert producer._txn_manager.partitions_to_add() == {("changelog", 0)}
        producer._txn_manager.fatal_error(ProducerFenced())
        with pytest.raises(ProducerFenced), true_cause(producer):
            await producer.commit_transaction()
        await drop(producer)
        assert (consumer._coordinator, consumer._subscription.subscription) == (None, None)
        await consumer.stop()

    asyncio.run(main())
    assert {"request_rejoin", "check_errors"} <= set(dir(GroupCoordinator))
    assert "_proc_fetch_request" in Fetcher._fetch_requests_routine.__code__.co_names
    assert "_group_instance_id" in GroupCoordinator._maybe_leave_group.__code__.co_names


def test_a_transaction_that_the_broker_is_not_ready_for_is_tried_again_soon_and_then_less_often(monkeypatch):
    async def main():
        producer, waits = AIOKafkaProducer(transactional_id="unused"), []
        begin_promptly(producer)
        producer._sender._coordinators[CoordinationType.TRANSACTION] = 1
        refusal = SimpleNamespace(errors=[("lists", [(0, ConcurrentTransactions.errno)])])
        monkeypatch.setattr(producer.client, "send", AsyncMock(return_value=refusal))
        producer._txn_manager.set_pid_and_epoch(1, 0)
        await producer.begin_transaction()
        enlist(producer, [TopicPartition("lists", 0)])
        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "sleep", AsyncMock(side_effect=waits.append))
            for _ in range(7):
                await producer._sender._maybe_do_transactional_request()
        await drop(producer)
        return waits

    assert asyncio.run(main()) == [0.001, 0.002, 0.004, 0.008, 0.016, 0.02, 0.02]


def test_joining_a_cluster_that_has_no_broker_yet_fails_in_a_way_that_is_tried_again(monkeypatch):
    monkeypatch.setattr(AIOKafkaClient, "bootstrap", AsyncMock())  # As when the answer names no broker.

    async def main():
        feed = Feed(Settings(), "group", "member", 1, False, AsyncMock())
        for _ in range(2):
            with pytest.raises(KafkaError) as raised:
                await feed.join(["clicks"])
            assert raised.value.retriable
        await feed.leave()

    asyncio.run(main())


@given(
    st.integers(1, 12), st.dictionaries(st.sampled_from("abcde"), st.sets(st.integers(0, 14)).map(sorted), min_size=1)
)
def test_every_lane_gets_one_owner_evenly_and_stays_there(lanes, held):
    shares = share(lanes, held)
    assert sorted(lane for owned in shares.values() for lane in owned) == list(range(lanes))
    assert max(map(len, shares.values())) - min(map(len, shares.values())) <= 1
    assert share(lanes, shares) == shares
