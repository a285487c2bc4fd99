"""Catalogue entries, stock updates and deletions, from a shop's own record."""

from typing import Any

import msgspec

from sidecart.streams.events import limits, schema
from sidecart.streams.events.mapping import values
from sidecart.streams.events.mapping.envelopes import Fields
from sidecart.streams.events.mapping.paths import dig, parsed, values_at
from sidecart.streams.events.mapping.shapes import RecordShape
from sidecart.streams.events.mapping.values import FoundValues, checked, word_of
from sidecart.streams.events.schema import Item
from sidecart.streams.events.settings import ITEM, InputSettings
from sidecart.streams.events.tables.names import ATTRIBUTE_BYTES, attribute_name, plain

DESCRIBING_FIELDS = ("title", "category", "brand")


def read_deletion(fields: Fields, shape: RecordShape, settings: InputSettings) -> Item:
    said = FoundValues(values_at(fields, shape.item), shape.item_columns, settings)
    return schema.Deletion(said.needed_id("item_id"), in_stock=False)


def read_item_record(fields: Fields, row: Fields, shape: RecordShape, settings: InputSettings) -> Item:
    """`fields` is the `row` together with its envelopes' fields."""
    found = values_at(fields, shape.item)
    said = FoundValues(found, shape.item_columns, settings)
    price, sale_price = said.number("price", 0), said.number("sale_price", 0)
    item = {name: found.get(name) for name in ("title", "brand", "other_categories", "image_url", "url")}
    item |= {
        "item_id": said.needed_id("item_id"),
        "price": sale_price if sale_price and (price is None or sale_price < price) else price,
        "in_stock": values.in_stock(found.get("in_stock"), said.columns["in_stock"], settings),
    }
    if not found.keys() & {*DESCRIBING_FIELDS, "attributes"} and (item["price"], item["in_stock"]) != (None, None):
        # A stock update. Any further field would make it an entry, which would replace the item's own.
        return checked({"type": ITEM} | {name: item[name] for name in ("item_id", "price", "in_stock")})
    levels = (values.category_levels(dig(fields, path)) for path in shape.item.get("category", ()))
    item |= {
        "category": [level for some in levels for level in some],
        "rating": said.number("rating"),
        "parent_id": said.id("parent_id") or None,
    }
    if settings.columns.get("attributes") != "":
        item["attributes"] = (
            parsed(found["attributes"]) if "attributes" in found else _leftovers(fields, row, shape, settings)
        )
    if type(item["title"]) in (int, float):
        item["title"] = str(item["title"])
    return checked({"type": ITEM} | item)


def _leftovers(fields: Fields, row: Fields, shape: RecordShape, settings: InputSettings) -> Fields:
    """As in a table, what stands beside an item's id and is no field becomes an attribute."""
    parent = next(path for path in shape.item["item_id"] if dig(fields, path) not in (None, ""))[:-1]
    used = [*shape.item.values(), shape.event.get("ts", []), shape.event.get("event_id", [])]
    type_words = {ITEM, *map(plain, settings.types)}
    used.append([path for path in shape.type_paths if word_of(dig(fields, path)) in type_words - {""}])
    taken = {path[-1] for some in used for path in some}
    product = parsed(dig(fields, parent)) if parent else row
    leftovers = [
        (attribute_name(key), value)
        for key, value in (product.items() if type(product) is dict else ())
        if key not in taken and not key.startswith("__") and _is_attribute(value)
    ]
    return dict(leftovers[: limits.ATTRIBUTES])


def _is_attribute(value: Any) -> bool:
    parts = value if type(value) is list else [value]
    is_flat = all(type(part) in (str, int, float, bool) for part in parts)
    return is_flat and value not in ("", []) and len(msgspec.json.encode(value)) <= ATTRIBUTE_BYTES
