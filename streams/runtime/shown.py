"""What recently active shoppers were last shown, so that they get a new list when an item on it sells out."""

import time
from collections import OrderedDict
from collections.abc import Callable, Set

import msgspec
from aiokafka import ConsumerRecord
from kafka import KafkaAdminClient

from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.topics import Layout, partitions_of
from sidecart.streams.settings import Settings

RECENT_SECONDS = 1800
MOST_SHOPPERS = 200_000
RECALLED_RECORDS = 20_000  # Of each output partition, when lanes change hands.

_decode = msgspec.json.Decoder(Recommendation).decode


class Shown:
    def __init__(self) -> None:
        self._lists: OrderedDict[str, tuple[float, list[str]]] = OrderedDict()  # Longest idle first.

    def note(self, user_id: str, recommendation: Recommendation | None, active: float | None) -> None:
        """`active` is None for a list that the shopper did nothing to cause."""
        if recommendation is None:
            self._lists.pop(user_id, None)
        elif active is None:
            self._lists[user_id] = self._lists[user_id][0], [pick.item_id for pick in recommendation.items]
        else:
            self._lists[user_id] = active, [pick.item_id for pick in recommendation.items]
            self._lists.move_to_end(user_id)

    def trim(self) -> None:
        cutoff = time.time() - RECENT_SECONDS
        while self._lists and (len(self._lists) > MOST_SHOPPERS or next(iter(self._lists.values()))[0] < cutoff):
            self._lists.popitem(last=False)

    def items(self) -> set[str]:
        return {item for _, items in self._lists.values() for item in items}

    def who_saw(self, items: Set[str]) -> list[str]:
        return [user_id for user_id, (_, shown) in self._lists.items() if not items.isdisjoint(shown)]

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
                except msgspec.DecodeError:
                    continue  # Somebody else's record.


def recent_output(admin: KafkaAdminClient, layout: Layout, topic: str) -> Positions:
    partitions = partitions_of(layout, [topic])
    since = positions.at_time(admin, partitions, round((time.time() - RECENT_SECONDS) * 1000))
    return {tp: max(since[tp], end - RECALLED_RECORDS) for tp, end in positions.ends(admin, partitions).items()}
