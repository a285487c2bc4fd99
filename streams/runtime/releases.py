"""The learner's model: training it, judging it, and writing its versions."""

import logging
import time
from collections.abc import Iterator, Sequence
from copy import deepcopy

import msgspec

from sidecart.models.patch import Patch
from sidecart.models.shop import Lesson, Order
from sidecart.models.trainer import Trainer
from sidecart.streams import monitoring
from sidecart.streams.kafka.positions import Bookmark
from sidecart.streams.runtime.gate import PROBES, Gate, Probe, probe
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import route_to, route_to_newest
from sidecart.streams.store.pruning import prune
from sidecart.streams.store.versions import NOT_FINITE, ModelStore, Provenance, Version

log = logging.getLogger(__name__)

LONGEST_CHAIN = 300  # Deltas that a starting worker may have to read.
SMALL_MODEL_BYTES = 16 << 20
RETRAIN_SHARE, LONGEST_SPELL = 0.2, 0.2  # Of the learner's time, at most; and seconds at a stretch.


class Releases:
    """Carries on from the newest sound version in the store."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, ModelStore(settings.model)
        route = route_to_newest(self._store)
        self.head = route and route.version
        self.quarantines = self.head.provenance.quarantines if self.head else []
        patches = route.patches if route else []
        self.trainer = Trainer.restore(patches, settings.learning.device) if route else Trainer(settings.learning)
        self._passed = next(self._store.sound(held_back=False), None)
        self._gate = Gate(
            self._patches_to(self.head), lambda: self._patches_to(self._passed), self._passed != self.head
        )
        self._learned: list[Probe] = []
        self._untrained = False
        self._retraining: Iterator[None] | None = None
        self._resting_until = 0.0
        self.retrained = False  # Since the last `prepare`.
        self._retrain_due = time.monotonic() + settings.retrain_seconds / 4

    @property
    def bookmark(self) -> Bookmark:
        return msgspec.convert(self.head.provenance.bookmark if self.head else {}, Bookmark, str_keys=True)

    def learn(self, lessons: Sequence[Lesson]) -> None:
        self.trainer.learn(lessons)
        self._untrained |= bool(lessons)
        orders = [lesson for lesson in lessons if isinstance(lesson.event, Order) and len(lesson.event.items) > 1]
        self._learned += [probe(o.user_id, o.event, o.before) for o in orders[-PROBES:] if isinstance(o.event, Order)]
        del self._learned[:-PROBES]

    def forget(self, user_id: str) -> None:
        self.trainer.forget(user_id)
        self._gate.forget(user_id)
        self._learned = [probe for probe in self._learned if probe.user_id != user_id]

    def train(self) -> None:
        """Takes the next steps of a retraining, if one is due, for as long as its share of the time allows."""
        now = time.monotonic()
        if self._retraining is None and self._untrained and now >= self._retrain_due:
            self._retraining, self._untrained = self.trainer.retraining(), False
            self._retrain_due = now + self._settings.retrain_seconds
        self._resting_until = max(self._resting_until, now - LONGEST_SPELL / RETRAIN_SHARE)
        while self._retraining and self._resting_until < now:
            started, self.retrained = time.monotonic(), True
            if next(self._retraining, True):
                self._retraining = None
            self._resting_until += (time.monotonic() - started) / RETRAIN_SHARE

    def prepare(self, last: bool = False) -> Patch | None:
        """Bring the model up to date with what it has been told, and give the change."""
        if last and (self._untrained or self._retraining):
            for _ in self._retraining or ():
                pass
            self.trainer.retrain()
            self._retraining, self._untrained = None, False
        self.trainer.refresh()
        self.retrained = False
        patch = self.trainer.patch()
        return self.trainer.snapshot() if patch and self.head is None else patch

    def publish(self, patch: Patch, bookmark: Bookmark, unseen: Sequence[Probe]) -> None:
        """Write the version, held back or not. Raises `Superseded` if the store has moved on."""
        if self.head and self.head.provenance.held_back == NOT_FINITE:
            patch = self.trainer.snapshot()  # A delta would rest on the bad numbers.
        score, held_back = self._gate.judge(deepcopy(patch) if patch.whole else patch, unseen, self._learned)
        marks = msgspec.to_builtins(bookmark, str_keys=True)
        provenance = Provenance("learner", marks, self.trainer.tally(), score, held_back, quarantines=self.quarantines)
        head = self.head = self._store.write(patch, self.head, provenance)
        self._learned = []
        monitoring.VERSIONS.labels("held_back" if held_back else "released").inc()
        if held_back:
            log.warning("holding back model %s: %s", head.name, held_back)
        if self._needs_restating(head):
            restated = msgspec.structs.replace(provenance, same_as=head.number)
            self.head = self._store.write(self.trainer.view(), None, restated)
        if not held_back:
            self._passed = self.head
            monitoring.note_model(self.head.number, self.head.created)
        if self.head.parent is None:
            prune(self._store)

    def _needs_restating(self, version: Version) -> bool:
        """Whole versions so cost half of what the deltas between them do."""
        whole, *deltas = self._store.chain(version)
        return len(deltas) >= LONGEST_CHAIN or sum(d.size for d in deltas) > max(2 * whole.size, SMALL_MODEL_BYTES)

    def _patches_to(self, version: Version | None) -> list[Patch]:
        return route_to(self._store, version).patches if version else []
