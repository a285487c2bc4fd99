"""The live catalogue: what the items topic has said of each item, including what compaction has since removed.

A shop sends an item's entry and its stock updates under one key, so compaction leaves only the last update. One worker
therefore saves each item's state to the catalogue topic, and every reader lays the items topic over those saved states.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

import msgspec
from aiokafka import TopicPartition
from msgspec import Struct
from msgspec.structs import replace

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.stock import Retired, StockUpdate, updated
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.forwarding import ForwardedItems
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.kafka.reader import scan
from sidecart.streams.kafka.records import Record, read_item
from sidecart.streams.kafka.statements import Statement, latest, statement
from sidecart.streams.kafka.topics import Names, describe, partitions_of
from sidecart.streams.settings import Settings

FORMAT = 1


class ItemState(Struct, frozen=True, gc=False):
    """An item's latest entry, and the updates that came after it."""

    entry: Statement[Product | None] | None = None  # The value is None for a tombstone.
    in_stock: Statement[bool] | None = None
    price: Statement[float] | None = None

    @classmethod
    def of(cls, record: Record, said: Product) -> "ItemState":
        if isinstance(said, Retired):
            return cls(statement(record, None))
        if not isinstance(said, StockUpdate):
            return cls(statement(record, said))
        in_stock, price = said.given
        return cls(
            in_stock=None if in_stock is None else statement(record, in_stock),
            price=None if price is None else statement(record, price),
        )

    def then(self, other: "ItemState") -> "ItemState":
        """This state joined with one that was read after it, though it may have been written before."""
        entry = latest(self.entry, other.entry)

        def last_update(mine: Statement | None, theirs: Statement | None) -> Statement | None:
            if mine and entry and entry is other.entry and entry.supersedes(mine):
                mine = None
            if theirs and entry and entry is self.entry and not theirs.supersedes(entry):
                theirs = None
            return latest(mine, theirs)

        return ItemState(entry, last_update(self.in_stock, other.in_stock), last_update(self.price, other.price))

    def places(self) -> list[tuple[int, int, int] | None]:
        return [stated.place if stated else None for stated in (self.entry, self.in_stock, self.price)]

    def product(self, item_id: str) -> Product | None:
        """None for a deleted item, and a `StockUpdate` for one that has had nothing but updates."""
        if self.entry and (self.entry.value is None or not (self.in_stock or self.price)):
            return self.entry.value
        in_stock, price = self.in_stock.value if self.in_stock else None, self.price.value if self.price else None
        return updated(self.entry.value if self.entry else None, StockUpdate.of(item_id, in_stock, price))


class SavedItem(Struct):
    """The value of a record on the catalogue topic. Its key is the item id."""

    format: int
    state: msgspec.Raw


_NOTHING = ItemState()
_NO_ATTRIBUTES: dict[str, object] = {}  # Never written to, like all of an entry.
_decode_saved, _decode_state = msgspec.json.Decoder(SavedItem).decode, msgspec.json.Decoder(ItemState).decode


def _compact(entry: Product) -> Product:
    return replace(entry, category=_shared(entry.category), attributes=entry.attributes or _NO_ATTRIBUTES)


@lru_cache(maxsize=100_000)
def _shared(category: tuple[str, ...]) -> tuple[str, ...]:
    return category


