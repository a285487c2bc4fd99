"""The learner's model: training it, judging it, and writing its versions."""

import logging
import time
from collections.abc import Iterator, Sequence
from copy import deepcopy

import msgspec
from msgspec.structs import replace

from sidecart.models.patch import Patch
from sidecart.models.shop import Order, TrainingEvent
from sidecart.models.tables.finite import is_finite
from sidecart.models.trainer import Trainer
from sidecart.streams import monitoring
from sidecart.streams.kafka.positions import Bookmark
from sidecart.streams.runtime.gate import PROBES, Gate, GateProbe, probe
from sidecart.streams.runtime.repair import repaired
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import route_to_newest
from sidecart.streams.store.versions import NOT_FINITE, ModelStore, Provenance, Version
from sidecart.streams.store.writer import VersionWriter

log = logging.getLogger(__name__)

RETRAIN_SHARE, LONGEST_SPELL = 0.2, 0.2  # Of the learner's time, at most; and seconds at a stretch.
RETRAIN_SHARE_WHILE_BEHIND = 0.03  # Fresh counts do more for the lists than a fresh network does.
# A retraining rewrites the whole network however little it has learned, and with fewer new orders than this it has too
# few to test itself on. So it waits for them, up to so many times `retrain_seconds`.
RETRAIN_ORDERS, RETRAIN_PATIENCE = 400, 30


class Releases:
    """Carries on from the newest sound version in the store.

    After `Superseded` or `StoreUnavailable`, throw this object away: the store alone says what has been learned.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, ModelStore(settings.model)
        self._store.create()
        route = route_to_newest(self._store)
        head = route.version if route else None
        self._writer = VersionWriter(self._store, head)
        self.quarantines = head.provenance.quarantines if head else []
        self.trainer = Trainer.restore(route.patches, settings.learning.device) if route else Trainer(settings.learning)
        self._gate = Gate(self._store, head)
        self._scored: set[tuple[str, str]] = set()  # Orders that the gate has met since the last version.
        self._untrained, self._new_orders = False, 0  # Since the last retraining began.
        self._retraining: Iterator[None] | None = None
        self._resting_until = 0.0
        self._started = time.monotonic()
        self._retrain_due = self._retrain_overdue = self._started + settings.retrain_seconds / 4
        self._retrained = False  # Since the last `prepare`.
        if route is None:
            log.warning("the model store at %s is empty: learning from nothing", self._store.files.location)
        elif not all(map(is_finite, route.patches)):
            self._gate.advance(self._repair())

    @property
    def head(self) -> Version | None:
        """The version that the trainer carries on from."""
        return self._writer.head

    @property
    def bookmark(self) -> Bookmark:
        return msgspec.convert(self.head.provenance.bookmark if self.head else {}, Bookmark, str_keys=True)

    @property
    def due(self) -> bool:
        """Whether `prepare` has work to do even though no event has come."""
        return self._retrained or self._writer.needs_whole or self._writer.check_is_due()

    def learn(self, training_events: Sequence[TrainingEvent]) -> None:
        orders = [
            (o.user_id, o.event, o.before) for o in training_events if isinstance(o.event, Order) and o.event.items[1:]
        ]
        self._score([probe(*order) for order in orders[:PROBES]])
        self.trainer.learn(training_events)
        self._untrained |= bool(training_events)
        self._new_orders += len(orders)

    def forget(self, user_id: str) -> None:
        self.trainer.forget(user_id)

    def train(self, behind: bool = False) -> None:
        """Takes the next steps of a retraining, if one is due, for as long as its share of the time allows."""
        now = time.monotonic()
        due = self._retrain_due if self._new_orders >= RETRAIN_ORDERS else self._retrain_overdue
        if self._retraining is None and self._untrained and now >= due:
            self._retraining, self._untrained, self._new_orders = self.trainer.retraining(), False, 0
            self._retrain_due = now + (interval := self._settings.retrain_seconds)
            # Patience grows with the learner's age, so that one that starts from nothing soon has a network.
            self._retrain_overdue = now + min(max(now - self._started, interval), RETRAIN_PATIENCE * interval)
        share = RETRAIN_SHARE_WHILE_BEHIND if behind else RETRAIN_SHARE
        self._resting_until = max(self._resting_until, now - LONGEST_SPELL / RETRAIN_SHARE)
        while self._retraining and self._resting_until < now:
            started, self._retrained = time.monotonic(), True
            if next(self._retraining, True):
                self._retraining = None
            self._resting_until += (time.monotonic() - started) / share

    def prepare(self, last: bool = False) -> Patch | None:
        """Bring the model up to date with what it has been told, and give the change."""
        if self._writer.check_is_due():
            self._writer.check()
        if last and (self._untrained or self._retraining):
            for _ in self._retraining or ():
                pass
            self.trainer.retrain()
            self._retraining, self._untrained = None, False
        self.trainer.refresh()
        self._retrained = False
        patch = self.trainer.patch()
        return self.trainer.snapshot() if self._writer.needs_whole or (patch and self.head is None) else patch

    def publish(self, patch: Patch, bookmark: Bookmark, unseen: Sequence[GateProbe]) -> None:
        """Write the version, held back or not. `unseen` are orders that have arrived since `prepare` gave the patch."""
        self._writer.check()
        if self._writer.needs_whole and not patch.whole:
            patch = self.trainer.snapshot()
        marks = msgspec.to_builtins(bookmark, str_keys=True)
        provenance = Provenance("learner", marks, self.trainer.tally(), quarantines=self.quarantines)
        if not is_finite(patch):
            self._write(patch, replace(self._gate.judge(provenance), held_back=NOT_FINITE))
            patch = self._repair()
        self._gate.advance(deepcopy(patch) if patch.whole else patch)
        self._scored.clear()
        self._score(unseen)
        self._write(patch, self._gate.judge(provenance))
        head = self._writer.compact(self.trainer.view)
        self._gate.note_written(head)
        if released := self._store.baseline() if head.provenance.held_back else head:
            monitoring.note_model(released.number, released.created)

    def _score(self, probes: Sequence[GateProbe]) -> None:
        """An order that is resent, or published after it was trained on, tests nothing."""
        new = []
        for candidate in probes:
            key = candidate.user_id, candidate.order.id
            if key not in self._scored and not self.trainer.has_learned(candidate.user_id, candidate.order):
                self._scored.add(key)
                new.append(candidate)
        self._gate.score(new)

    def _write(self, patch: Patch, provenance: Provenance) -> None:
        version = self._writer.write(patch, provenance)
        monitoring.VERSIONS.labels("held_back" if provenance.held_back else "released").inc()
        if provenance.held_back:
            log.warning("holding back model %s: %s", version.name, provenance.held_back)

    def _repair(self) -> Patch:
        """Gives the repaired model, whole."""
        log.error("some of the model's numbers are not finite; giving them their values from the last good version")
        self.trainer, self._retraining = repaired(self.trainer, self._store), None
        self._writer.needs_whole = True  # A delta would rest on the bad numbers.
        return self.trainer.snapshot()
