"""When a model that learns from a file is refreshed. A file has no clock, so this goes by its events."""

from typing import TYPE_CHECKING

from sidecart.models.patch import Patch
from sidecart.models.shop import TrainingEvent

if TYPE_CHECKING:
    from sidecart.models.trainer import Trainer

# After every event at first, then ever more rarely; but a quiet shop's model must not be days old.
# A batch is a sixteenth of the events so far, up to BATCH; and in a long run, a sixty-fourth.
BATCH, BATCH_GROWTH, LATE_GROWTH = 256, 16, 64
QUIET_BATCH, QUIET_MS = 32, 2 * 3_600_000
# Retrainings are at least so many events apart, and in a long run, this share of the events so far.
RETRAIN_TRAINING_EVENTS, RETRAIN_SHARE = 4000, 0.4


class Pace:
    def __init__(self) -> None:
        self._seen = self._waiting = self._untrained = self._since = 0

    def due(self, ts: int | None) -> bool:
        """Counts an event, and says whether a refresh should follow it."""
        self._waiting += 1
        quiet = ts is not None and self._waiting >= QUIET_BATCH and ts - self._since >= QUIET_MS
        due = quiet or self._waiting >= max(min(BATCH, self._seen // BATCH_GROWTH), self._seen // LATE_GROWTH)
        self._seen += 1
        if due:
            self._waiting, self._since = 0, ts or self._since
        return due

    def refresh(self, trainer: "Trainer", training_events: list[TrainingEvent], erased: list[str]) -> Patch | None:
        trainer.learn(training_events)
        for user_id in erased:
            trainer.forget(user_id)
        trainer.refresh()
        self._untrained += len(training_events)
        if self._untrained >= max(RETRAIN_TRAINING_EVENTS, RETRAIN_SHARE * self._seen):
            trainer.retrain()
            self._untrained = 0
        return trainer.patch()
