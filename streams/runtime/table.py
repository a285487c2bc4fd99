"""One partition of the shopper table, in RocksDB, with its recently active shoppers kept decoded."""

import os
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import Any

from rocksdict import Rdict

from sidecart.streams.engine import codec
from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.facts import Alias, Fact
from sidecart.streams.runtime.rocks import Changes, write

CACHE_BYTES = 768 << 20  # For a whole process.
# The memory that a shopper takes, with what the models derive from them: a fixed part, and a multiple of their records.
DECODED_BYTES, PACKED_BYTES = (3200, 16), (9000, 6)
SMALL_BYTES = 1000  # A history is not worth a record of its own for less.
SWEEP_KEYS_PER_SECOND = 400
FEWEST_SWEPT = 50  # Keys at a time. Lists wait while they are read, so the steps are short.

Erasures = dict[bytes, int]  # The time of each erased shopper's latest erasure, by key.


class Cached:
    __slots__ = ("head_bytes", "history_bytes", "key", "shopper", "spent")

    def __init__(self, user_id: str, key: bytes, head_value: bytes | None, history: bytes | None) -> None:
        head = codec.unpack_head(head_value)
        self.shopper, self.key = codec.unpack_shopper(user_id, head, history), key
        self.head_bytes, self.history_bytes = len(head_value or b""), len(history or b"")
        self.spent = head.spent + self.head_bytes if head else 0

    @property
    def weight(self) -> int:
        fixed, multiple = PACKED_BYTES if self.shopper.packs_orders else DECODED_BYTES
        return fixed + multiple * (self.head_bytes + self.history_bytes)

    def save(self, changes: Changes, now: int, archive: Callable[["Cached", Changes, int], None]) -> None:
        """The history is rewritten once the heads have cost as much, which is within twice the least possible.

        Until then the stored history still has the events that the journal's have displaced.
        """
        head = codec.pack_head(self.shopper, now, self.spent)
        if self.shopper.journal is None or self.spent + len(head) > self.history_bytes + SMALL_BYTES:
            head, history = codec.restate(self.shopper, now)
            # In this order, whoever reads part of the way meets events twice, which does no harm, and misses none.
            archive(self, changes, now)
            changes[self.key + codec.PAST] = history
            self.history_bytes, self.spent = len(history), 0
        changes[self.key + codec.HEAD] = head
        self.head_bytes = len(head)
        self.spent += len(head)


