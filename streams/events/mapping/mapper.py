"""Deciding what a shop's own record is, and turning it into Sidecart's messages."""

from sidecart.streams.events.mapping.envelopes import DEBEZIUM, Fields, Unwrapped
from sidecart.streams.events.mapping.items import read_deletion, read_item_record
from sidecart.streams.events.mapping.paths import dig, values_at
from sidecart.streams.events.mapping.shapes import RecordShape, RecordShapes
from sidecart.streams.events.mapping.shopper_events import ShopperEventReader
from sidecart.streams.events.mapping.values import word_of
from sidecart.streams.events.schema import BadEvent, Item, UserEvent
from sidecart.streams.events.settings import BASKET, DELETE, EVERY_ROW, ITEM, RECORD_TYPES, SKIP, InputSettings
from sidecart.streams.events.tables.names import plain
from sidecart.streams.events.words import TYPE_WORDS

SHOPPER_FIELDS = ("user_id", "anonymous_id", "session_id", "order_id")


class Mapper:
    """One is made for each topic or file. `only_items` is for the catalogue's topic, where records need no type."""

    def __init__(self, settings: InputSettings, enabled: bool = False, only_items: bool = False) -> None:
        self.settings, self.only_items = settings, only_items
        self.enabled = enabled or bool(settings.columns or settings.types)
        self._shapes = RecordShapes(settings)
        self._events = ShopperEventReader(settings, self._shapes)
        self._own_types = {plain(word): kind for word, kind in settings.types.items() if plain(word)}
        self._types = TYPE_WORDS | {kind: kind for kind in RECORD_TYPES if kind != DELETE} | self._own_types
        self._other_type = settings.types.get(EVERY_ROW, "").replace(BASKET, "purchase")

    def shape_of(self, record: Unwrapped) -> RecordShape:
        return self._shapes.of_record(tuple(record.row or ()), tuple(record.context))

    def applies(self, record: Unwrapped, shape: RecordShape) -> bool:
        """Whether the settings speak of this record. If they don't, it may well be in Sidecart's own form."""
        if shape.is_mapped or record.deleted or record.row is None:
            return True
        return any(word_of(dig(record.row, path)) in self._own_types for path in shape.type_paths)

    def translate(self, record: Unwrapped, shape: RecordShape) -> list[UserEvent | Item]:
        """Raises `BadEvent`. A record that is to be skipped gives nothing."""
        if record.row is None or (record.deleted and not record.row):
            return []
        fields = record.context | record.row if record.context else record.row
        found = values_at(fields, shape.event)
        kind = self._type(fields, shape, found, DEBEZIUM in record.envelopes)
        if kind == DELETE or (kind == ITEM and record.deleted):
            return [read_deletion(fields, shape, self.settings)]
        if kind == ITEM:
            return [read_item_record(fields, record.row, shape, self.settings)]
        if kind == SKIP or record.deleted:  # Rows of a log or of orders are deleted to save space, not to undo them.
            return []
        return [*self._events.read(kind, found, fields, shape)]

    def _type(self, fields: Fields, shape: RecordShape, found: Fields, is_database_row: bool) -> str:
        has_shopper, unknown_word = not found.keys().isdisjoint(SHOPPER_FIELDS), None
        for path in shape.type_paths:
            value = dig(fields, path)
            if kind := self._types.get(word := word_of(value)):
                # Where all records have one type, a column that merely has a usual name does not overrule it.
                is_chosen = word in self._own_types or "type" in self._shapes.mapped or (value == kind and has_shopper)
                if self.only_items and is_chosen and kind in (SKIP, DELETE):
                    return kind
                if not self.only_items and (is_chosen or self._other_type in ("", SKIP)):
                    return kind
            elif unknown_word is None and value is not None:
                unknown_word = f"`{'.'.join(path)}` {str(value)[:40]!r}"
        if self.only_items:
            return ITEM
        if self._other_type and (unknown_word or self._other_type != SKIP):
            return self._other_type
        if unknown_word:
            raise BadEvent(f"{unknown_word} is not a known event type: add it to `types`, with a type or with skip")
        if "order_id" in found:
            return "purchase"
        # A click that has lost its shopper may have a title too. Taken for an entry, it would replace the real one.
        if is_database_row and not has_shopper and values_at(fields, shape.item).keys() - {"item_id"}:
            return ITEM
        raise BadEvent(f'the record has no `{shape.columns["type"]}`: map `type`, or give `types` a type for "*"')
