"""Sharing lanes among the members of a group."""

from collections.abc import Iterable, Mapping
from uuid import uuid4

import msgspec
from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata


def share(lanes: int, held: Mapping[str, list[int]]) -> dict[str, list[int]]:
    """Even shares, leaving each lane with the member who holds it where that is possible."""
    members = sorted(held, key=lambda member: (-len(held[member]), member))
    quota = {member: lanes // len(members) + (rank < lanes % len(members)) for rank, member in enumerate(members)}
    free = set(range(lanes))
    shares = {}
    for member in members:
        shares[member] = [lane for lane in held[member] if lane in free][: quota[member]]
        free -= set(shares[member])
    for member in members:
        while len(shares[member]) < quota[member]:
            shares[member].append(free.pop())
    return shares


class LaneAssignor:
    """Partition p of every topic goes with lane p modulo the lane count, so the topics may differ in size."""

    name = "sidecart-lanes"

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.held: list[int] = []

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        # The broker rebalances for a rejoining member only if its metadata has changed.
        return ConsumerProtocolMemberMetadata(0, sorted(topics), msgspec.json.encode((self.held, uuid4())))

    def assign(
        self, cluster: ClusterMetadata, members: Mapping[str, ConsumerProtocolMemberMetadata]
    ) -> dict[str, ConsumerProtocolMemberAssignment]:
        held = {member: msgspec.json.decode(metadata.user_data)[0] for member, metadata in members.items()}
        assignments = {}
        for member, lanes in share(self.lanes, held).items():
            partitions = [
                (topic, [p for p in cluster.partitions_for_topic(topic) or () if p % self.lanes in lanes])
                for topic in members[member].subscription
            ]
            assignments[member] = ConsumerProtocolMemberAssignment(0, partitions, msgspec.json.encode(lanes))
        return assignments

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self.held = msgspec.json.decode(assignment.user_data)
