"""What a table lacks, all at once, with the settings that would probably supply it."""

import re
from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from sidecart.streams.events.journal import Journal, Remedy, Unreadable
from sidecart.streams.events.settings import EVERY_ROW, ITEM, as_flags
from sidecart.streams.events.tables import headers, shapes
from sidecart.streams.events.tables.columns import SHOPPER_FIELDS
from sidecart.streams.events.tables.names import plain
from sidecart.streams.events.tables.table import Table
from sidecart.streams.events.tables.times import Times
from sidecart.streams.events.words import TYPE_WORDS

# Parts of column names, in several languages. They are too loose to read by, and good enough to suggest.
HINTS = {
    "order_id": "order|invoice|receipt|basket|ticket|trans|bill|beleg|bestell|auftrag|rechnung|commande|pedido|factur",
    "user_id": "user|cust|client|member|buyer|shopper|visitor|account|household|who|kunde|klant|usuario",
    "item_id": "item|prod|sku|artic|artik|artnr|code|good|song|track|artist|movie|game|book",
}
MOST = 0.9
YEAR_1990_MS, YEAR_2100_MS = 631_152_000_000, 4_102_444_800_000


def lacking(table: Table) -> list[str]:
    """The fields without which the table can't be read. `user_id` stands for any of the shopper's or the order's."""
    layout = table.layout
    if headers.lines_for(table):
        return []
    fields = [] if layout.has_items else ["item_id"]
    if layout.is_catalogue:
        return fields
    if shapes.is_bare_baskets(layout):
        return []
    if not any(field in layout.places for field in SHOPPER_FIELDS):
        fields.append("user_id")
    if not (headers.give_times([table]) or headers.give_times(headers.headers_for(table))):
        fields.append("ts")
    if "type" not in layout.places and layout.row_type is None:
        fields.append("type")
    return fields


def refusal(table: Table, fields: Sequence[str]) -> Unreadable:
    layout = table.layout
    names = {
        "item_id": f"the item's {table.settings.item_key or 'id'}",
        "user_id": "the shopper or the order",
        "ts": "the time",
        "type": "the event type",
    }
    problem = "no column gives " + ", nor ".join(names[field] for field in fields)
    if layout.missing:
        problem += f" (there is no column {', '.join(layout.missing)})"
    problem += f". The columns are {repr(list(layout.header.names))[:400]}."
    if headers.is_order_headers(table):
        problem += " If the orders' lines are in another file, name that file too."
    elif "ts" in fields and "order_id" in layout.places:
        problem += " If another file has a row for each order, name that file too."
    remedy = _Guesses(table).remedy(fields)
    if "time_format" in remedy:
        problem += " No column seems to hold times. If one does, name it with --column ts=NAME."
    if remedy:
        problem += f" From the rows, the best guess is {as_flags(remedy)}"
    else:
        problem += " Name them with " + " ".join(f"--column {field}=NAME" for field in fields)
    return Unreadable(problem, remedy)


class _Guesses:
    def __init__(self, table: Table) -> None:
        self._table, self._names = table, table.layout.header.names
        self._free = [place for place in range(len(self._names)) if place not in table.layout.used]
        self._found: dict[str, int] = {}

    def remedy(self, fields: Sequence[str]) -> Remedy:
        """Empty if some field has no likely column."""
        if "ts" in fields:
            self._take("ts", [place for place in self._free if self._holds_times(place)])
        if "type" in fields:
            self._take("type", [place for place in self._free if self._holds_types(place)])
        for field in ("order_id", "user_id", "item_id"):
            if field in fields or (field == "order_id" and "user_id" in fields):
                self._take(field, [place for place in self._free if re.search(HINTS[field], plain(self._names[place]))])
        has_shopper = "user_id" not in fields or self._found.keys() & {"user_id", "order_id"}
        if (
            not has_shopper
            and "ts" not in self._found.keys() | self._table.layout.places.keys()
            and self._is_catalogue()
        ):
            return self._catalogue_remedy()
        ids = [place for place in self._free if self._holds_ids(place)]
        if not has_shopper and not self._take("user_id", ids):
            return {}
        if "item_id" in fields and not self._take("item_id", [place for place in ids if place in self._free]):
            return {}

        remedy: Remedy = {"columns": self._columns()}
        if "ts" in fields and "ts" not in self._found:
            remedy["time_format"] = "row-order"
        if "type" in fields and "type" not in self._found:
            # With the guessed columns, the rows may imply their type.
            guessed = replace(self._table.settings, columns=self._table.settings.columns | remedy["columns"])
            if self._has_no_header() or shapes.understand(self._table.sample, guessed)[0].row_type is None:
                remedy["types"] = {EVERY_ROW: "view"}
        return {name: value for name, value in remedy.items() if value}

    def _catalogue_remedy(self) -> Remedy:
        if "item_id" not in self._table.layout.places:
            self._take("item_id", [0])
        return {"types": {EVERY_ROW: ITEM}} | ({"columns": self._columns()} if self._found else {})

    def _is_catalogue(self) -> bool:
        """Whether each row seems to be of a different item."""
        place = self._found.get("item_id", self._table.layout.places.get("item_id", 0))
        return not self._has_no_header() and bool(self._table.sample.column(place).is_unique().all())

    def _take(self, field: str, places: Sequence[int]) -> bool:
        if field not in self._found and places:
            self._found[field] = places[0]
            self._free = [place for place in self._free if place != places[0]]
        return field in self._found

    def _columns(self) -> dict[str, str]:
        if self._has_no_header():
            return {field: str(place + 1) for field, place in self._found.items()}
        return {field: self._names[place] for field, place in self._found.items()}

    def _has_no_header(self) -> bool:
        """Whether what was taken for the header is a row: it has a number, or a value that its column has too."""
        return any(
            re.fullmatch(r"[\d.:/ -]+", name) or name in self._table.sample.column(place)
            for place, name in enumerate(self._names)
        )

    def _holds_times(self, place: int) -> bool:
        texts, journal = self._table.sample.column(place), self._table.journal
        for order in ("day-first", "month-first"):
            settings = replace(self._table.settings, time_format=order)
            ts = Times(settings, lambda: iter(()), Journal(journal.path, journal.report)).read(texts)
            plausible = ts.is_between(YEAR_1990_MS, YEAR_2100_MS) & (texts.str.len_chars() > len("46053"))
            if len(texts) and plausible.sum() >= MOST * len(texts):
                return True
        return False

    def _holds_types(self, place: int) -> bool:
        texts = self._table.sample.column(place)
        return texts.n_unique() <= len(TYPE_WORDS) and any(plain(text) in TYPE_WORDS for text in texts.unique())

    def _holds_ids(self, place: int) -> bool:
        texts: pl.Series = self._table.sample.column(place)
        return not texts.str.contains(r"^\W*\d+[.,]\d*[1-9]").any()
