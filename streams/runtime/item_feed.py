"""The catalogue's changes, for the learner."""

from collections.abc import Callable, Iterable

from aiokafka import ConsumerRecord

from sidecart.models.shop import Product
from sidecart.streams.kafka.catalogue import LiveCatalogue
from sidecart.streams.kafka.follower import Follower
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.topics import Layout
from sidecart.streams.settings import Settings

ItemChanges = list[tuple[str, Product | None]]


class ItemFeed:
    """It reads ahead of the events, so that in a backlog the model knows an item's category before its first order.

    The learner still passes over the items topic with the events. Its position there records what the model has.
    """

    def __init__(self, settings: Settings, layout: Callable[[], Layout]) -> None:
        self._catalogue = LiveCatalogue(settings)
        self._follower = Follower(settings, self._catalogue.topics, layout, self._apply)
        self.run = self._follower.run

    async def changes_since(self, learned: Positions) -> ItemChanges:
        """All that a model with these positions lacks."""
        await self._follower.sync()
        self._catalogue.rewind_changes(learned)
        return self._catalogue.take_changes()

    async def changes_before(self, records: list[ConsumerRecord]) -> ItemChanges:
        if records:
            await self._follower.sync()
        return self._catalogue.take_changes()

    def _apply(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            self._catalogue.apply(record)
