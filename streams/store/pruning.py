"""Removing versions that nobody will go back to."""

import time

from sidecart.streams.store.versions import ModelStore, Version

RECENT_CHAINS = 2
HOURS = 24
DAYS = 7
TRAINED = 3
ORPHAN_SECONDS = 3600  # Tensors with no manifest may belong to a write that is under way.


def worth_keeping(store: ModelStore) -> list[Version]:
    """The latest versions, one an hour and then one a day before those, and the last few made by `train`."""
    sound = list(store.sound())
    whole = [version for version in sound if version.parent is None]
    recent_from = whole[:RECENT_CHAINS][-1].number if whole else 0
    keep = [version for version in sound if version.number >= recent_from]
    keep += [version for version in whole if version.provenance.origin == "train"][:TRAINED]
    for seconds, periods in ((3600, HOURS), (86_400, DAYS)):
        first_of_period = {v.created // seconds: v for v in whole if not v.provenance.held_back}
        keep += list(first_of_period.values())[:periods]
    return keep


def prune(store: ModelStore, newest: int | None = None) -> list[Version]:
    """Keep the `newest` so many, or else those `worth_keeping`.

    The released version, the gate's baseline and those marked as kept always stay, and so does all that these rest on.
    """
    store.relist()
    sound = list(store.sound())
    wanted = worth_keeping(store) if newest is None else sound[: max(newest, 1)]
    marked = store.kept()
    wanted += [version for version in sound if version.name in marked]
    wanted += filter(None, (store.released(), store.baseline()))
    kept: set[int] = set()
    for version in sorted(wanted, key=lambda version: -version.number):  # So that each chain is walked once.
        if version.number not in kept:
            kept.update(link.number for link in store.chain(version))
    kept.add(store.last_number)
    removed = [version for version in reversed(store.versions.values()) if version.number not in kept]
    store.remove(removed)
    store.remove_leftovers(time.time() - ORPHAN_SECONDS)
    return removed
