"""Each version records the quarantines that it was learned under, so `train` can follow them without Kafka."""

import msgspec

from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.store.versions import Version


def quarantines_of(version: Version | None) -> tuple[Quarantine, ...]:
    """Sorted, as the control topic gives them."""
    return tuple(sorted(msgspec.convert(version.provenance.quarantines, list[Quarantine]))) if version else ()
