"""Orders whose lines are in one table, while another has a row for each order with its shopper, time and status."""

from collections.abc import Iterator

import polars as pl

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.journal import Unreadable
from sidecart.streams.events.tables.chunk import chunks
from sidecart.streams.events.tables.export import OrderExport
from sidecart.streams.events.tables.rows import read_order_headers
from sidecart.streams.events.tables.table import Table

DISTINCT_SHARE = 0.95


def is_order_headers(table: Table) -> bool:
    """Whether a row is an order without its items, which another table may have."""
    places = table.layout.places
    if table.layout.has_items or "order_id" not in places or not {"user_id", "anonymous_id", "ts"} & places.keys():
        return False
    # Where most orders have several rows, these are lines, and the column of their items was not recognised.
    orders = table.sample.column(places["order_id"])
    return orders.n_unique() >= DISTINCT_SHARE * len(orders)


def headers_for(lines: Table) -> list[Table]:
    """The tables that say what these order lines leave out."""
    if not _is_order_lines(lines) or {"user_id", "ts", "status"} <= lines.layout.places.keys():
        return []
    return list(filter(is_order_headers, lines.all_tables()))


def give_times(tables: list[Table]) -> bool:
    return any("ts" in table.layout.places or table.settings.time_format == "row-order" for table in tables)


def lines_for(headers: Table) -> list[Table]:
    return list(filter(_is_order_lines, headers.all_tables())) if is_order_headers(headers) else []


def _is_order_lines(table: Table) -> bool:
    return table.layout.has_items and "order_id" in table.layout.places


def read_headers(headers: Table, now: int) -> Iterator[pl.DataFrame]:
    export = headers.layout.export
    assert isinstance(export, OrderExport)
    for chunk in chunks(headers, sorted({*headers.layout.places.values()})):
        yield read_order_headers(chunk, export, now)


def read_headers_for(lines: Table, headers: Table, now: int) -> Iterator[pl.DataFrame]:
    """Where the orders have both an id and a number, they are matched by the one that the lines have."""
    same_name = headers.layout.header.exactly(lines.source.header[lines.layout.places["order_id"]])
    key = headers.layout.places["order_id"] if same_name is None else same_name
    if key in headers.small_order_headers:
        yield headers.small_order_headers[key]
        return
    table = headers.quietly()
    table.layout.places["order_id"] = key
    count = 0
    try:
        for rows in read_headers(table, now):
            count += 1
            yield rows
    except SidecartError:
        raise Unreadable(f"its orders are in {headers.journal.name}, which can't be read") from None
    if count == 1:
        headers.small_order_headers[key] = rows
