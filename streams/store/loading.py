"""Getting from one version to another without ever using a damaged one."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from sidecart.models.patch import Patch
from sidecart.streams.merchandising.rules import Experiment
from sidecart.streams.store.versions import DamagedVersion, ModelStore, Version

log = logging.getLogger(__name__)


class Route(NamedTuple):
    """Verified patches that lead to a version."""

    version: Version
    patches: list[Patch]


def route_to(store: ModelStore, target: Version, start: Version | None = None, learning: bool = False) -> Route:
    chain = store.chain(target, after=start)
    if start and chain and (twin := _restated_by(store, whole := chain[0])):
        with suppress(DamagedVersion):
            to_twin = store.chain(twin, after=start)
            if all(link.parent for link in to_twin):  # Only deltas, so `start` is on the way to it.
                # A shared restatement is taken up all the same, or in time every page would be this process's own.
                shared = [store.read(whole)._replace(restates=True)] if whole.serving.is_shared else []
                return Route(target, [*_read(store, to_twin), *shared, *_read(store, chain[1:])])
    return Route(target, _read(store, chain, learning))


def route_to_released(
    store: ModelStore, start: Version | None = None, name: str | None = None, learning: bool = False
) -> Route | None:
    """To the named version, or else the one that workers should be on. None for a store with no version."""
    if name:
        return route_to(store, store.named(name), start, learning)
    return _first_sound(store, store.released, start, learning)


def route_to_newest(store: ModelStore) -> Route | None:
    """To where the learner carries on, whatever is pinned or held back."""
    return _first_sound(store, lambda: next(store.sound(), None), None, learning=True)


def route_to_baseline(store: ModelStore, start: Version | None) -> Route | None:
    """To the version that the gate compares new ones with."""
    return _first_sound(store, store.baseline, start, learning=False)


def routes_for_arms(url: str, experiment: Experiment | None, held: Collection[str] = ()) -> list[Route]:
    """To the versions that the arms name, other than those `held` already."""
    if not (names := {arm.version for arm in experiment.arms if arm.version} - set(held) if experiment else None):
        return []
    store = ModelStore(url)
    return [route_to(store, store.named(name)) for name in sorted(names)]


def _restated_by(store: ModelStore, version: Version) -> Version | None:
    twin = store.versions.get(version.provenance.same_as or 0)
    return twin if twin and twin.id == version.parent_id else None


def _read(store: ModelStore, chain: list[Version], learning: bool = False) -> list[Patch]:
    return list(store.files.each(lambda version: store.read(version, learning), chain))


def _first_sound(
    store: ModelStore, choose: Callable[[], Version | None], start: Version | None, learning: bool
) -> Route | None:
    tried = set()
    while target := choose():
        try:
            return route_to(store, target, start, learning)
        except DamagedVersion as error:
            if target.number in tried:  # It is pinned, so there is no other choice.
                raise
            tried.add(target.number)
            log.warning("%s; passing over it", error)
    # A torn first manifest is only a crash during the first write. Anything more is a model that has been lost.
    if store.versions and not any(store.sound()):
        raise DamagedVersion("every version in the model store is damaged: restore it or train again")
    return None
