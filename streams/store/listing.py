"""The versions as an operator sees them."""

from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from sidecart.streams.store.loading import route_to_released
from sidecart.streams.store.versions import DamagedVersion, ModelStore


class Entry(Struct):
    version: str
    status: str
    created: str = ""
    origin: str = ""
    kind: str = ""
    bytes: int = 0
    score: float | None = None


def listing(store: ModelStore, last: int) -> list[Entry]:
    """The `last` so many, the kept ones and the one in use. That one is verified, as workers verify it."""
    with suppress(DamagedVersion):
        route_to_released(store)
    marked = store.kept()
    released, sound = store.released(), {version.number for version in store.sound()}
    kept = {version.number for version in map(store.versions.get, sound) if version and version.name in marked}
    numbers = {*sorted({*store.versions, *store.damaged})[-last:], *kept, *([released.number] if released else ())}
    entries = []
    for number in sorted(numbers):
        version = store.versions.get(number)
        if number not in sound or version is None:
            entries.append(
                Entry(f"v{number}", f"damaged: {store.damaged.get(number, 'it rests on a damaged version')}")
            )
            continue
        status = f"held back: {version.provenance.held_back}" if version.provenance.held_back else ""
        if version == released:
            status = "in use, pinned" if store.pinned() else "in use"
        if number in kept:
            status = f"{status}, kept".removeprefix(", ")
        created = datetime.fromtimestamp(version.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        kind, origin = "whole" if version.parent is None else "delta", version.provenance.origin
        entries.append(Entry(version.name, status, created, origin, kind, version.size, version.provenance.score))
    return entries
