"""What lets a log be larger than memory. The files are in TMPDIR, and go when the objects do."""

import heapq
from collections.abc import Iterator
from math import inf
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import msgspec
from rocksdict import Options, Rdict

from sidecart.models.shop import Order
from sidecart.streams.engine import codec
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.facts import Event, Move
from sidecart.streams.runtime.table import ShopperTable

RUN_EVENTS = 500_000
BLOCK_EVENTS = 1000
EVENTS_BETWEEN_WRITES = 200_000

_decode_block = msgspec.msgpack.Decoder(list[codec.PackedMove]).decode


def _when(event: Event) -> tuple[int, bool]:
    return event.fact.ts, isinstance(event.fact, Order)


class Timeline:
    """Takes events in any order, and gives them once in time order: a stable merge sort."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._runs: list[Iterator[Event]] = []

    def add(self, event: Event) -> None:
        self._events.append(event)
        if len(self._events) >= RUN_EVENTS:
            self._runs.append(_read_run(_write_run(sorted(self._events, key=_when))))
            self._events = []

    def __iter__(self) -> Iterator[Event]:
        self._events.sort(key=_when)
        return heapq.merge(*self._runs, self._events, key=_when)


def _write_run(events: list[Event]) -> IO[bytes]:
    file = TemporaryFile()  # noqa: SIM115 - `_read_run` closes it.
    for start in range(0, len(events), BLOCK_EVENTS):
        moves = (Move(event.user_id, (event.fact,)) for event in events[start : start + BLOCK_EVENTS])
        block = msgspec.msgpack.encode([codec.pack_move(move) for move in moves])
        file.write(len(block).to_bytes(4) + block)
    file.seek(0)
    return file


def _read_run(file: IO[bytes]) -> Iterator[Event]:
    with file:
        while size := int.from_bytes(file.read(4)):
            for move in map(codec.unpack_move, _decode_block(file.read(size))):
                yield Event(move.user_id, move.facts[0])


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
