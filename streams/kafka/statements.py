"""Deciding which of two records about one key is the later, wherever they were read."""

from typing import Generic, TypeVar

from msgspec import Struct

from sidecart.streams.kafka.records import Record

T = TypeVar("T")


class Statement(Struct, Generic[T], frozen=True, array_like=True, gc=False):
    """What a record said, and where it stands in its topic."""

    partition: int
    offset: int
    timestamp: int
    value: T

    @property
    def place(self) -> tuple[int, int, int]:
        return self.partition, self.offset, self.timestamp

    def supersedes(self, earlier_read: "Statement") -> bool:
        """Producers that partition differently put one key in two partitions, and there the timestamps decide.

        In one partition the offsets do, unless they have been used again by a topic that was made anew or truncated.
        """
        if self.partition == earlier_read.partition and self.offset >= earlier_read.offset:
            return True
        return (self.timestamp, self.partition) > (earlier_read.timestamp, earlier_read.partition)


def statement(record: Record, value: T) -> Statement[T]:
    return Statement(record.partition, record.offset, record.timestamp, value)


def latest(first: Statement[T] | None, second: Statement[T] | None) -> Statement[T] | None:
    """Of two statements, in the order in which they were read."""
    return second if second and (first is None or second.supersedes(first)) else first
