"""Past its capacity, the learner learns browsing from a share of the shoppers.

Clicks are many times as frequent as orders, and one more of them teaches little. So where they arrive faster than
`learner_clicks_per_second`, those of some shoppers are passed over as they are fetched, before they cost anything more.
A shopper is chosen by a hash of their id, so the visits that are learned are whole. Every other type of event is kept.

The rate goes by the records' timestamps and not by how far behind the learner is. So after an outage it learns what it
would have learned live, and a backfill of old clicks, which is no sign of traffic, is learned in full.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from aiokafka import TopicPartition
from msgspec import Struct
from xxhash import xxh32_intdigest

from sidecart.models.shop import Click
from sidecart.streams import monitoring
from sidecart.streams.events.facts import ImpressionFact
from sidecart.streams.events.schema import BadEvent, milliseconds
from sidecart.streams.kafka.decoder import FRAMED
from sidecart.streams.kafka.history import usable_events
from sidecart.streams.kafka.internals import RecordFilter
from sidecart.streams.kafka.records import SourceRecord
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.settings import Settings

WINDOW_MS = 2000  # Rates are measured over this time.
LIVE_MS = 3_600_000  # A click that is older than this when it is written to Kafka is part of a backfill.
_BROWSING = frozenset(("view", "cart", "uncart", "impression"))
_HASHES = 1 << 32


class _Heading(Struct, gc=False):
    """As much of an event in Sidecart's own form as it takes to pass over it."""

    type: str
    user_id: str | int
    ts: int | float | str | None = None


_decode_heading = msgspec.json.Decoder(_Heading).decode


@dataclass
class _Rate:
    """Of one partition. Partitions are fetched at different speeds, so each has its own clock."""

    since: int = 0
    records: int = 0
    records_before: float = 0  # In the window before this one.

    def per_second(self, timestamp: int, records: int) -> float:
        """Counts a batch. A rise shows at once, and a fall after one window."""
        if (elapsed := abs(timestamp - self.since)) >= WINDOW_MS:  # A producer's clock may be wrong in either way.
            self.since, self.records, self.records_before = timestamp, 0, self.records * WINDOW_MS / elapsed
        self.records += records
        return max(self.records, self.records_before) * 1000 / WINDOW_MS


def is_chosen(user_id: str | int, share: float) -> bool:
    """Whoever is within a share is within every larger one too."""
    return xxh32_intdigest(str(user_id).encode()) < share * _HASHES


class ClickShare:
    def __init__(self, settings: Settings, layout: Callable[[], Layout]) -> None:
        self._settings, self._layout, self._topics = settings, layout, Names.of(settings).event_topics
        self._rates: dict[TopicPartition, _Rate] = {}
        self._shares: dict[TopicPartition, float] = {}

    def filter_for(self, tp: TopicPartition, timestamp: int, records: int) -> RecordFilter | None:
        """For a batch of so many records, written at this time. None keeps them all."""
        if tp.topic not in self._topics or timestamp <= 0:  # Records with no timestamp have no rate.
            return None
        capacity = self._settings.learner_clicks_per_second / self._layout()[tp.topic].partitions
        rate = (self._rates.get(tp) or self._rates.setdefault(tp, _Rate())).per_second(timestamp, records)
        if (share := min(capacity / rate, 1)) != self._shares.get(tp):
            self._shares[tp] = share
            monitoring.CLICK_SHARE.labels(*tp).set(share)
        return partial(self._kept, tp.topic, share) if share < 1 else None

    def _kept(self, topic: str, share: float, records: Iterable[Any]) -> Iterator[Any]:
        if self._settings.record_decoder.mapper(topic).enabled:
            yield from (record for record in records if self._is_needed(topic, share, record))
            return
        for record in records:
            try:
                heading = _decode_heading(record.value)
                if (
                    heading.type not in _BROWSING
                    or is_chosen(heading.user_id, share)
                    or (heading.ts is not None and record.timestamp - milliseconds(heading.ts) > LIVE_MS)
                ):
                    yield record
            except (BadEvent, TypeError, ValueError, RecursionError, msgspec.DecodeError):
                if self._is_needed(topic, share, record):
                    yield record

    def _is_needed(self, topic: str, share: float, record: Any) -> bool:
        """For a record in any other form, which has to be decoded in full. It is kept or passed over as a whole."""
        registry, value = self._settings.record_decoder.registry, record.value
        if value is None or (registry and value[:1] == FRAMED and not registry.is_ready(value)):
            return True
        whole = SourceRecord(topic, 0, record.offset, record.timestamp, record.key, value)
        return any(
            not isinstance(event.fact, Click | ImpressionFact)
            or is_chosen(event.user_id, share)
            or record.timestamp - event.fact.ts > LIVE_MS
            for event in usable_events(whole, self._settings)
        )
