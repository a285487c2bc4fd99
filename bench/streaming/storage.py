"""The size of a stored model, and what the learner writes to the store. The clock is simulated."""

import shutil
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from bench.streaming.rig import Rig, report
from bench.streaming.world import World
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.runtime import releases as releases_module
from sidecart.streams.runtime.releases import Releases
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore
from tests.support.reference import parsed

RATE, SECONDS = 10, 3600  # An hour, so that it includes writing the model whole.
SETTLED_SECONDS = 3600  # A learner that has just started retrains more often.
CATALOGUE = World(200_000, 0)


def storage(rig: Rig) -> None:
    first = ModelStore(str(rig.model)).versions[1]
    in_memory = first.serving.tensor_bytes + first.learning.tensor_bytes
    report("storage model", stored_mb=first.size / 1e6, in_memory_mb=in_memory / 1e6)
    _steady_trade(rig, shutil.copytree(rig.model, rig.folder / "quiet-shop"))
    _catalogue_twice(rig.folder / "large-catalogue")


def _steady_trade(rig: Rig, model: Path) -> None:
    events = training_events_from(parsed(islice(rig.clicks(), RATE * SECONDS)))[1]
    clock, written = SimpleNamespace(now=0), _written(model)
    next(written)
    with patch.object(releases_module, "time", SimpleNamespace(monotonic=lambda: clock.now)):
        releases, total = Releases(Settings(model=str(model))), 0
        for second in range(SECONDS):
            clock.now = SETTLED_SECONDS + second
            releases.learn(events[RATE * second : RATE * (second + 1)])
            releases.train()
            _publish(releases)
            total += next(written)
    report(f"storage at {RATE} events a second", mb_an_hour=total / 1e6 * 3600 / SECONDS, versions=releases.head.number)


def _catalogue_twice(model: Path) -> None:
    """The second time to a learner that has restarted."""
    written, sizes = _written(model), []
    for _ in range(2):
        releases = Releases(Settings(model=str(model)))
        for product in parsed(CATALOGUE.catalogue()):
            releases.trainer.describe(product)
        _publish(releases)
        sizes.append(next(written))
    report(f"storage of {CATALOGUE.items:,} items", first_mb=sizes[0] / 1e6, sent_again_mb=sizes[1] / 1e6)


def _publish(releases: Releases) -> None:
    if change := releases.prepare():
        releases.publish(change, {}, [])


def _written(model: Path) -> Iterator[int]:
    """Each time, the bytes of the versions that are new since the last time. Later, some will have been pruned."""
    store, size = ModelStore(str(model)), 0
    for number in count(1):
        while not (manifest := model / "versions" / f"{number:06}.json").exists():
            yield size
            size = 0
        store.poll()
        size += manifest.stat().st_size + store.versions[number].size
