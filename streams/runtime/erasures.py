"""The list of erasures, which outlives the events that asked for them.

State that is built anew starts from it, so a replay can't bring an erased shopper back. State that
was not running at the time catches up with it.
"""

from sidecart.streams.engine.intake import Intake
from sidecart.streams.events.facts import EraseFact, Event
from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.topics import Layout, Names, partitions_of
from sidecart.streams.runtime.table import Erasures, ShopperTable
from sidecart.streams.settings import Settings


async def read_erasures(settings: Settings, layout: Layout) -> Erasures:
    erasures: Erasures = {}
    async for record in scan(settings, partitions_of(layout, [Names.of(settings).erasures])):
        if record.value:
            erasures[record.key] = max(int(record.value), erasures.get(record.key, -1))
    return erasures


def catch_up_on_erasures(shoppers: ShopperTable, intake: Intake) -> None:
    for user_id, erased in shoppers.missed_erasures():
        intake.apply(Event(user_id, EraseFact(erased)))
        shoppers.note_erasure()
