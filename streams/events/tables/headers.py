"""Orders whose lines are in one table, while another has a row for each order with its shopper, time and status."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import polars as pl

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.journal import Unreadable
from sidecart.streams.events.tables import shapes
from sidecart.streams.events.tables.chunk import chunks
from sidecart.streams.events.tables.export import OrderExport
from sidecart.streams.events.tables.rows import read_order_headers
from sidecart.streams.events.tables.table import Table

# With a pair of files a day, every file of lines needs every file of headers. Those of one chunk are read only once.
_small_tables: WeakKeyDictionary[Table, dict[int, list[pl.DataFrame]]] = WeakKeyDictionary()


def headers_for(lines: Table) -> list[Table]:
    """The tables that say what these order lines leave out."""
    if not shapes.needs_order_headers(lines.layout):
        return []
    return [table for table in lines.all_tables() if shapes.is_order_headers(table.layout)]


def lines_for(headers: Table) -> list[Table]:
    if not shapes.is_order_headers(headers.layout):
        return []
    return [table for table in headers.all_tables() if shapes.needs_order_headers(table.layout)]


def read_headers(headers: Table, now: int) -> Iterator[pl.DataFrame]:
    export = headers.layout.export
    assert isinstance(export, OrderExport)
    for chunk in chunks(headers, sorted({*headers.layout.places.values()})):
        yield read_order_headers(chunk, export, now)


def read_headers_for(lines: Table, headers: Table, now: int) -> Iterator[pl.DataFrame]:
    """Where the orders have both an id and a number, they are matched by the one that the lines have."""
    same_name = headers.layout.header.exactly(lines.source.header[lines.layout.places["order_id"]])
    key = headers.layout.places["order_id"] if same_name is None else same_name
    remembered = _small_tables.setdefault(headers, {})
    if key in remembered:
        yield from remembered[key]
        return
    table = headers.quietly()
    table.layout.places["order_id"] = key
    try:
        for number, rows in enumerate(read_headers(table, now)):
            only_chunk = [] if number else [rows]
            yield rows
            remembered[key] = only_chunk
    except SidecartError:
        raise Unreadable(f"its orders are in {headers.journal.name}, which can't be read") from None
    if not remembered.get(key):
        remembered.pop(key, None)
