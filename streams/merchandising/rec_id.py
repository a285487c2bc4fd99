"""A list's `rec_id`, such as `5d41402abc4b2a76-1-4~cart-page.spring.live`.

It holds a digest of the list, its number of fillers and of items, its placement, and its experiment and arm. Reports
are made from these, since impressions and clicks carry nothing else of a list: one that was asked for over HTTP is
never stored, and one on a topic is soon compacted away.
"""

import re
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from sidecart.models.shop import Pick, Query

FILLER = "popular"  # The `reason` of an item that is there only because the list had room.

_pack, _item_id, _reason = msgspec.msgpack.Encoder().encode, attrgetter("item_id"), attrgetter("reason")
# Release 0.1.0 wrote a longer digest, and no counts.
_FORM = re.compile(
    r"(?:[0-9a-f]{16}-(\d{1,3})-(\d{1,3})|[0-9a-f]{32})(?:~([\w-]{1,40}))?(?:\.([\w-]+)\.([\w-]+))?", re.ASCII
)


class RecId(NamedTuple):
    """What a `rec_id` says. One that Sidecart did not make says nothing."""

    fillers: int = 0
    items: int | None = None
    placement: str | None = None
    experiment: str | None = None
    arm: str | None = None


def count_fillers(items: Sequence[Pick]) -> int:
    return [*map(_reason, items)].count(FILLER)


def rec_id_suffix(placement: str | None, experiment: str | None, arm: str | None) -> str:
    return (f"~{placement}" if placement else "") + (f".{experiment}.{arm}" if arm else "")


def make_rec_id(user_id: str, trigger: str | None, query: Query, items: Sequence[Pick], suffix: str) -> str:
    digest = xxh3_64_hexdigest(_pack((user_id, trigger, query.visit.now, query.anchors, *map(_item_id, items))))
    return f"{digest}-{count_fillers(items)}-{len(items)}{suffix}"


def parse_rec_id(rec_id: str) -> RecId:
    if not (found := _FORM.fullmatch(rec_id)):
        return RecId()
    fillers, items, placement, experiment, arm = found.groups()
    if items is None:
        return RecId(0, None, placement, experiment, arm)
    return RecId(min(int(fillers), int(items)), int(items), placement, experiment, arm)
