"""Where a record holds each field: at the path that `columns` gives, or else under a usual name."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec

from sidecart.streams.events.tables import names
from sidecart.streams.events.tables.names import Header

KeyPath = tuple[str, ...]  # `customer.id` is ("customer", "id").
Places = dict[str, list[KeyPath]]  # Field -> the paths to try, in order.

ORDER_LINES = "items, line items, lines, order lines, order items, products"
EVENT_FIELDS = {name: usual for name, usual in names.EVENT_NAMES.items() if name not in ("clock", "title", "brand")}
EVENT_FIELDS |= {"items": ORDER_LINES, "into": "", "attributes": "", "scope": ""}
LINE_FIELDS = {name: names.EVENT_NAMES[name] for name in ("quantity", "price", "line_total")}
ITEM_FIELDS = names.CATALOGUE_NAMES | {"category": ", ".join(names.CATEGORY_LEVELS), "other_categories": ""}
ITEM_FIELDS |= {"in_stock": f"{names.CATALOGUE_NAMES['in_stock']}, {names.STOCK_COUNTS}", "attributes": ""}
# Only the first name found is used for most fields. These may be null under one name and given under another.
SEVERAL_NAMES = ("type", "item_id", "items")


def usual_item_ids(item_key: str | None, within: Literal["event", "line", "item"]) -> str:
    """A product's `id` is the item's. An order line's may be, if it has nothing better, and an event's never is."""
    product_ids, last_resort = names.PRODUCT_IDS + ", id" * (within == "item"), ", id" * (within == "line")
    if item_key:
        return f"{names.SKUS}, item id" if item_key == "sku" else product_ids + last_resort
    return f"{product_ids}, {names.SKUS}, {names.OTHER_ITEM_IDS}{last_resort}"


def paths_in(column: str) -> list[KeyPath]:
    """A column may list several paths, with commas between them. `lines[].sku` is another way to write `lines.sku`."""
    return [tuple(path.strip().replace("[]", "").split(".")) for path in column.split(",") if path.strip()]


def dig(value: Any, path: KeyPath) -> Any:
    """None where the path leads nowhere."""
    for key in path:
        if type(value) is not dict:
            value = parsed(value)
            if type(value) is list and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
                continue
            if type(value) is not dict:
                return None
        value = value.get(key)
    return value


def parsed(value: Any) -> Any:
    """A database's JSON column arrives as a string that holds JSON."""
    if type(value) is str and value.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def values_at(fields: dict[str, Any], places: Places) -> dict[str, Any]:
    """The first value that each field has. Null and the empty string are no values."""
    values = {}
    for name, paths in places.items():
        for path in paths:
            value = fields.get(path[0]) if len(path) == 1 else dig(fields, path)
            if value is not None and value != "":
                values[name] = value
                break
    return values


def locate(
    keys: Sequence[str], usual: Mapping[str, str], mapped: Mapping[str, list[KeyPath]], outer_keys: Iterable[str] = ()
) -> Places:
    """The places of the `usual` fields in objects with these keys, which an envelope with `outer_keys` may surround.

    A mapped field is looked for at its own paths and then under Sidecart's name for it, never under a guessed name.
    """
    header, roots = Header(keys), {*keys, *outer_keys}
    places = {name: found_paths(paths, header, roots) for name, paths in mapped.items() if name in usual}
    taken = {path for paths in places.values() for path in paths}
    for name in usual:
        own = [(name,)] if name in keys and (name,) not in taken and mapped.get(name) != [] else []
        places[name] = places.get(name, []) + own
        taken.update(own)
    for name, usual_names in usual.items():
        if name not in mapped and (name in SEVERAL_NAMES or not places[name]):
            levels = names.CATEGORY_LEVELS if name == "category" else [usual_names]
            for level in levels:
                free = [path for place in header.all(level) if (path := (keys[place],)) not in taken]
                places[name] += free if name in SEVERAL_NAMES else free[:1]
            taken.update(places[name])
    return {name: paths for name, paths in places.items() if paths}


def found_paths(paths: Iterable[KeyPath], header: Header, roots: set[str]) -> list[KeyPath]:
    """Those of the paths that start at one of the object's keys. As in a table, case and punctuation don't matter."""
    found = []
    for path in paths:
        if path[0] in roots:
            found.append(path)
        elif (place := header.exactly(".".join(path))) is not None:
            found.append((header.names[place],))
        elif (place := header.exactly(path[0])) is not None:
            found.append((header.names[place], *path[1:]))
    return found
