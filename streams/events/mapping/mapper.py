"""Turning a shop's own record into Sidecart's messages."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from sidecart.streams.events import limits, schema
from sidecart.streams.events.mapping import paths, values
from sidecart.streams.events.mapping.envelopes import DEBEZIUM, Fields, Unwrapped
from sidecart.streams.events.mapping.paths import KeyPath, Places, dig, locate, parsed, values_at
from sidecart.streams.events.schema import BadEvent, Item, UserEvent, refusal
from sidecart.streams.events.settings import BASKET, DELETE, EVERY_ROW, ITEM, RECORD_TYPES, SKIP, InputSettings
from sidecart.streams.events.tables.names import ATTRIBUTE_BYTES, Header, attribute_name, plain
from sidecart.streams.events.words import GUEST, NEVER_PLACED, TYPE_WORDS, UNDONE

SHAPES_KEPT = 1024
SHOPPER_FIELDS = ("user_id", "anonymous_id", "session_id", "order_id")
DESCRIBING_FIELDS = ("title", "category", "brand")
_UNDONE, _NEVER_PLACED = set(UNDONE.split()), set(NEVER_PLACED.split())


class RecordShape(NamedTuple):
    """Where the fields are in the records that have certain keys. A topic has few such shapes."""

    is_mapped: bool  # It has a column that the settings name.
    type_paths: list[KeyPath]
    event: Places
    line_paths: list[KeyPath]  # Where an array of order lines may be.
    item: Places
    columns: dict[str, str]  # What to call each of an event's fields in a message.


class Mapper:
    """One is made for each topic or file. `only_items` is for the catalogue's topic, where records need no type."""

    def __init__(self, settings: InputSettings, enabled: bool = False, only_items: bool = False) -> None:
        self.settings, self.only_items = settings, only_items
        self.enabled = enabled or bool(settings.columns or settings.types)
        self._mapped = {name: paths.paths_in(column) for name, column in settings.columns.items()}
        self._own_types = {plain(word): kind for word, kind in settings.types.items() if word != EVERY_ROW}
        self._types = TYPE_WORDS | {kind: kind for kind in RECORD_TYPES if kind != DELETE} | self._own_types
        self._other_type = settings.types.get(EVERY_ROW, "").replace(BASKET, "purchase")
        self._guests = {"", *(spell(str(settings.guest_id)) for spell in (str, str.title, str.upper))}
        self._shape = lru_cache(SHAPES_KEPT)(self._find_shape)
        self._line_places = lru_cache(SHAPES_KEPT)(self._find_line_places)

    def shape_of(self, record: Unwrapped) -> RecordShape:
        return self._shape(tuple(record.row or ()), tuple(record.context))

    def applies(self, record: Unwrapped, shape: RecordShape) -> bool:
        """Whether the settings speak of this record. If they don't, it may well be in Sidecart's own form."""
        if shape.is_mapped or record.deleted or record.row is None:
            return True
        return any(_word(dig(record.row, path)) in self._own_types for path in shape.type_paths)

    def translate(self, record: Unwrapped, shape: RecordShape) -> list[UserEvent | Item]:
        """Raises `BadEvent`. A record that is to be skipped gives nothing."""
        if record.row is None or (record.deleted and not record.row):
            return []
        fields = record.context | record.row if record.context else record.row
        found = values_at(fields, shape.event)
        kind = self._type(fields, shape, found, DEBEZIUM in record.envelopes)
        if kind == DELETE or (kind == ITEM and record.deleted):
            return [schema.Deletion(self._item_id(values_at(fields, shape.item), shape.item), in_stock=False)]
        if kind == ITEM:
            return [self._item(fields, record.row, shape)]
        if kind == SKIP or record.deleted:  # Rows of a log or of orders are deleted to save space, not to undo them.
            return []
        return [*self._events(kind, _FoundValues(found, shape.columns, self.settings), fields, shape)]

    def _type(self, fields: Fields, shape: RecordShape, found: Fields, is_database_row: bool) -> str:
        has_shopper, unknown_word = not found.keys().isdisjoint(SHOPPER_FIELDS), None
        for path in shape.type_paths:
            value = dig(fields, path)
            if kind := self._types.get(word := _word(value)):
                # Where all records have one type, a column that merely has a usual name does not overrule it.
                is_chosen = word in self._own_types or "type" in self._mapped or (value == kind and has_shopper)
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

    def _events(self, kind: str, said: "_FoundValues", fields: Fields, shape: RecordShape) -> list[UserEvent]:
        common: Fields = {"user_id": self._shopper(said), "ts": said.time(), "event_id": said.id("event_id") or None}
        if kind in ("purchase", "refund"):
            return self._order(kind, said, self._lines(fields, shape), common)
        if kind in schema.CLICKS:
            click, dwell, rec_id = schema.CLICKS[kind], said.number("dwell", 0), said.id("rec_id") or None
            if "item_id" in said.found or not (lines := self._lines(fields, shape)):
                return [click(**common, item_id=said.needed_id("item_id"), dwell=dwell, rec_id=rec_id)]
            event_id = common.pop("event_id")
            return [
                click(**common, item_id=item, event_id=event_id and _joined(event_id, item), dwell=dwell, rec_id=rec_id)
                for item in dict.fromkeys(line.needed_id("item_id") for line in lines)
            ]
        if kind == "engagement":
            rated = plain(said.columns["value"]).endswith("rating")
            signal = said.id("signal") or ("rating" if rated else None)
            common |= {"item_id": said.needed_id("item_id"), "value": said.number("value"), "signal": signal}
        elif kind == "impression":
            common["rec_id"] = said.needed_id("rec_id")
        elif kind == "merge":
            common |= self._merged_ids(said, common["user_id"]) | {"scope": said.found.get("scope", "always")}
        elif kind == "profile":
            common["attributes"] = parsed(said.found.get("attributes"))
        return [_checked(common | {"type": kind})]

    def _shopper(self, said: "_FoundValues") -> str:
        if (user_id := said.id("user_id")) not in self._guests:
            return user_id
        if anonymous_id := said.id("anonymous_id"):
            return anonymous_id
        if visit := said.id("session_id") or said.id("order_id"):
            return schema.fitted_id(GUEST + visit)
        raise BadEvent(f"`{said.columns['user_id']}` names no shopper, and the record has no order or session")

    @staticmethod
    def _merged_ids(said: "_FoundValues", shopper: str) -> Fields:
        """A login may name the customer as `into`, or as `user_id` beside an `anonymous_id`."""
        if "into" not in said.found and said.id("anonymous_id") not in ("", shopper):
            return {"user_id": said.id("anonymous_id"), "into": shopper}
        return {"into": said.needed_id("into")}

    def _lines(self, fields: Fields, shape: RecordShape) -> "list[_FoundValues]":
        for path in shape.line_paths:
            if type(lines := parsed(dig(fields, path))) is list and lines:
                if len(lines) > limits.ORDER_LINES:
                    raise BadEvent(f"`{'.'.join(path)}` has more than {limits.ORDER_LINES} lines")
                return [self._line(path, line) for line in lines]
        return []

    def _line(self, array: KeyPath, line: Any) -> "_FoundValues":
        if type(line) is not dict:  # An array of item ids.
            line = {"item_id": line}
        places, columns = self._line_places(array, tuple(line))
        return _FoundValues(values_at(line, places), columns, self.settings)

    def _order(self, kind: str, said: "_FoundValues", lines: "list[_FoundValues]", common: Fields) -> list[UserEvent]:
        status = _word(said.found.get("status"))
        if kind == "purchase" and status in _NEVER_PLACED:
            return []
        order_id = said.id("order_id")
        if kind == "purchase" and not (order_id := order_id or common["event_id"] or str(common["ts"] or "")):
            raise BadEvent(f"the order has no `{said.columns['order_id']}`, event id or time")
        if not lines and "item_id" in said.found:
            # The record is one line of an order. Under the order's own id, its other lines would be duplicates.
            lines, order_id = [said], order_id and _joined(order_id, said.id("item_id"))
        bought, returned = _bought_and_returned(lines)
        if kind == "refund":
            return [schema.Refund(**common, order_id=order_id or None, items=bought + returned or None)]
        if not lines:
            raise BadEvent(f"the order has no lines in `{said.columns['items']}`")
        events: list[UserEvent] = [schema.Purchase(**common, order_id=order_id, items=bought)] if bought else []
        if bought and (status in _UNDONE or said.found.get("cancelled", False) not in (False, "false")):
            events.append(schema.Refund(user_id=common["user_id"], ts=common["ts"], order_id=order_id))
        if returned:
            events.append(schema.Refund(user_id=common["user_id"], ts=common["ts"], items=returned))
        return events

    def _item_id(self, found: Fields, places: Places) -> str:
        return _FoundValues(found, self._names(places, ["item_id"]), self.settings).needed_id("item_id")

    def _item(self, fields: Fields, row: Fields, shape: RecordShape) -> Item:
        found = values_at(fields, shape.item)
        said = _FoundValues(found, self._names(shape.item, [*paths.ITEM_FIELDS, "item_id"]), self.settings)
        price, sale_price = said.number("price", 0), said.number("sale_price", 0)
        item = {name: found.get(name) for name in ("title", "brand", "other_categories", "image_url", "url")}
        item |= {
            "item_id": said.needed_id("item_id"),
            "price": sale_price if sale_price and (price is None or sale_price < price) else price,
            "in_stock": values.in_stock(found.get("in_stock"), said.columns["in_stock"], self.settings),
        }
        if not found.keys() & {*DESCRIBING_FIELDS, "attributes"} and (item["price"], item["in_stock"]) != (None, None):
            # A stock update. Any further field would make it an entry, which would replace the item's own.
            return _checked({"type": ITEM} | {name: item[name] for name in ("item_id", "price", "in_stock")})
        levels = (values.category_levels(dig(fields, path)) for path in shape.item.get("category", ()))
        item |= {
            "category": [level for some in levels for level in some],
            "rating": said.number("rating"),
            "parent_id": said.id("parent_id") or None,
            "attributes": parsed(found["attributes"]) if "attributes" in found else self._leftovers(fields, row, shape),
        }
        if type(item["title"]) in (int, float):
            item["title"] = str(item["title"])
        return _checked({"type": ITEM} | item)

    def _leftovers(self, fields: Fields, row: Fields, shape: RecordShape) -> Fields:
        """As in a table, what stands beside an item's id and is no field becomes an attribute."""
        if self._mapped.get("attributes") == []:
            return {}
        parent = next(path for path in shape.item["item_id"] if dig(fields, path) not in (None, ""))[:-1]
        used = [*shape.item.values(), shape.event.get("ts", []), shape.event.get("event_id", [])]
        used.append([path for path in shape.type_paths if self._types.get(_word(dig(fields, path))) == ITEM])
        taken = {path[-1] for some in used for path in some}
        product = parsed(dig(fields, parent)) if parent else row
        leftovers = [
            (attribute_name(key), value)
            for key, value in (product.items() if type(product) is dict else ())
            if key not in taken and not key.startswith("__") and _is_attribute(value)
        ]
        return dict(leftovers[: limits.ATTRIBUTES])

    def _names(self, places: Places, fields: Iterable[str]) -> dict[str, str]:
        given = self.settings.columns
        return {name: given.get(name) or (".".join(places[name][0]) if name in places else name) for name in fields}

    def _find_shape(self, keys: tuple[str, ...], outer_keys: tuple[str, ...]) -> RecordShape:
        in_event = {"item_id": paths.usual_item_ids(self.settings.item_key, "event")} | paths.EVENT_FIELDS
        in_item = {"item_id": paths.usual_item_ids(self.settings.item_key, "item")} | paths.ITEM_FIELDS
        event, item = (locate(keys, usual, self._mapped, outer_keys) for usual in (in_event, in_item))
        columns = self._names(event, [*paths.EVENT_FIELDS, "item_id"])
        type_paths, line_paths = event.pop("type", []), event.pop("items", [])
        # A path such as `order.lines.sku` says where the lines are, with no need to map `items`.
        prefixes = [path[:end] for path in event.get("item_id", ()) for end in range(1, len(path))]
        renamed = [path for name, some in self._mapped.items() for path in some if path != (name,)]
        is_mapped = bool(paths.found_paths(renamed, Header(keys), {*keys, *outer_keys}))
        line_paths = line_paths + prefixes if "items" in self._mapped else prefixes + line_paths
        return RecordShape(is_mapped, type_paths, event, line_paths, item, columns)

    def _find_line_places(self, array: KeyPath, keys: tuple[str, ...]) -> tuple[Places, dict[str, str]]:
        """A line's column may be given from the record (`lines.sku`) or from the line (`sku`).

        One that was mapped for other events (`product.sku`) is tried by its last key, and then the usual names are.
        """
        usual = {"item_id": paths.usual_item_ids(self.settings.item_key, "line")} | paths.LINE_FIELDS
        mapped, header = {}, Header(keys)
        for name in usual.keys() & self._mapped.keys():
            given = self._mapped[name]
            inner = [path[len(array) :] for path in given if path[: len(array)] == array and path[len(array) :]]
            last_keys = [path[-1:] for path in given if path[-1] != "id"]
            if not given or paths.found_paths(candidates := inner or given + last_keys, header, set(keys)) or inner:
                mapped[name] = candidates if given else []
        places = locate(keys, usual, mapped)
        within = {name: places.get(name) or mapped.get(name) or [(name,)] for name in usual}
        return places, {name: ".".join((*array, *some[0])) for name, some in within.items()}


