"""From a table to events, in bounded memory."""

from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from sidecart.models.shop import Click, EngagementFact, Order, Product, RefundFact
from sidecart.streams.events.facts import Event, Fact
from sidecart.streams.events.schema import once_each
from sidecart.streams.events.settings import ROW_TYPES
from sidecart.streams.events.tables import advice, baskets, headers, orders
from sidecart.streams.events.tables.catalogue import CatalogueReader, describe
from sidecart.streams.events.tables.chunk import chunks
from sidecart.streams.events.tables.columns import SHOPPER_FIELDS
from sidecart.streams.events.tables.export import CatalogueExport, OrderExport
from sidecart.streams.events.tables.rows import read_rows
from sidecart.streams.events.tables.source import polars_errors
from sidecart.streams.events.tables.spill import Spill
from sidecart.streams.events.tables.table import Table

NOT_IN_ORDERS = ("dwell", "rec_id", "signal", "value")
ONLY_IN_ORDERS = ("order_id", "session_id", "quantity", "price", "outcome", "good")
EVENTS_AT_ONCE = 20_000


def read_table(table: Table, now: int, catalogued: Container[str]) -> Iterator[Sequence[Event | Product]]:
    """`catalogued` are the items that a catalogue has described, and that a log's rows must not describe again."""
    layout, journal = table.layout, table.journal
    with polars_errors():
        if lacking := advice.lacking(table):
            raise advice.refusal(table, lacking)
        for name in layout.missing:
            journal.warn(f"there is no column {name}")
        if isinstance(layout.export, CatalogueExport):
            catalogue = CatalogueReader(table, layout.export, now)
            _note(table, "stock and prices" if catalogue.only_stock else "a catalogue")
            yield from catalogue.batches()
        elif headers.is_order_headers(table):
            _note(table, "a row for each order")
            first, *others = headers.lines_for(table)
            journal.understood["lines in"] = first.journal.name + f" and {len(others):,} more" * bool(others)
            journal.only_order_headers = True
            deque(headers.read_headers(table, now), 0)  # For its faults. The events come with the orders' lines.
        else:
            assert isinstance(layout.export, OrderExport)
            _note(table, "an order a row" if layout.item_lists else f"{layout.row_type or 'event'} rows")
            with TemporaryDirectory(prefix="sidecart-") as folder:
                yield from _read_log(table, layout.export, Path(folder), now, catalogued)


def _note(table: Table, holds: str) -> None:
    layout, understood = table.layout, table.journal.understood
    understood["holds"] = f"{holds}, from {layout.export.name}" if layout.export.name else holds
    understood["columns"] = str(layout)
    if table.assumption:
        table.journal.warn(f"{table.assumption}, unless --type says what they are")


def _read_log(
    table: Table, export: OrderExport, folder: Path, now: int, catalogued: Container[str]
) -> Iterator[Sequence[Event | Product]]:
    """A log keeps the file's order. Orders alone go by time, as exports often have the newest first."""
    layout, journal = table.layout, table.journal
    lines, events = Spill(folder, "lines"), Spill(folder, "events")
    header_tables = headers.headers_for(table)
    for header_table in header_tables:  # First, so that an order's status is that of its header.
        for rows in headers.read_headers_for(table, header_table, now):
            lines.add(orders.keyed(rows))
    fields = {field for each in (table, *header_tables) for field in each.layout.places}
    if fields.intersection(SHOPPER_FIELDS) == {"order_id"}:
        journal.warn("no column names the shopper, so every order is a guest's: see --column user_id=NAME")

    place = "ts" if layout.row_type == "purchase" else "line"
    described: dict[str, Product] = {}
    in_order = pl.col("kind").is_in(["purchase", "refund"])
    has_descriptions = bool(layout.categories or {"title", "brand"} & layout.places.keys()) and not layout.item_lists
    describing = journal.items_from_rows = bool(table.settings.describe_items) and has_descriptions
    for chunk in chunks(table, _needed_places(table, export, describing)):
        chunk = baskets.lines_of(chunk) if layout.item_lists else chunk
        rows = read_rows(chunk, export, now, headers.give_times(header_tables))
        if describing:
            describe(chunk, rows, described)
        lines.add(orders.keyed(rows.filter(in_order).drop(NOT_IN_ORDERS)))
        events.add(rows.filter(~in_order).drop(ONLY_IN_ORDERS).with_columns(place=place))
    has_purchase = False
    for piece in lines.pieces():
        if "line" in piece:  # Otherwise it has only headers.
            assembled = orders.assemble(piece, journal)
            has_purchase |= bool((assembled["kind"] == "purchase").any())
            events.add(assembled.with_columns(place=place))
    if journal.rejected_purchase and not has_purchase:
        raise journal.refusal("purchase")

    yield [product for item_id, product in described.items() if item_id not in catalogued]
    for piece in events.pieces():
        for some in piece.sort("place", "line", "kind", maintain_order=True).iter_slices(EVENTS_AT_ONCE):
            yield list(map(Event, _column(some, "user_id"), _facts_in_order(some), _column(some, "rec_id", "")))


def _needed_places(table: Table, export: OrderExport, describing: bool) -> list[int]:
    layout = table.layout
    unneeded = () if describing else ("brand",) if layout.names_items else ("title", "brand")
    places = {place for field, place in layout.places.items() if field not in unneeded}
    places |= {*layout.item_lists, *layout.option_places, *layout.tested(*export.not_an_item)}
    return sorted(places.union(layout.used if describing else ()))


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
        return map(RefundFact, ts, event_ids, column("order_id", ""), items)
    if kind == "engagement":
        return map(EngagementFact, ts, event_ids, column("item_id"), column("signal", ""), column("value"))
    return map(Click, ts, repeat(kind), column("item_id"), event_ids, column("dwell", 0.0))  # type: ignore[arg-type]


def _tuples(lists: pl.Series) -> Iterator[tuple]:
    """Slicing one flat tuple is several times faster than converting list by list."""
    lengths = lists.list.len()
    flat, ends = tuple(lists.filter(lengths > 0).explode().to_list()), lengths.cum_sum().to_list()
    return map(flat.__getitem__, map(slice, [0, *ends], ends))
