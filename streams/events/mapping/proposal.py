"""A guess at `columns` and `types` from a sample of a shop's records, for a person to check."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sidecart.streams.events.mapping import paths
from sidecart.streams.events.mapping.envelopes import Fields
from sidecart.streams.events.mapping.mapper import SHOPPER_FIELDS
from sidecart.streams.events.mapping.paths import KeyPath, dig, parsed
from sidecart.streams.events.settings import DELETE, EVERY_ROW, FIELDS, ITEM, RECORD_TYPES, SKIP, InputSettings
from sidecart.streams.events.tables.names import Header, plain
from sidecart.streams.events.words import TYPE_WORDS

MOST_WORDS = 50  # A column with more is no type column.
DEEPEST = 4
# Names that are too loose to be taken without a person's eye on them.
LOOSER_NAMES = {
    "user_id": "uid, account id, shopper, buyer",
    "type": "kind, verb, activity, name",
    "ts": "at, when, occurred at, placed at, happened at, sent at, created",
    "event_id": "uuid",
}
# Parts of a type's word, each tried in this order: "cart_item_removed" has both "remov" and "cart".
TYPE_HINTS = {
    "uncart": ("remov",),
    "refund": ("refund", "return", "cancel"),
    "purchase": ("purchas", "orderplace", "placeorder", "ordercomplet", "checkoutcomplet", "ordercreat", "orderpaid"),
    DELETE: ("productdelet", "itemdelet"),
    SKIP: ("wishlist", "cartview", "viewcart", "list", "search", "category", "home"),
    "cart": ("cart", "basket", "bag"),
    ITEM: ("productupdat", "productcreat", "productchang", "catalog", "stock", "inventory", "price"),
    "view": ("productview", "itemview", "productpage", "pdp", "detail", "productclick"),
    "engagement": ("rated", "rating", "review"),
}


def propose(rows: Sequence[Fields], settings: InputSettings) -> dict[str, dict[str, str]]:
    """What the settings already map is kept."""
    type_column = settings.columns.get("type") or _columns(rows, {"type": paths.EVENT_FIELDS["type"]}).get("type", "")
    type_paths = paths.paths_in(type_column)
    words = [next((word for path in type_paths if type(word := dig(row, path)) in (str, int)), None) for row in rows]
    types = {str(word): _type_of(str(word)) for word, _ in Counter(words).most_common() if word is not None}
    in_event = {"item_id": paths.usual_item_ids(settings.item_key, "event")} | paths.EVENT_FIELDS
    if len(types) > MOST_WORDS or (set(types.values()) <= {SKIP} and "type" not in settings.columns):
        found = _columns(rows, in_event).keys()
        kind = ITEM if not found & SHOPPER_FIELDS else "purchase" if found & {"order_id", "items"} else "view"
        type_column, types, words = "", {EVERY_ROW: kind}, [None] * len(rows)
    types |= settings.types

    rows_by_type: dict[str, list[Fields]] = {}
    for row, word in zip(rows, words, strict=True):
        rows_by_type.setdefault(types.get(str(word), types.get(EVERY_ROW, SKIP)), []).append(row)
    columns: dict[str, list[str]] = {"type": [type_column]} if type_column else {}
    for kind, some in rows_by_type.items():
        for name, column in _columns_for(kind, some, settings.item_key).items():
            if name in FIELDS and name != "type" and column != type_column:
                columns[name] = list(dict.fromkeys([*columns.get(name, []), column]))
    return {"columns": {name: ",".join(some) for name, some in columns.items()} | settings.columns, "types": types}


def paths_of(rows: Iterable[Fields]) -> list[str]:
    """Every column that a mapping could name, the commonest first."""
    counts: Counter[KeyPath] = Counter()
    for row in rows:
        for path, value in _leaves(row):
            counts.update([inner for inner, _ in _leaves(value[0], path)] if _is_lines(value) else [path])
    return [".".join(path) for path, _ in counts.most_common()]


def _columns_for(kind: str, rows: Sequence[Fields], item_key: str | None) -> dict[str, str]:
    if kind == SKIP:
        return {}
    if kind in (ITEM, DELETE):
        return _columns(rows, {"item_id": paths.usual_item_ids(item_key, "item")} | paths.ITEM_FIELDS)
    is_order = kind in ("purchase", "refund")
    unused = () if is_order else ("order_id", "status", "cancelled", *paths.LINE_FIELDS)
    usual = {name: names for name, names in paths.EVENT_FIELDS.items() if name not in unused}
    if is_order:
        usual["order_id"] += ", id"
    columns = _columns(rows, {"item_id": paths.usual_item_ids(item_key, "event")} | usual)
    arrays = Counter(path for row in rows for path, value in _leaves(row) if _is_lines(value))
    if arrays and (is_order or "item_id" not in columns):
        array = tuple(columns["items"].split(".")) if "items" in columns else arrays.most_common(1)[0][0]
        lines = [line for row in rows if _is_lines(found := parsed(dig(row, array))) for line in found]
        in_line = _columns(lines, {"item_id": paths.usual_item_ids(item_key, "line")} | paths.LINE_FIELDS)
        columns = {name: column for name, column in columns.items() if name not in paths.LINE_FIELDS}
        columns |= {"items": ".".join(array)} | {name: ".".join((*array, column)) for name, column in in_line.items()}
    return columns


def _columns(rows: Iterable[Fields], usual: dict[str, str]) -> dict[str, str]:
    """`customer.id` answers to "customer id", and `order.placed_at` also to "placed at". Shallow paths come first."""
    found = sorted(dict.fromkeys(path for row in rows for path, _ in _leaves(row)), key=len)
    names = [("".join(path[-2:]), path) for path in found]
    names += [(path[-1], path) for path in found if path[-1] != "id"]
    header, columns = Header([name for name, _ in names]), {}
    taken: set[KeyPath] = set()
    for field, usual_names in usual.items():
        for place in header.all(f"{field}, {usual_names}, {LOOSER_NAMES.get(field, '')}"):
            if (path := names[place][1]) not in taken:
                taken.add(path)
                columns[field] = ".".join(path)
                break
    return columns


def _leaves(fields: Fields, parent: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, given in fields.items():
        value = parsed(given)
        if type(value) is dict and len(parent) < DEEPEST and "scale" not in value and key != "attributes":
            yield from _leaves(value, (*parent, key))
        elif value is not None and not key.startswith("__"):
            yield (*parent, key), value


def _is_lines(value: Any) -> bool:
    return type(value) is list and bool(value) and all(type(line) is dict for line in value)


def _type_of(word: str) -> str:
    if known := TYPE_WORDS.get(plain(word)) or (word in RECORD_TYPES and word):
        return known
    return next((kind for kind, hints in TYPE_HINTS.items() if any(hint in plain(word) for hint in hints)), SKIP)
