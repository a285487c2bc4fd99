"""A list as it is published."""

import msgspec
from msgspec import Struct

from sidecart.models.shop import Intent, Pick


class Recommendation(Struct, omit_defaults=True, gc=False):
    """Items for one shopper, best first."""

    user_id: str
    rec_id: str
    trigger: str | None
    ts: int
    model: str
    anchors: tuple[str, ...]
    items: list[Pick]
    experiment: str | None = None
    arm: str | None = None
    placement: str | None = None
    intent: Intent = "complements"


def tombstone_line(user_id: str) -> bytes:
    """A file has no tombstones, so there a withdrawn list is a line that says so."""
    return msgspec.json.encode({"user_id": user_id, "trigger": None, "items": [], "tombstone": True})
