"""What lets a log be larger than memory. The files are in TMPDIR, and go when the objects do."""

import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from rocksdict import Options, Rdict

from sidecart.models.shop import Order
from sidecart.streams.engine import codec
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.facts import Event, RepartitionRecord
from sidecart.streams.runtime.table import ShopperTable

RUN_EVENTS = 500_000  # Held in memory at once.
BLOCK_EVENTS = 5000  # In a row group of a file: the least that can be read from it.
EVENTS_BETWEEN_WRITES = 200_000

_decode_record = msgspec.msgpack.Decoder(codec.PackedRepartitionRecord).decode


def _sort_key(event: Event) -> int:
    """By time. At one instant, clicks come before the order that they led to."""
    return 2 * event.fact.ts + isinstance(event.fact, Order)


class Timeline:
    """Takes events in any order, and gives them back in time order. Those with equal times keep their order.

    A long log goes to disk as sorted Parquet files. It is read back one span of time after another, each chosen to
    hold about `RUN_EVENTS`, since polars would load the whole log to sort it at once.
    """

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._files: list[Path] = []
        self._block_starts: list[int] = []  # The first key of every row group: a sample of when the events happen.

    @cached_property
    def _folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="sidecart-", ignore_cleanup_errors=True)

    def add(self, event: Event) -> None:
        self._events.append(event)
        if len(self._events) >= RUN_EVENTS:
            self._spill()

    def __iter__(self) -> Iterator[Event]:
        if not self._files:
            return iter(sorted(self._events, key=_sort_key))
        if self._events:
            self._spill()
        return self._read()

    def _spill(self) -> None:
        import polars as pl  # Slow to import, and a short log never needs it.

        records = (codec.pack_repartitioned(RepartitionRecord(event.user_id, (event.fact,))) for event in self._events)
        columns = {"key": list(map(_sort_key, self._events)), "record": list(map(msgspec.msgpack.encode, records))}
        run = pl.DataFrame(columns).sort("key", maintain_order=True)
        self._files.append(Path(self._folder.name, f"{len(self._files)}.parquet"))
        run.write_parquet(self._files[-1], compression="lz4", row_group_size=BLOCK_EVENTS)
        self._block_starts += run["key"].gather_every(BLOCK_EVENTS).to_list()
        self._events = []

    def _read(self) -> Iterator[Event]:
        import polars as pl

        log = pl.scan_parquet(self._files, glob=False)
        starts = sorted(self._block_starts)[:: RUN_EVENTS // BLOCK_EVENTS]
        for start, end in pairwise([*starts, sys.maxsize]):
            span = log.filter(pl.col("key").is_between(start, end, closed="left")).sort("key", maintain_order=True)
            for packed in span.collect()["record"]:
                record = codec.unpack_repartitioned(_decode_record(packed))
                yield Event(record.user_id, record.facts[0])


class StoredShoppers:
    """Shoppers as a worker keeps them: the recent ones in memory, and the rest in RocksDB."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="sidecart-", ignore_cleanup_errors=True)
        self._table = ShopperTable(Rdict(self._folder.name, Options(raw_mode=True)), inf, {})
        self._events = 0

    def find(self, user_id: str) -> Shopper:
        return self._table.find(user_id)

    def between_events(self) -> None:
        self._events += 1
        if self._events % EVENTS_BETWEEN_WRITES == 0:
            self._table.write(self._table.changes())

    def everyone(self) -> tuple[int, Iterator[Shopper]]:
        """How many shoppers there are, and a copy of each."""
        self._table.write(self._table.changes())
        return self._table.count(), (shopper for _, shopper in self._table.stored())
