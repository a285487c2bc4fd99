"""These fail if Faust or aiokafka moves a private name that `runtime.program` or `kafka.internals` leans on."""

import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import ProducerFenced
from hypothesis import given
from hypothesis import strategies as st

from sidecart.streams.kafka.internals import drop, enlist, true_cause
from sidecart.streams.runtime.assignor import share
from sidecart.streams.runtime.loop import run_to_completion
from sidecart.streams.runtime.program import FaustProgram


def test_the_agent_gets_parcels_in_order_passes_on_its_errors_and_has_a_rocksdb_table(tmp_path):
    handled = []

    async def handle(parcel):
        handled.append(1 / parcel)

    async def main():
        program = FaustProgram("test", tmp_path, ["topic"], 4, handle)
        await program.start()
        await program.deliver(1)
        with pytest.raises(ZeroDivisionError):
            await program.deliver(0)
        await program.deliver(2)
        program.partition(3)[b"key"] = b"value"
        assert program.partition(3)[b"key"] == b"value"
        assert list(program.partitions(of=4)) == [3]

    run_to_completion(main())
    assert handled == [1, 0.5]
    assert list(tmp_path.rglob("shoppers-3.db/CURRENT"))


def test_the_clients_private_parts_are_where_they_were():
    async def main():
        producer, consumer = AIOKafkaProducer(transactional_id="unused"), AIOKafkaConsumer()
        producer._txn_manager.set_pid_and_epoch(1, 0)
        await producer.begin_transaction()
        enlist(producer, TopicPartition("topic", 0))
        assert producer._txn_manager.partitions_to_add() == {("topic", 0)}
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


@given(
    st.integers(1, 12), st.dictionaries(st.sampled_from("abcde"), st.sets(st.integers(0, 14)).map(sorted), min_size=1)
)
def test_every_lane_gets_one_owner_evenly_and_stays_there(lanes, held):
    shares = share(lanes, held)
    assert sorted(lane for owned in shares.values() for lane in owned) == list(range(lanes))
    assert max(map(len, shares.values())) - min(map(len, shares.values())) <= 1
    assert share(lanes, shares) == shares
