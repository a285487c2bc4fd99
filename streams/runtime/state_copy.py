"""A scratch copy of a run's shopper state, which holds events that the source topics have long since dropped.

Whoever builds something from the source topics (a replay, the learner, a rewind) takes the older events from here.
"""

import asyncio
import shutil
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from math import inf
from pathlib import Path

import msgspec
import numpy as np
from kafka import KafkaAdminClient
from rocksdict import Options, Rdict
from xxhash import xxh3_64_intdigest

from sidecart.models.shop import Click, EngagementFact, Order, RefundFact
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.facts import Alias, Fact, MergeFact
from sidecart.streams.kafka import topics
from sidecart.streams.kafka.history import events_from
from sidecart.streams.kafka.positions import Positions, resume
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.topics import Names
from sidecart.streams.runtime import rocks
from sidecart.streams.runtime.lane import CHECKPOINT, unpack_checkpoint
from sidecart.streams.runtime.runs import run_settings
from sidecart.streams.runtime.table import ShopperTable
from sidecart.streams.settings import Settings


@contextmanager
def scratch_db(folder: Path) -> Iterator[Rdict]:
    """It has a fixed place, so that one that a crash left behind, with its shoppers, goes with the next."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with closing(Rdict(str(folder), Options(raw_mode=True))) as db:
            yield db
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class StateCopy:
    """Its methods block, and run an event loop of their own. They call `on_progress` as they go."""

    def __init__(self, settings: Settings, db: Rdict, on_progress: Callable[[], None]) -> None:
        self._settings, self._db, self._on_progress = settings, db, on_progress
        self.shoppers = ShopperTable(db, inf, {})
        self.positions: Positions = {}  # How far the run had read.

    def fill(self, admin: KafkaAdminClient, run: str | None) -> None:
        """From this run's changelog. With None, the copy stays empty."""
        if run is None:
            return
        names = Names.of(run_settings(self._settings, run))
        layout = topics.describe(admin, (*names.sources, names.changelog))

        async def copy() -> None:
            async with read(self._settings, topics.partitions_of(layout, [names.changelog])) as reader:
                async for records in reader.to_end():
                    changes = {record.key: record.value for record in records}
                    if checkpoint := changes.pop(CHECKPOINT, None):
                        self.positions |= resume(unpack_checkpoint(checkpoint).bookmark, layout)
                    rocks.write(self._db, changes)
                    self._on_progress()

        asyncio.run(copy())

    def ids_of(self, shopper: Shopper) -> list[str]:
        """Their own id, and all whose events may have been handed to it."""
        ids, seen = [shopper.user_id], {shopper.user_id}
        for user_id in ids:
            holder = shopper if user_id == shopper.user_id else self.shoppers.peek(user_id)
            ids += (found := {alias.user_id for alias in holder.all_aliases()} - seen)
            seen |= found
        return ids

    def events_before(self, starts: Positions) -> Iterator[tuple[Shopper, list[Fact]]]:
        """Each shopper with their events, archived ones too, except those that reading from `starts` will bring."""
        if next(self.shoppers.stored(), None) is None:
            return
        digests = array("Q")
        for _, event in events_from(self._settings, starts, self._on_progress):
            digests.append(_digest(event.user_id) ^ _digest(_name(event.fact)))
        digests.append(2**64 - 1)  # So that every search ends at an element.
        to_come = np.frombuffer(digests, np.uint64)
        to_come.sort()
        for _, shopper in self.shoppers.stored():
            facts: list[Fact] = [
                fact for fact in (*shopper.archived(), *shopper.facts()) if not isinstance(fact, Alias)
            ]
            facts += filter(None, (shopper.merged, shopper.lent))  # Aliases follow from these.
            # The state does not say under which id an event came, so each is tried: facts by ids.
            of_facts = np.array([_digest(_name(fact)) for fact in facts], np.uint64)
            tried = np.bitwise_xor.outer(of_facts, np.array(list(map(_digest, self.ids_of(shopper))), np.uint64))
            will_come = (to_come[to_come.searchsorted(tried)] == tried).any(axis=1)
            if earlier := [facts[n] for n in np.flatnonzero(~will_come)]:
                yield shopper, earlier
            self._on_progress()


def _digest(value: object) -> int:
    return xxh3_64_intdigest(msgspec.msgpack.encode(value))


def _name(fact: Fact) -> tuple[str, int, str]:
    """Only what tells an event from others, so that one that is now read differently is replaced."""
    name = ""
    if isinstance(fact, Click):
        name = f"{fact.kind} {fact.event_id or fact.item_id}"
    elif isinstance(fact, Order):
        name = fact.id
    elif isinstance(fact, RefundFact):
        name = fact.order_id
    elif isinstance(fact, EngagementFact):
        name = f"{fact.signal} {fact.item_id}"
    elif isinstance(fact, MergeFact):
        name = fact.into
    return type(fact).__name__, fact.ts, name
