"""The dead letters, as the console shows them: how many there are, and the latest few."""

from collections import deque

from aiokafka import ConsumerRecord
from msgspec import Struct

from sidecart.streams.gateway.cluster import Cluster
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.topics import partitions_of
from sidecart.streams.operate.letters import letter_of
from sidecart.streams.settings import Settings

SHOWN = 10
VALUE_CHARACTERS = 300
COUNTED_OFFSETS = 100_000  # A flood of letters is counted only this far back, since the gateway has lists to serve.


class LetterExcerpt(Struct):
    rejected: int  # When, in epoch milliseconds.
    reason: str
    topic: str
    partition: int
    offset: int
    value: str


class LetterSummary(Struct):
    total: int
    is_partial: bool  # There may be older letters, which `total` leaves out.
    latest: list[LetterExcerpt]  # Newest first.


class LetterCounter:
    """Commit markers and aborted records take up offsets too, so letters have to be read to be counted.

    Each is read once. The topic has one partition.
    """

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings, self._cluster = settings, cluster
        self._topic_id: str | None = None
        self._position = 0
        self._offsets: deque[int] = deque()
        self._latest: deque[LetterExcerpt] = deque(maxlen=SHOWN)

    async def summary(self) -> LetterSummary:
        layout, topic = self._cluster.layout(), self._cluster.names.dead_letters
        partition = partitions_of(layout, [topic])[0]
        beginning = (await self._cluster.ask(positions.beginnings, [partition]))[partition]
        end = (await self._cluster.ask(positions.ends, [partition]))[partition]
        if layout[topic].id != self._topic_id:  # The topic was made anew, and its offsets start again.
            self._topic_id, self._position = layout[topic].id, 0
            self._offsets.clear()
            self._latest.clear()
        first = max(beginning, end - COUNTED_OFFSETS)
        if (start := max(first, self._position)) < end:
            async with read(self._settings, [partition], {partition: start}) as reader:
                async for records in reader.to_end():
                    self._offsets.extend(record.offset for record in records)
                    self._latest.extendleft(map(_excerpt, records[-SHOWN:]))
                    self._position = records[-1].offset + 1
            self._position = max(self._position, end)
        while self._offsets and self._offsets[0] < first:
            self._offsets.popleft()
        total = len(self._offsets)
        return LetterSummary(total, first > beginning, list(self._latest)[:total])


def _excerpt(record: ConsumerRecord) -> LetterExcerpt:
    letter = letter_of(record)
    value = letter.value[:VALUE_CHARACTERS] + ("…" if len(letter.value) > VALUE_CHARACTERS else "")
    return LetterExcerpt(record.timestamp, letter.reason, letter.topic, letter.partition, letter.offset, value)
