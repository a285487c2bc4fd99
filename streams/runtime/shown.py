"""What recently active shoppers were last shown, so that they get a new list when something on it is forbidden."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import msgspec
from aiokafka import ConsumerRecord
from kafka import KafkaAdminClient

from sidecart.models.shop import Scalar
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.topics import Layout, partitions_of
from sidecart.streams.runtime.shopfront import Revision
from sidecart.streams.settings import Settings

RECENT_SECONDS = 1800
MOST_SHOPPERS = 200_000
RECALLED_RECORDS = 20_000  # Of each output partition, when lanes change hands.
CHECKED_AT_ONCE = 2000  # Lists between two commits, so that a new rule does not hold up the answers to events.

_decode = msgspec.json.Decoder(Recommendation).decode


class ShownList(NamedTuple):
    active: float  # When the shopper last did something.
    anchors: tuple[str, ...]
    items: list[str]


class Shown:
    def __init__(self) -> None:
        self._lists: OrderedDict[str, ShownList] = OrderedDict()  # Longest idle first.
        self._doubtful: dict[str, None] = {}  # Shoppers whose lists are still to be checked, from the last one back.

    def note(self, user_id: str, recommendation: Recommendation | None, active: float | None) -> None:
        """`active` is None for a list that the shopper did nothing to cause."""
        if recommendation is None:
            self._lists.pop(user_id, None)
            return
        items = [pick.item_id for pick in recommendation.items]
        if active is not None:
            self._lists[user_id] = ShownList(active, recommendation.anchors, items)
            self._lists.move_to_end(user_id)
        elif earlier := self._lists.get(user_id):
            self._lists[user_id] = ShownList(earlier.active, recommendation.anchors, items)

    def trim(self) -> None:
        cutoff = time.time() - RECENT_SECONDS
        while self._lists and (len(self._lists) > MOST_SHOPPERS or next(iter(self._lists.values())).active < cutoff):
            self._lists.popitem(last=False)

    def outdated(
        self, revision: Revision, lists: ListMaker, profile_of: Callable[[str], Mapping[str, Scalar]]
    ) -> list[str]:
        """Shoppers whose list holds something that is now forbidden. If there are many, later calls give the rest."""
        if revision.rules:
            self._doubtful = dict.fromkeys(self._lists)
        elif changed := revision.items:
            self._doubtful |= {
                user_id: None
                for user_id, (_, anchors, items) in self._lists.items()
                if not (changed.isdisjoint(items) and changed.isdisjoint(anchors))
            }
        users = [self._doubtful.popitem()[0] for _ in range(min(len(self._doubtful), CHECKED_AT_ONCE))]
        return [
            user_id
            for user_id in users
            if (shown := self._lists.get(user_id))
            and lists.still_allowed(user_id, shown.anchors, shown.items, partial(profile_of, user_id)) != shown.items
        ]

    async def recall(self, settings: Settings, starts: Positions, mine: Callable[[str], bool]) -> None:
        """From the output topic, which is the only place where lists are kept."""
        latest: dict[bytes, ConsumerRecord] = {}
        async with read(settings, starts, starts) as reader:
            async for records in reader.to_end():
                latest |= {record.key: record for record in records if record.key}
        for record in sorted(latest.values(), key=lambda record: record.timestamp):
            if record.value and mine(user_id := record.key.decode(errors="replace")):
                try:
                    self.note(user_id, _decode(record.value), record.timestamp / 1000)
                    self._doubtful[user_id] = None
                except msgspec.DecodeError:
                    continue  # Somebody else's record.


def recent_output(admin: KafkaAdminClient, layout: Layout, topic: str) -> Positions:
    partitions = partitions_of(layout, [topic])
    since = positions.at_time(admin, partitions, round((time.time() - RECENT_SECONDS) * 1000))
    return {tp: max(since[tp], end - RECALLED_RECORDS) for tp, end in positions.ends(admin, partitions).items()}
