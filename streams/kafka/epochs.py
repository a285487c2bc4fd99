"""Kafka's OffsetForLeaderEpoch request (version 3), which aiokafka does not have."""

from collections import defaultdict
from collections.abc import Mapping

from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.errors import LeaderNotAvailableError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Int16, Int32, Int64, Schema, String

AS_CONSUMER = ANY_EPOCH = -1


class _ResponseV3(Response):
    API_KEY, API_VERSION = 23, 3
    _PARTITION = ("error_code", Int16), ("partition", Int32), ("leader_epoch", Int32), ("end_offset", Int64)
    SCHEMA = Schema(
        ("throttle_time_ms", Int32), ("topics", Array(("topic", String("utf-8")), ("partitions", Array(*_PARTITION))))
    )


class _RequestV3(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 3, _ResponseV3
    _PARTITION = ("partition", Int32), ("current_leader_epoch", Int32), ("leader_epoch", Int32)
    SCHEMA = Schema(
        ("replica_id", Int32), ("topics", Array(("topic", String("utf-8")), ("partitions", Array(*_PARTITION))))
    )


class OffsetForLeaderEpochRequest(Request[_RequestV3]):
    API_KEY = 23

    def __init__(self) -> None:
        self.topics: dict[str, list[tuple[int, int, int]]] = defaultdict(list)

    def build(self, request_struct_class: type[_RequestV3]) -> _RequestV3:
        return request_struct_class(AS_CONSUMER, list(self.topics.items()))


async def epoch_ends(client: AIOKafkaClient, epochs: Mapping[TopicPartition, int]) -> dict[TopicPartition, int]:
    """Where each partition's log passes out of the given leader epoch. For the current epoch, that is its end."""
    await client.force_metadata_update()
    requests: dict[int, OffsetForLeaderEpochRequest] = defaultdict(OffsetForLeaderEpochRequest)
    for tp, epoch in epochs.items():
        leader = client.cluster.leader_for_partition(tp)
        if leader is None or leader < 0:
            raise LeaderNotAvailableError(tp)
        requests[leader].topics[tp.topic].append((tp.partition, ANY_EPOCH, epoch))
    ends = {}
    for leader, request in requests.items():
        for topic, partitions in (await client.send(leader, request)).topics:
            for error_code, partition, _, end in partitions:
                if error_code:
                    raise for_code(error_code)(f"{topic}-{partition}")
                if end >= 0:  # Otherwise the leader has no record of that epoch.
                    ends[TopicPartition(topic, partition)] = end
    return ends
