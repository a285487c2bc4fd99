"""Where each field is in the records of a topic, worked out once for each set of keys."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from sidecart.streams.events.mapping import paths
from sidecart.streams.events.mapping.paths import KeyPath, Places, locate
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables.names import Header, plain

SHAPES_KEPT = 1024


class RecordShape(NamedTuple):
    """Where the fields are in the records that have certain keys. A topic has few such shapes."""

    is_mapped: bool  # It has a column that the settings name.
    type_paths: list[KeyPath]
    event: Places
    line_paths: list[KeyPath]  # Where an array of order lines may be.
    item: Places
    item_columns: dict[str, str]
    columns: dict[str, str]  # What to call each of an event's fields in a message.


class RecordShapes:
    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self.mapped = {name: paths.paths_in(column) for name, column in settings.columns.items()}
        self.of_record = lru_cache(SHAPES_KEPT)(self._of_record)
        self.of_line = lru_cache(SHAPES_KEPT)(self._of_line)

    def _of_record(self, keys: tuple[str, ...], outer_keys: tuple[str, ...]) -> RecordShape:
        """`outer_keys` are those of the record's envelopes."""
        header, roots, item_key = Header(keys), {*keys, *outer_keys}, self._settings.item_key
        in_event = {"item_id": paths.usual_item_ids(item_key, "event")} | paths.EVENT_FIELDS
        in_item = {"item_id": paths.usual_item_ids(item_key, "item")} | paths.ITEM_FIELDS
        # A flat product row has none of the nested paths that were mapped for events, such as `product.sku`.
        elsewhere = {
            name
            for name, given in self.mapped.items()
            if given and all(len(path) > 1 for path in given) and not paths.found_paths(given, header, roots)
        }
        for_items = {name: given for name, given in self.mapped.items() if name not in elsewhere}
        for_items |= {name: found for name in elsewhere if (found := _by_last_key(self.mapped[name], header))}
        event, item = locate(keys, in_event, self.mapped, outer_keys), locate(keys, in_item, for_items, outer_keys)

        columns, item_columns = self._column_names(event, in_event), self._column_names(item, in_item)
        type_paths, line_paths = event.pop("type", []), event.pop("items", [])
        # A path such as `order.lines.sku` says where the lines are, with no need to map `items`.
        prefixes = [path[:end] for path in event.get("item_id", ()) for end in range(1, len(path))]
        line_paths = line_paths + prefixes if "items" in self.mapped else prefixes + line_paths
        renamed = [path for name, given in self.mapped.items() for path in given if path != (name,)]
        is_mapped = bool(paths.found_paths(renamed, header, roots))
        return RecordShape(is_mapped, type_paths, event, line_paths, item, item_columns, columns)

    def _of_line(self, array: KeyPath, keys: tuple[str, ...]) -> tuple[Places, dict[str, str]]:
        """The places of an order line's fields, and what to call each in a message.

        A line's column may be given from the record (`lines.sku`) or from the line (`sku`). One that was mapped for
        other events (`product.sku`) is tried by its last key, and then the usual names are.
        """
        usual = {"item_id": paths.usual_item_ids(self._settings.item_key, "line")} | paths.LINE_FIELDS
        header = Header(keys)
        mapped: Places = {}
        for name in usual.keys() & self.mapped.keys():
            given = self.mapped[name]
            inner = [path[len(array) :] for path in given if path[: len(array)] == array and path[len(array) :]]
            found = inner or paths.found_paths(given, header, set(keys)) or _by_last_key(given, header)
            if found or not given:
                mapped[name] = found
        places = locate(keys, usual, mapped)
        # A line's `id` is most often its own. Taken for the item's, it would make a product of every tip and fee.
        ids = places.get("item_id", [])
        may_be_id = len(ids) == 1 and all(path[-1] == "id" for path in self.mapped.get("item_id", ()))
        if "item_id" not in mapped and not may_be_id:
            places["item_id"] = [path for path in ids if plain(path[0]) != "id"]
        within = {name: places.get(name) or mapped.get(name) or [(name,)] for name in usual}
        return places, {name: ".".join((*array, *some[0])) for name, some in within.items()}

    def _column_names(self, places: Places, fields: Iterable[str]) -> dict[str, str]:
        given = self._settings.columns
        return {name: given.get(name) or (".".join(places[name][0]) if name in places else name) for name in fields}


def _by_last_key(given: list[KeyPath], header: Header) -> list[KeyPath]:
    places = (header.exactly(path[-1]) for path in given if path[-1] != "id")
    return [(header.names[place],) for place in places if place is not None]