class LiveCatalogue:
    """Give it the records of both topics. The two may be interleaved in any way."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._names = settings, Names.of(settings)
        self.topics = self._names.items, self._names.catalogue
        self._saved: dict[str, ItemState] = {}
        self._stated: dict[str, ItemState] = {}  # From the items topic alone.
        self._changed: dict[str, None] = {}
        self._unsaved: set[str] = set()
        self._saving: set[str] = set()  # Sent, but not yet read back.
        self.forwarded = ForwardedItems()

    def apply(self, record: Record) -> None:
        if record.topic == self._names.items:
            self.forwarded.note(record)
            with suppress(BadEvent):  # The lane that has this partition writes the dead letter.
                self._take_stated(record)
        elif record.key and record.value:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Somebody else's record.
                self._take_saved(record.key.decode(), _decode_saved(record.value))

    def state(self, item_id: str) -> ItemState:
        saved, stated = self._saved.get(item_id), self._stated.get(item_id)
        return saved.then(stated) if saved and stated else stated or saved or _NOTHING

    def products(self) -> Iterator[tuple[str, Product | None]]:
        """Every item, as `take_changes` gives those that have changed."""
        return ((item_id, self.state(item_id).product(item_id)) for item_id in self._saved | self._stated)

    def take_changes(self) -> list[tuple[str, Product | None]]:
        """Each item that has changed since the last call, as `ItemState.product` gives it."""
        changed, self._changed = self._changed, {}
        return [(item_id, self.state(item_id).product(item_id)) for item_id in changed]

    def rewind_changes(self, known: Positions) -> None:
        """Make the next changes those that a reader lacks who has come so far in the items topic."""

        def is_news(item_id: str) -> bool:
            places = filter(None, self.state(item_id).places())
            return any(offset >= known.get(TopicPartition(self._names.items, p), 0) for p, offset, _ in places)

        self._changed = dict.fromkeys(filter(is_news, self._saved | self._stated))

    def take_unsaved(self, most: int) -> Iterator[tuple[bytes, bytes]]:
        """Keys and values for the catalogue topic. If they are not committed, call `save_failed`."""
        if not self._unsaved:
            self._unsaved.clear()  # An emptied set keeps its room, and each walk would cross all of it.
        for item_id in list(islice(self._unsaved, most)):
            self._unsaved.remove(item_id)
            self._saving.add(item_id)
            state = msgspec.Raw(msgspec.json.encode(self.state(item_id)))
            yield item_id.encode(), msgspec.json.encode(SavedItem(FORMAT, state))

    def save_failed(self) -> None:
        self._unsaved |= self._saving
        self._saving = set()

    def reset(self, topic: str) -> None:
        """The topic has lost records, and will be read again from its start."""
        if topic == self._names.catalogue:
            self._unsaved |= {*self._saved, *self._stated}
        elif topic == self._names.items:
            self.forwarded = ForwardedItems()

    def _take_stated(self, record: Record) -> None:
        said = read_item(record, self._settings)
        if said and self._join(self._stated, said.item_id, ItemState.of(record, said)):
            self._unsaved.add(said.item_id)

    def _take_saved(self, item_id: str, saved: SavedItem) -> None:
        if saved.format > FORMAT:
            raise SidecartError(f"the topic {self._names.catalogue} has format {saved.format}: upgrade Sidecart")
        in_topic = _decode_state(saved.state)
        self._join(self._saved, item_id, in_topic)
        self._saving.discard(item_id)
        # It differs if it is out of date, or if a lagging worker of another run has saved it over a newer one.
        if self.state(item_id).places() == in_topic.places():
            self._unsaved.discard(item_id)
        else:
            self._unsaved.add(item_id)

    def _join(self, layer: dict[str, ItemState], item_id: str, state: ItemState) -> bool:
        """Add what a record said to one of the two layers, and say whether that changed the item."""
        before = self.state(item_id)
        if state.entry and (entry := state.entry.value):
            # Entries are most of a worker's own memory, so nothing about them is held twice.
            held = before.entry.value if before.entry else None
            entry = held if held and held == entry else _compact(entry)
            state = replace(state, entry=replace(state.entry, value=entry))
            item_id = entry.item_id if entry.item_id == item_id else item_id
        layer[item_id] = layer[item_id].then(state) if item_id in layer else state
        after = self.state(item_id)
        if item_id in self._saved:
            stated = self._stated.get(item_id)
            self._saved[item_id] = stated if stated and stated == after else after
        if changed := before is _NOTHING or before.places() != after.places():
            self._changed[item_id] = None
        return changed


async def read_catalogue(settings: Settings) -> LiveCatalogue:
    """As it stands now, with no changes left to take."""
    catalogue = LiveCatalogue(settings)
    with administer(settings) as admin:
        partitions = partitions_of(describe(admin, catalogue.topics), catalogue.topics)
    async for record in scan(settings, partitions):
        catalogue.apply(record)
    catalogue.take_changes()
    return catalogue