class _FoundValues(msgspec.Struct, gc=False):
    """The values that were found in a record or an order line, with the means to read each."""

    found: Fields
    columns: dict[str, str]
    settings: InputSettings

    def id(self, name: str) -> str:
        return values.identifier(self.found[name], self.columns[name]) if name in self.found else ""

    def needed_id(self, name: str) -> str:
        if name not in self.found:
            raise BadEvent(f"the record has no `{self.columns[name]}`")
        return values.identifier(self.found[name], self.columns[name])

    def number(self, name: str, least: float = -limits.MAGNITUDE) -> float | None:
        return values.number(self.found[name], self.columns[name], self.settings, least) if name in self.found else None

    def time(self) -> int | float | None:
        return values.moment(self.found.get("ts"), self.columns["ts"], self.settings)


def _bought_and_returned(lines: list[_FoundValues]) -> tuple[list[schema.Line], list[schema.Line]]:
    """A negative quantity is a return. A line with no item, such as a tip, is left out unless all are like that."""
    bought: list[schema.Line] = []
    returned: list[schema.Line] = []
    for line in [line for line in lines if "item_id" in line.found] or lines:
        item_id, quantity, price = line.needed_id("item_id"), line.number("quantity"), line.number("price")
        if quantity == 0:
            continue
        if price is None and (total := line.number("line_total")) is not None:
            price = min(round(abs(total / (quantity or 1)), 6), limits.MAGNITUDE)
        (bought if (quantity or 1) > 0 else returned).append(schema.Line(item_id, quantity and abs(quantity), price))
    return bought, returned


def _checked(message: Fields) -> Any:
    try:
        return msgspec.convert(message, schema.Message)
    except msgspec.ValidationError as error:
        raise refusal(error) from None


def _joined(outer_id: str, item_id: str) -> str:
    return schema.fitted_id(f"{outer_id}/{item_id}")


def _word(value: Any) -> str:
    return plain(value) if type(value) is str else plain(str(value)) if type(value) in (int, bool) else ""


def _is_attribute(value: Any) -> bool:
    parts = value if type(value) is list else [value]
    is_flat = all(type(part) in (str, int, float, bool) for part in parts)
    return is_flat and value not in ("", []) and len(msgspec.json.encode(value)) <= ATTRIBUTE_BYTES
