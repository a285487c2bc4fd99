"""Each shopper's last list in an output, and how two outputs differ."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.reader import scan_topic
from sidecart.streams.settings import Settings


class ListedItem(Struct, gc=False):
    item_id: str


class Listed(Struct):
    """What a shopper sees of a recommendation. The scores and the model's name may differ without their noticing."""

    user_id: str
    items: tuple[ListedItem, ...]
    trigger: str | None = None
    anchors: tuple[str, ...] = ()
    tombstone: bool = False

    @property
    def item_ids(self) -> list[str]:
        return [line.item_id for line in self.items]


class Difference(Struct):
    same: int
    different: list[str]
    only_first: list[str]
    only_second: list[str]
    overlap: float | None  # Of the lists that differ: the mean share of items that they have in common.


_decode = msgspec.json.Decoder(Listed).decode


def last_lists(settings: Settings, source: str) -> dict[str, Listed]:
    """Of a file if there is one by that name, and otherwise of a topic."""
    try:
        if Path(source).is_file() or "/" in source or source.endswith(".jsonl"):
            lists = {listed.user_id: listed for listed in _in_file(Path(source))}
            return {user_id: listed for user_id, listed in lists.items() if not listed.tombstone}
        return asyncio.run(_in_topic(settings, source))
    except msgspec.DecodeError as error:
        raise SidecartError(f"{source} holds something other than recommendations: {error}") from None


def compare(first: dict[str, Listed], second: dict[str, Listed]) -> Difference:
    both = first.keys() & second.keys()
    different = sorted(user_id for user_id in both if first[user_id] != second[user_id])
    pairs = [(set(first[user_id].item_ids), set(second[user_id].item_ids)) for user_id in different]
    overlap = fmean(len(a & b) / max(len(a), len(b)) if a or b else 1 for a, b in pairs) if pairs else None
    only_first, only_second = sorted(first.keys() - both), sorted(second.keys() - both)
    return Difference(len(both) - len(different), different, only_first, only_second, overlap)


def _in_file(path: Path) -> Iterator[Listed]:
    with path.open("rb") as lines:
        yield from (_decode(line) for line in lines if line.strip())


async def _in_topic(settings: Settings, topic: str) -> dict[str, Listed]:
    latest = {record.key: record.value async for record in scan_topic(settings, topic)}
    return {listed.user_id: listed for listed in map(_decode, filter(None, latest.values()))}
