"""The learner: reads every event, and turns what is new into model versions.

A version holds the positions that went into it, so the store alone decides what has been learned. The shopper state
here only gives events their context. It is saved after the version, and where it is behind, the learner reads
those events again without learning from them. It is built anew from the workers' state where it is lost, where it has
events that the model has not (after `train` or a rewind), and where Kafka has dropped records that it had yet to read.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from aiokafka import ConsumerRecord
from msgspec import Struct

from sidecart.models.patch import Patch
from sidecart.models.shop import Order, TrainingEvent
from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake
from sidecart.streams.engine.items import teach_item
from sidecart.streams.engine.quarantine import Quarantine, holds
from sidecart.streams.events.facts import Event, Fact
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka.history import event_partitions, usable_events
from sidecart.streams.kafka.positions import Bookmark, Positions, bookmark
from sidecart.streams.kafka.truncation import resume_checked
from sidecart.streams.offline.spill import Timeline
from sidecart.streams.runtime import rocks, table
from sidecart.streams.runtime.click_share import ClickShare
from sidecart.streams.runtime.control import ControlFollower
from sidecart.streams.runtime.erasures import catch_up_on_erasures, read_erasures
from sidecart.streams.runtime.feed import PollBatch
from sidecart.streams.runtime.gate import PROBES, GateProbe, probe
from sidecart.streams.runtime.item_feed import ItemChanges, ItemFeed
from sidecart.streams.runtime.releases import Releases
from sidecart.streams.runtime.rewind import learned_until, rewind
from sidecart.streams.runtime.runs import live_run
from sidecart.streams.runtime.session import Session, Span, T
from sidecart.streams.runtime.state_copy import StateCopy, scratch_db
from sidecart.streams.store.files import StoreUnavailable
from sidecart.streams.store.versions import Superseded

if TYPE_CHECKING:
    from sidecart.streams.runtime.apps import LearnerApp

log = logging.getLogger(__name__)

CHECKPOINT = b"checkpoint"
# Under load, refreshes are spaced out to keep to this share of the time, up to so many seconds apart.
REFRESH_SHARE, LONGEST_WAIT = 0.2, 2.5
REBUILD_BATCH = 20_000  # Events.
NICENESS = 5  # Of the thread that learns, so that a worker on the same host goes first. No list waits for the learner.


class Checkpoint(Struct, array_like=True):
    read: Bookmark
    learned: Bookmark  # Of the newest version when this state was saved. What lay between changed no model.
    quarantines: tuple[Quarantine, ...] = ()


class Learner(Session):
    """The group has one lane, so a second learner stands by until the first is gone."""

    patient = True

    def __init__(self, app: "LearnerApp", span: Span | None) -> None:
        super().__init__(app, span)
        self.group, self.subscription = self.names.learner_group, self.names.sources
        self.needed_topics = (*self.names.sources, *self.names.registers)
        self._control = ControlFollower(self.settings, self.ask, lambda: self.layout)
        self._items = ItemFeed(self.settings, lambda: self.layout)
        self._quarantines: tuple[Quarantine, ...] = ()
        self._positions: Positions = {}
        self._committed: Positions = {}
        self._learned_to: Positions | None = None  # Set while the shopper state is catching up with the model.
        self._candidate: Patch | None = None
        self._refreshed = self._refresh_cost = 0.0
        self._thread = ThreadPoolExecutor(1, initializer=os.nice, initargs=(NICENESS,))
        self._shoppers: table.ShopperTable | None = None

    def lane_count(self) -> int:
        return 1

    async def before_joining(self) -> None:
        if self.span is None:  # A replay has no traffic to keep up with.
            self.feed.choose_filter = ClickShare(self.settings, lambda: self.layout).filter_for

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        return [self._control.run(), self._items.run()]

    async def claim(self, beginnings: Positions) -> tuple[Positions, Positions]:
        if not beginnings:
            log.info("standing by for another learner")
            return {}, {}
        control, scratch = await self._control.refresh(), Path(self.settings.state) / "state-copy"
        await self.ask(rewind, self.settings, control, scratch, self.watchdog.beat)
        self._releases = await self._in_thread(Releases, self.settings)
        self._quarantines, self._releases.quarantines = control.quarantines, msgspec.to_builtins([*control.quarantines])
        learned = await resume_checked(self.settings, self._releases.bookmark, self.layout)
        await self._in_thread(self._teach_items, await self._items.changes_since(learned))
        db = self.app.shoppers.data.partition(0)
        read: Positions = {}
        if stored := db.get(CHECKPOINT):
            checkpoint = msgspec.msgpack.decode(codec.body(stored), type=Checkpoint)
            basis = await self._resume(checkpoint.learned)
            # Otherwise the model has gone back, and the state would hide events from it as duplicates.
            model_is_abreast = learned and all(offset <= learned.get(tp, 0) for tp, offset in basis.items())
            if model_is_abreast and checkpoint.quarantines == self._quarantines:
                read = await self._resume(checkpoint.read)
        shoppers = table.ShopperTable(db, self.settings.idle_days, await read_erasures(self.settings, self.layout))
        with_events = event_partitions(self.settings, self.layout)
        overtaken = {tp: read[tp] for tp in with_events if read.get(tp, beginnings[tp]) < beginnings[tp]}
        if read and not overtaken:
            catch_up_on_erasures(shoppers, Intake(shoppers.find))
        else:
            rocks.clear(db)
            with scratch_db(scratch) as copy_db:
                copy = StateCopy(self.settings, copy_db, self.watchdog.beat)
                if not (self.span and self.span.starts):  # A replay of a range learns from that range alone.
                    await self.ask(copy.fill, await self.ask(live_run, self.settings, control))
                try:
                    read = await self._in_thread(self._rebuild, shoppers, copy, learned, beginnings)
                except Superseded:
                    return await self.claim(beginnings)
            read |= overtaken  # So that what retention took is reported.
            learned = await self._resume(self._releases.bookmark)
        self._shoppers = shoppers
        self._positions = {tp: read.get(tp, first) for tp, first in beginnings.items()}
        self._committed = dict(self._positions)
        caught_up = {tp: max(offset, learned.get(tp, 0)) for tp, offset in self._positions.items()}
        self._learned_to = None if caught_up == self._positions else caught_up
        log.info("learning from model %s", self._releases.head.name if self._releases.head else "none")
        return dict(self._positions), self._learned_to or self.span_ends(beginnings)

    async def process(self, polled: PollBatch) -> None:
        if self._shoppers is None:
            return
        if self._control.latest.quarantines != self._quarantines:
            await self.unclaim()
            return
        await self.confirm(self._positions | polled.positions)
        try:
            if records := polled.records.get(0):
                await self.app.topics.deliver_batches(0, records, len(records))
            else:
                await self.learn([])  # A candidate does not wait for events that may never come.
            await self._in_thread(self._advance, self._shoppers, polled.positions, polled.behind)
        except Superseded:
            log.warning("the model store has another newest version; carrying on from that one")
            await self.unclaim()
            return
        if self._learned_to == self._committed and polled.epoch == self.feed.epoch:
            self._learned_to = None
            self.feed.seek(self._positions, self.span_ends(self._positions))

    async def learn(self, records: list[ConsumerRecord]) -> None:
        await self._in_thread(self._learn, self._shoppers, await self._items.changes_before(records), records)

    async def commit(self) -> None:
        if self._shoppers:
            with suppress(Superseded, StoreUnavailable):  # The next learner reads these events again.
                await self._in_thread(self._flush, self._shoppers)

    async def release(self) -> None:
        await self._in_thread(self._drop)

    def committed(self) -> Positions:
        return self._committed

    async def drained(self) -> bool:
        return self._shoppers is not None and self._learned_to is None

    async def _resume(self, marks: Bookmark) -> Positions:
        """What Kafka has lost is reported once, from the model's own bookmark."""
        return await resume_checked(self.settings, marks, self.layout, report=False)

    async def _in_thread(self, step: Callable[..., T], *arguments: Any) -> T:
        """Training must not hold up heartbeats. One thread, so a step that is no longer awaited still ends first."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)

    def _drop(self) -> None:
        self._shoppers = None
        self._positions, self._committed, self._candidate, self._learned_to = {}, {}, None, None

    def _rebuild(
        self, shoppers: table.ShopperTable, copy: StateCopy, learned: Positions, beginnings: Positions
    ) -> Positions:
        """Fill the empty state with the events that come before the model's bookmark, and say where to read on.

        If Kafka has dropped records that the model has not read, the workers' state is all that is left of them, and
        it is learned from. The model's ledgers refuse what it knows already.
        """
        with_events = event_partitions(self.settings, self.layout)
        starts = {tp: max(learned.get(tp, 0), beginnings[tp]) for tp in with_events}
        has_gap = any(learned.get(tp, -1) < beginnings[tp] for tp in with_events)
        known_until, unlearned = 1000 * learned_until(self._releases.head), Timeline()

        def is_learned(fact: Fact, user_ids: list[str]) -> bool:
            """A ledger has an event under the id that it came with, and the state does not record which that was."""
            if isinstance(fact, Order):
                return any(self._releases.trainer.has_learned(user_id, fact) for user_id in user_ids)
            return len(user_ids) > 1 and fact.ts <= known_until

        def context() -> Iterator[Event]:
            for shopper, facts in copy.events_before(starts):
                user_ids = copy.ids_of(shopper)
                for fact in facts:
                    if has_gap and not is_learned(fact, user_ids):
                        unlearned.add(Event(shopper.user_id, fact))
                    else:
                        yield Event(shopper.user_id, fact)

        self._take_in_all(shoppers, context(), learning=False)
        if count := self._take_in_all(shoppers, unlearned, learning=True):
            log.info("learned from %d events that the workers' state holds and Kafka no longer does", count)
            if patch := self._releases.prepare():
                self._releases.publish(patch, bookmark(learned | starts, self.layout), [])
        # Where the workers are behind the model, the rest of the context has to come from the topics.
        return {tp: max(min(copy.positions.get(tp, 0), start), beginnings[tp]) for tp, start in starts.items()}

    def _take_in_all(self, shoppers: table.ShopperTable, events: Iterable[Event], learning: bool) -> int:
        count, remaining = 0, iter(events)
        while batch := list(islice(remaining, REBUILD_BATCH)):
            self._take_in(shoppers, batch, learning)
            shoppers.write(shoppers.changes())
            self.watchdog.beat()
            count += len(batch)
        return count

    def _learn(self, shoppers: table.ShopperTable, items: ItemChanges, records: list[ConsumerRecord]) -> None:
        """A candidate waits for the next poll batch, whose orders it is judged on before they are learned."""
        entries = list(self._read(records))
        if self._candidate:
            with self._refreshing():
                self._settle(shoppers, self._probes(shoppers, entries))
        self._teach_items(items)
        self._take_in(shoppers, entries, learning=self._learned_to is None)

    def _advance(self, shoppers: table.ShopperTable, reached: Positions, behind: bool) -> None:
        """Go past what has been learned, train for a moment, and prepare a candidate if one is due."""
        self._positions = self._positions | reached
        if self._learned_to is not None:
            self._settle(shoppers, [])
            return
        self._releases.train(behind)
        if time.monotonic() >= self._refreshed + max(self.settings.refresh_seconds, self._refresh_cost / REFRESH_SHARE):
            self._refreshed, self._refresh_cost = time.monotonic(), 0.0
            with self._refreshing():
                if self._positions != self._committed or self._releases.due:
                    self._candidate = self._releases.prepare()
                if self._candidate is None:
                    self._settle(shoppers, [])

    @contextmanager
    def _refreshing(self) -> Iterator[None]:
        started = time.thread_time()
        yield
        self._refresh_cost = min(self._refresh_cost + time.thread_time() - started, LONGEST_WAIT * REFRESH_SHARE)

    def _flush(self, shoppers: table.ShopperTable) -> None:
        if self._candidate:
            self._settle(shoppers, [])
        if self._learned_to is None:
            self._candidate = self._releases.prepare(last=self.finished.is_set())
            self._settle(shoppers, [])

    def _read(self, records: list[ConsumerRecord]) -> Iterator[Event]:
        for record in records:
            if record.topic != self.names.items:
                yield from usable_events(record, self.settings)

    def _teach_items(self, items: ItemChanges) -> None:
        for item_id, known in items:
            teach_item(self._releases.trainer, item_id, known)

    def _probes(self, shoppers: table.ShopperTable, entries: list[Event]) -> list[GateProbe]:
        probes = []
        for entry in reversed(entries):
            if isinstance(order := entry.fact, Order) and len(order.items) > 1:
                if not holds(self._quarantines, shopper := shoppers.find(entry.user_id), order):
                    probes.append(probe(entry.user_id, order, shopper.visit(order.ts, self.settings.cart_days)))
                if len(probes) == PROBES:
                    break
        return probes

    def _take_in(self, shoppers: table.ShopperTable, entries: Iterable[Event], learning: bool) -> None:
        training_events: list[TrainingEvent] = []
        intake = Intake(
            shoppers.find,
            training_events=training_events if learning else None,
            cart_days=self.settings.cart_days,
            quarantines=self._quarantines,
        )
        for entry in entries:
            with suppress(BadEvent):
                intake.apply(entry)
        self._releases.learn(training_events)
        for shopper in intake.erased:
            self._releases.forget(shopper.user_id)
            shoppers.note_erasure()

    def _settle(self, shoppers: table.ShopperTable, unseen: list[GateProbe]) -> None:
        """Publish the candidate, if there is one, and then save the state that goes with it."""
        marks = bookmark(self._positions, self.layout)
        if self._candidate:
            self._releases.publish(self._candidate, marks, unseen)
            self._candidate = None
        shoppers.expire()
        if shoppers.changed or self._positions != self._committed:
            checkpoint = Checkpoint(marks, self._releases.bookmark, self._quarantines)
            shoppers.write(shoppers.changes() | {CHECKPOINT: codec.pack(checkpoint)})
            self._committed = self._positions
