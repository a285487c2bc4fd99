"""Reading a backlog of clicks and purchases in the order in which they happened.

The state does not need this. But read by the byte, one topic runs far ahead of the other, so that nearly every event
would be late: lists would repeat the latest order's, and the learner would meet purchases before their clicks.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping
from math import inf
from operator import itemgetter

from aiokafka import ConsumerRecord, TopicPartition

Records = list[ConsumerRecord]
_when = itemgetter(0)


class TimeMerge:
    """Merges one lane's partitions. Each keeps its own order, so what has been given out of it is always a prefix."""

    def __init__(self, time_of: Callable[[ConsumerRecord], int]) -> None:
        self._time_of = time_of
        self.held: dict[TopicPartition, list[tuple[int, ConsumerRecord]]] = {}

    def ready(self, fetched: Mapping[TopicPartition, Records], behind: Collection[TopicPartition]) -> Records:
        """Give the records that nothing yet to be fetched can precede. Only partitions `behind` have more to fetch."""
        if not self.held and len({*fetched, *behind}) <= 1:
            return next(iter(fetched.values()), [])
        for tp, records in fetched.items():
            held = self.held.setdefault(tp, [])
            latest = held[-1][0] if held else 0
            held += [(latest := max(latest, self._time_of(record)), record) for record in records]
        horizon = min((self.held[tp][-1][0] if self.held.get(tp) else -inf for tp in behind), default=inf)
        ready = []
        for tp in sorted(self.held):
            held = self.held[tp]
            cut = bisect_right(held, horizon, key=_when)
            ready += held[:cut]
            del held[:cut]
            if not held:
                del self.held[tp]
        ready.sort(key=_when)
        return [record for _, record in ready]
