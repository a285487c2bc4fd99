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
from sidecart.streams.kafka.topics import describe, partitions_of
from sidecart.streams.runtime.live_recommender import Revision
from sidecart.streams.settings import Settings
from sidecart.streams.wall_clock import now_ms

RECENT_SECONDS = 1800
MOST_LISTS = 200_000
RECALLED_RECORDS = 20_000  # Of each output partition, when lanes change hands.
CHECKED_AT_ONCE = 2000  # Lists between two commits, so that a new rule does not hold up the answers to events.

_decode = msgspec.json.Decoder(Recommendation).decode


ListKey = tuple[str, str | None]  # A shopper, and a placement or None for the main list.


class RecentList(NamedTuple):
    active: float  # When the shopper last did something.
    anchors: tuple[str, ...]
    items: list[str]


class RecentLists:
    def __init__(self) -> None:
        self._lists: OrderedDict[ListKey, RecentList] = OrderedDict()  # Longest idle first.
        self._doubtful: dict[ListKey, None] = {}  # The lists that are still to be checked, from the last one back.

    def note(self, key: ListKey, recommendation: Recommendation | None, active: float | None) -> None:
        """`active` is None for a list that the shopper did nothing to cause."""
        if recommendation is None:
            self._lists.pop(key, None)
            return
        items = [pick.item_id for pick in recommendation.items]
        if active is not None:
            self._lists[key] = RecentList(active, recommendation.anchors, items)
            self._lists.move_to_end(key)
        elif earlier := self._lists.get(key):
            self._lists[key] = RecentList(earlier.active, recommendation.anchors, items)

    def trim(self) -> None:
        cutoff = time.time() - RECENT_SECONDS
        while self._lists and (len(self._lists) > MOST_LISTS or next(iter(self._lists.values())).active < cutoff):
            self._lists.popitem(last=False)

    def outdated(
        self, revision: Revision, lists: ListMaker, profile_of: Callable[[str], Mapping[str, Scalar]]
    ) -> list[ListKey]:
        """The lists that hold something that is now forbidden. If there are many, later calls give the rest."""
        if revision.rules:
            self._doubtful = dict.fromkeys(self._lists)
        elif changed := revision.items:
            self._doubtful |= {
                key: None
                for key, (_, anchors, items) in self._lists.items()
                if not (changed.isdisjoint(items) and changed.isdisjoint(anchors))
            }
        keys = [self._doubtful.popitem()[0] for _ in range(min(len(self._doubtful), CHECKED_AT_ONCE))]
        streamed, now = {None, *(placement.id for placement in lists.policies.streamed)}, now_ms()

        def is_outdated(key: ListKey) -> bool:
            user_id, placement = key
            if placement not in streamed or (shown := self._lists.get(key)) is None:
                return False
            policy = lists.policies.policy(placement, user_id, now)
            return lists.still_allowed(policy, shown.anchors, shown.items, partial(profile_of, user_id)) != shown.items

        return list(filter(is_outdated, keys))

    async def recall(self, settings: Settings, starts: Positions, mine: Callable[[str], bool]) -> None:
        """From the output topics, which are the only place where lists are kept."""
        latest: dict[tuple[str, bytes], ConsumerRecord] = {}
        async with read(settings, starts, starts) as reader:
            async for records in reader.to_end():
                latest |= {(record.topic, record.key): record for record in records if record.key}
        for record in sorted(latest.values(), key=lambda record: record.timestamp):
            if record.value and mine(user_id := record.key.decode(errors="replace")):
                try:
                    listed = _decode(record.value)
                    self.note((user_id, listed.placement), listed, record.timestamp / 1000)
                    self._doubtful[user_id, listed.placement] = None
                except msgspec.DecodeError:
                    continue  # Somebody else's record.


def recent_output(admin: KafkaAdminClient, outputs: list[str]) -> Positions:
    partitions = partitions_of(describe(admin, outputs), outputs)
    since = positions.at_time(admin, partitions, round((time.time() - RECENT_SECONDS) * 1000))
    return {tp: max(since[tp], end - RECALLED_RECORDS) for tp, end in positions.ends(admin, partitions).items()}