class ShopperTable:
    """Changes stay in memory until `changes` has been committed elsewhere and given to `write`.

    If that fails, throw this object away: RocksDB still holds the last committed state. Between the two calls,
    shoppers can be found and changed as usual, but nothing may be expired.
    """

    def __init__(
        self,
        db: Rdict,
        idle_days: float,
        erasures: Erasures,
        tables: int = 1,
        archive_days: float = 0,
        packs_orders: bool = False,
    ) -> None:
        """`tables` is how many of these the process has. With no `archive_days`, only aliases are archived.

        `packs_orders` keeps more shoppers in memory, and suits a process that seldom reads their orders.
        """
        self._packs_orders = packs_orders
        self._archive_seconds = archive_days * 86_400
        self._budget = CACHE_BYTES // tables
        self._db, self._idle_seconds, self._erasures = db, idle_days * 86_400, erasures
        self._cache: OrderedDict[str, Cached] = OrderedDict()
        self._weight = 0
        self._touched: dict[str, Cached] = {}
        self._found: list[Shopper] = []  # Since `pack_orders` was last called.
        self._expired: Changes = {}
        self._unwritten: Changes = {}  # What `changes` gave, until `write`.
        self._sweep_from = b""
        self._swept = time.monotonic()
        self._erased = self._erased_unwritten = False

    @property
    def changed(self) -> bool:
        return bool(self._touched or self._expired)

    def find(self, user_id: str) -> Shopper:
        if (cached := self._touched.get(user_id)) is None:
            if cached := self._cache.get(user_id):
                self._cache.move_to_end(user_id)
            else:
                cached = self._load(user_id)
            self._touched[user_id] = cached
        if self._packs_orders:
            self._found.append(cached.shopper)
        return cached.shopper

    def pack_orders(self) -> None:
        """Call this soon after the lists are made. Orders are packed fastest while they are in the CPU's cache."""
        found, self._found = self._found, []
        for shopper in found:
            shopper.pack_orders()

    def get(self, user_id: str) -> Shopper | None:
        """The shopper as they are now, for reading only. Unlike `find`, it neither creates nor saves them."""
        if cached := self._cache.get(user_id):
            return cached.shopper
        key = codec.shopper_key(user_id)
        head = codec.unpack_head(self._stored_head(key))
        return self._read(user_id, key, head) if head else None

    def changes(self) -> Changes:
        now = int(time.time())
        changes, self._expired = self._expired, {}
        for cached in self._touched.values():
            self._weight -= cached.weight
            cached.save(changes, now, self._save_archive)
            self._weight += cached.weight
        self.pack_orders()
        self._touched, self._unwritten = {}, changes
        self._erased, self._erased_unwritten = False, self._erased
        return changes

    def write(self, changes: Changes) -> None:
        write(self._db, changes, erasing=self._erased_unwritten)
        self._unwritten, self._erased_unwritten = {}, False
        while self._weight > self._budget and next(iter(self._cache)) not in self._touched:
            self._weight -= self._cache.popitem(last=False)[1].weight

    def stored(self, start: bytes = b"") -> Iterator[tuple[bytes, Shopper]]:
        """The shoppers as last written, each with their key, from one on. Changing these copies has no effect."""
        for key, head in _heads(self._db.items(from_key=start)):
            if head.user_id is not None:
                yield key, self._read(head.user_id, key, head)

    def count(self) -> int:
        """How many shoppers `stored` gives."""
        return sum(head.user_id is not None for _, head in _heads(self._db.items()))

    def peek(self, user_id: str) -> Shopper:
        """One shopper as last written. Changing this copy has no effect."""
        key = codec.shopper_key(user_id)
        return self._read(user_id, key, codec.unpack_head(self._db.get(key + codec.HEAD)))

    def missed_erasures(self) -> Iterator[tuple[str, int]]:
        """The shoppers whom another run has erased and this state still holds, each with the erasure's time."""
        for key, erased in self._erasures.items():
            head = codec.unpack_head(self._db.get(key + codec.HEAD))
            if head and head.user_id is not None and head.erased < erased:
                yield head.user_id, erased

    def expire(self, quarantines: Sequence[Quarantine] = ()) -> list[str]:
        """Look at the next few keys, and drop old archive records and the shoppers who have been idle too long."""
        now = time.monotonic()
        budget = int(min(now - self._swept, 5) * SWEEP_KEYS_PER_SECOND)
        if budget < FEWEST_SWEPT:
            return []
        self._swept, cutoff = now, time.time() - self._idle_seconds
        entries: list[Any] = list(islice(self._db.items(from_key=self._sweep_from), budget))
        self._sweep_from = entries[-1][0] if len(entries) == budget else b""
        for key, value in entries:
            if codec.kind_of(key) == codec.ARCHIVE and self._has_expired(value, quarantines):
                self._expired[key] = None
        expired = []
        for key, head in _heads(entries):
            if head.saved < cutoff and head.user_id and head.user_id not in self._touched:
                self._expired |= {key + codec.HEAD: None, key + codec.PAST: None} | dict.fromkeys(self._archive(key))
                if head.erased >= 0:
                    self._erasures[key] = head.erased
                if cached := self._cache.pop(head.user_id, None):
                    self._weight -= cached.weight
                expired.append(head.user_id)
        return expired

    def note_erasure(self) -> None:
        self._erased = True

    def _load(self, user_id: str) -> Cached:
        key = codec.shopper_key(user_id)
        head = self._stored_head(key)
        history = self._db.get(key + codec.PAST) if head else None
        cached = self._cache[user_id] = Cached(user_id, key, head, history)
        cached.shopper.read_archive = partial(self._read_archive, key)
        cached.shopper.packs_orders = self._packs_orders
        if head is None:
            cached.shopper.erased = self._erasures.get(key, -1)
        self._weight += cached.weight
        return cached

    def _stored_head(self, key: bytes) -> bytes | None:
        """Of a shopper who is not in the cache. Such a one's only change that is not yet written is their expiry."""
        name = key + codec.HEAD
        return None if name in self._expired or name in self._unwritten else self._db.get(name)

    def _read(self, user_id: str, key: bytes, head: codec.Head | None) -> Shopper:
        shopper = codec.unpack_shopper(user_id, head, self._db.get(key + codec.PAST))
        shopper.read_archive = partial(self._read_archive, key)
        return shopper

    def _archive(self, key: bytes) -> dict[bytes, bytes]:
        prefix = key + codec.ARCHIVE
        entries: Iterator[Any] = self._db.items(from_key=prefix)
        records = dict(takewhile(lambda record: record[0].startswith(prefix), entries))
        records |= {name: value for name, value in self._unwritten.items() if name.startswith(prefix)}
        return {name: value for name, value in records.items() if value is not None and name not in self._expired}

    def _read_archive(self, key: bytes) -> list[Fact]:
        return [fact for value in self._archive(key).values() for fact in codec.unpack_archive(value)[1]]

    def _save_archive(self, cached: Cached, changes: Changes, now: int) -> None:
        shopper, key = cached.shopper, cached.key
        if shopper.read_archive is None:
            # Overwritten and left to expire, since a copy of this table that is away may never see a tombstone.
            changes |= dict.fromkeys(self._archive(key), codec.pack(codec.Archive(now, [])))
            shopper.read_archive = partial(self._read_archive, key)
        facts, shopper.displaced = shopper.displaced, []
        aliases = [fact for fact in facts if isinstance(fact, Alias)]
        events = [fact for fact in facts if not isinstance(fact, Alias)] if self._archive_seconds else []
        for value in (*codec.pack_archive(aliases, now), *codec.pack_archive(events, now)):
            changes[key + codec.ARCHIVE + os.urandom(8)] = value

    def _has_expired(self, archive_record: bytes, quarantines: Sequence[Quarantine]) -> bool:
        """Aliases stay for as long as the shopper does, and quarantined events until they have been put back."""
        saved, facts = codec.unpack_archive(archive_record)
        return saved < time.time() - self._archive_seconds and not any(
            isinstance(fact, Alias) or any(quarantine.covers(fact) for quarantine in quarantines) for fact in facts
        )


def _heads(entries: Iterable[Any]) -> Iterator[tuple[bytes, codec.Head]]:
    for key, value in entries:
        if codec.kind_of(key) == codec.HEAD and (head := codec.unpack_head(value)):
            yield key[: codec.KEY_BYTES], head
