"""From a table to events, in bounded memory."""

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from sidecart.models.shop import Click, Engagement, Order, Product, Refund
from sidecart.streams.events.facts import Event, Fact
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.schema import once_each
from sidecart.streams.events.settings import ROW_TYPES, InputSettings
from sidecart.streams.events.tables import orders
from sidecart.streams.events.tables.catalogue import describe, read_catalogue
from sidecart.streams.events.tables.chunk import Table
from sidecart.streams.events.tables.columns import SHOPPER_FIELDS, settle
from sidecart.streams.events.tables.rows import read_rows
from sidecart.streams.events.tables.source import Source, polars_errors
from sidecart.streams.events.tables.spill import Spill

NOT_IN_ORDERS = ("dwell", "rec_id", "signal", "value")
ONLY_IN_ORDERS = ("order_id", "session_id", "quantity", "price", "undone", "good")
EVENTS_AT_ONCE = 20_000


def read_table(
    source: Source, settings: InputSettings, journal: Journal, now: int, catalogued: Container[str]
) -> Iterator[Sequence[Event | Product]]:
    layout = settle(source.header, settings)
    journal.understood["holds"] = "a catalogue" if layout.is_catalogue else f"{layout.row_type or 'event'} rows"
    journal.understood["columns"] = str(layout)
    for name in layout.missing:
        journal.warn(f"there is no column {name}")
    table = Table(source, layout, settings, journal)
    with polars_errors():
        if layout.is_catalogue:
            yield from read_catalogue(table)
        else:
            with TemporaryDirectory(prefix="sidecart-") as folder:
                yield from _read_log(table, Path(folder), now, catalogued)


def _read_log(table: Table, folder: Path, now: int, catalogued: Container[str]) -> Iterator[Sequence[Event | Product]]:
    """A log keeps the file's order. Orders alone go by time, as exports often have the newest first."""
    layout = table.layout
    if [field for field in SHOPPER_FIELDS if field in layout.places] == ["order_id"]:
        table.journal.warn("no column names the shopper, so every order is a guest's: see --column user_id=NAME")
    place = "ts" if layout.row_type == "purchase" else "line"
    lines, events = Spill(folder, "lines"), Spill(folder, "events")
    described: dict[str, Product] = {}
    in_order = pl.col("kind").is_in(["purchase", "refund"])
    describing = table.settings.describe_items and (layout.categories or {"title", "brand"} & layout.places.keys())
    needed = {column for field, column in layout.places.items() if field not in ("title", "brand")}

    for chunk in table.chunks(layout.used if describing else sorted(needed)):
        rows = read_rows(chunk, now)
        if describing:
            describe(chunk, rows, described)
        lines.add(orders.keyed(rows.filter(in_order).drop(NOT_IN_ORDERS)))
        events.add(rows.filter(~in_order).drop(ONLY_IN_ORDERS).with_columns(place=place))
    for piece in lines.pieces():
        events.add(orders.assemble(piece, table.journal).with_columns(place=place))

    yield [product for item_id, product in described.items() if item_id not in catalogued]
    for piece in events.pieces():
        for some in piece.sort("place", "line", "kind").iter_slices(EVENTS_AT_ONCE):
            yield list(map(Event, _column(some, "user_id"), _facts_in_order(some), _column(some, "rec_id", "")))


def _facts_in_order(rows: pl.DataFrame) -> Iterator[Fact]:
    facts = {
        ROW_TYPES.index(kind): _facts(kind, part) for (kind,), part in rows.partition_by("kind", as_dict=True).items()
    }
    return map(next, map(facts.__getitem__, rows["kind"].to_physical().to_list()))


def _column(rows: pl.DataFrame, name: str, default: object = None) -> Iterable:
    if name not in rows or rows[name].null_count() == rows.height:
        return repeat(default)
    return (rows[name] if default is None else rows[name].fill_null(default)).to_list()


def _facts(kind: str, rows: pl.DataFrame) -> Iterator[Fact]:
    column = partial(_column, rows)
    ts, event_ids = column("ts"), column("event_id", "")
    if kind == "purchase":
        lines = map(_tuples, (rows["items"], rows["quantities"], rows["prices"]))
        return map(once_each, map(Order, ts, column("order_id"), *lines, event_ids))
    if kind == "refund":
        items = (tuple(dict.fromkeys(listed)) for listed in _tuples(rows["items"]))
        return map(Refund, ts, event_ids, column("order_id", ""), items)
    if kind == "engagement":
        return map(Engagement, ts, event_ids, column("item_id"), column("signal", ""), column("value"))
    return map(Click, ts, repeat(kind), column("item_id"), event_ids, column("dwell", 0.0))  # type: ignore[arg-type]


def _tuples(lists: pl.Series) -> Iterator[tuple]:
    """Slicing one flat tuple is several times faster than converting list by list."""
    lengths = lists.list.len()
    flat, ends = tuple(lists.filter(lengths > 0).explode().to_list()), lengths.cum_sum().to_list()
    return map(flat.__getitem__, map(slice, [0, *ends], ends))
