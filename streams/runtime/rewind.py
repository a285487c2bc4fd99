"""Taking the model back to before the events that a quarantine was put on, or lifted from.

What was learned can't be subtracted. So the newest version that had not yet met those events is written again, as the
newest of all. Workers move to it at once, and the learner reads on from its bookmark under the new quarantines.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition
from kafka import KafkaAdminClient

from sidecart.streams.engine.quarantine import Quarantine, holds
from sidecart.streams.events.limits import FUTURE_MS
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.history import event_partitions, events_from
from sidecart.streams.kafka.positions import Bookmark, Positions
from sidecart.streams.kafka.topics import Names
from sidecart.streams.runtime.control import Control
from sidecart.streams.runtime.runs import live_run
from sidecart.streams.runtime.state_copy import StateCopy, scratch_db
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import route_to
from sidecart.streams.store.quarantines import quarantines_of
from sidecart.streams.store.versions import DamagedVersion, ModelStore, Provenance, Superseded, Version

log = logging.getLogger(__name__)


class Rewound(NamedTuple):
    base: Version | None  # None where no version was old enough, so that learning starts anew.
    copy: Version


class FirstMet(NamedTuple):
    """Where a quarantine's events begin."""

    offsets: Positions  # Among the records that Kafka holds.
    dropped: float  # The time, in seconds, of the earliest that it no longer holds.


def learned_until(version: Version | None) -> float:
    """It has learned nothing that happened after this time, in seconds."""
    if version is None:
        return 0
    return version.created if version.provenance.as_of is None else version.provenance.as_of


def bookmark_of(version: Version) -> Bookmark:
    return msgspec.convert(version.provenance.bookmark, Bookmark, str_keys=True)


def rewind(
    admin: KafkaAdminClient, settings: Settings, control: Control, scratch: Path, on_progress: Callable[[], None]
) -> Rewound | None:
    """Make the store's newest version agree with the quarantines in force. None if it does, or if there is none."""
    store = ModelStore(settings.model)
    if _agrees(store, control.quarantines):
        return None
    # Listed before the topics are searched, so that the search covers all that these versions have read.
    versions = list(store.sound(held_back=False))
    layout = topics.describe(admin, Names.of(settings).sources)
    recreated = any(layout[t].id != mark.id for v in versions for t, mark in bookmark_of(v).items() if t in layout)

    @cache
    def first_met(quarantine: Quarantine) -> FirstMet:
        partitions = event_partitions(settings, layout)
        beginnings = positions.beginnings(admin, partitions)
        # An event is refused if it is dated much later than its record, so earlier records need no look.
        starts = positions.at_time(admin, partitions, max(quarantine.since - FUTURE_MS, 0))
        offsets: Positions = {}
        for record, event in events_from(settings, starts, on_progress):
            if quarantine.covers(event.fact, [event.user_id]):
                offsets.setdefault(TopicPartition(record.topic, record.partition), record.offset)
        if not recreated and all(first == 0 or first < starts[tp] for tp, first in beginnings.items()):
            return FirstMet(offsets, inf)
        with scratch_db(scratch) as db:
            copy = StateCopy(settings, db, on_progress)
            copy.fill(admin, live_run(admin, settings, control))
            dropped = ((shopper, fact) for shopper, facts in copy.events_before(starts) for fact in facts)
            times = (fact.ts / 1000 for shopper, fact in dropped if holds([quarantine], shopper, fact))
            return FirstMet(offsets, min(times, default=inf))

    def untouched(version: Version) -> bool:
        read = positions.resume(bookmark_of(version), layout)
        # One from `train` has read no topic. Going back past it would undo the operator's training.
        return not version.provenance.bookmark or all(
            learned_until(version) < met.dropped and all(read.get(tp, 0) <= first for tp, first in met.offsets.items())
            for met in map(first_met, set(quarantines_of(version)) ^ set(control.quarantines))
        )

    for version in filter(untouched, versions):
        with suppress(DamagedVersion):
            return _write_again(store, settings, version, control.quarantines)
    return _write_again(store, settings, None, control.quarantines)


def _agrees(store: ModelStore, quarantines: Sequence[Quarantine]) -> bool:
    newest = next(store.sound(), None)
    return newest is None or quarantines_of(newest) == tuple(quarantines)


def _write_again(
    store: ModelStore, settings: Settings, base: Version | None, quarantines: Sequence[Quarantine]
) -> Rewound | None:
    from sidecart.models.trainer import Trainer  # It brings torch.

    if base:
        trainer = Trainer.restore(route_to(store, base, learning=True).patches)
        store.keep(base)  # Lifting the quarantine comes back here.
    else:
        trainer = Trainer(settings.learning)
    provenance = Provenance(
        "rewind",
        base.provenance.bookmark if base else {},
        trainer.tally(),
        quarantines=msgspec.to_builtins(list(quarantines)),
        as_of=learned_until(base),
    )
    model = trainer.view()
    while True:
        store.relist()
        if _agrees(store, quarantines):  # The command and the learner both try, and one was first.
            return None
        with suppress(Superseded):
            copy = store.write(model, None, provenance)
            log.info("the quarantines have changed: model %s goes back to %s", copy.name, base.name if base else "none")
            return Rewound(base, copy)
