"""The list of erasures, which outlives the events that asked for them.

State that is built anew starts from it, so a replay can't bring an erased shopper back.
"""

from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.topics import Layout, Names, partitions_of
from sidecart.streams.runtime.table import Erasures
from sidecart.streams.settings import Settings


async def read_erasures(settings: Settings, layout: Layout) -> Erasures:
    erasures: Erasures = {}
    async for record in scan(settings, partitions_of(layout, [Names.of(settings).erasures])):
        if record.value:
            erasures[record.key] = max(int(record.value), erasures.get(record.key, -1))
    return erasures
