"""Tables with a whole order in each row: in a cell, in numbered columns, or as a line of items with no header."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import msgspec
import polars as pl

from sidecart.streams.events.journal import Reject
from sidecart.streams.events.tables import lists, shapes
from sidecart.streams.events.tables.chunk import Chunk
from sidecart.streams.events.tables.delimited import SEPARATORS, TextFile
from sidecart.streams.events.tables.source import CHUNK_ROWS, TableSource, cell

NOT_AN_ITEM = re.compile(r"\d+[-/.]\d+[-/.]\d+\b.*|[-$]?\d+\.\d+")  # A date or an amount.
COUNTED = r"^(\d+) ?\u00d7 *(.+)$"  # As WooCommerce's reports write a quantity: 2, a multiplication sign, the name.
REMARKS = ("# ", "sep=")
FILE_NAME_CHARACTERS = 24


def lines_of(chunk: Chunk) -> Chunk:
    """The chunk with a row for each item of each order."""
    layout = chunk.table.layout
    columns = [chunk.text_at(place) for place in layout.item_lists]
    if len(columns) == 1:
        items = pl.Series([_items(text) if text else [] for text in columns[0].to_list()], dtype=pl.List(pl.String))
    else:
        items = pl.select(pl.concat_list(columns).list.drop_nulls()).to_series()
    chunk.skip(empty := items.list.len() == 0, "with no items")
    item = pl.col("item_id")
    # The row's own quantity and price, if it has any, are those of the whole order.
    lines = (
        chunk.frame.with_columns(item_id=items)
        .filter(~empty)
        .explode("item_id")
        .with_columns(item.str.replace(COUNTED, "${2}"), quantity=item.str.extract(COUNTED, 1))
        .with_columns(price=pl.lit(None, pl.Float64), line_total=pl.lit(None, pl.Float64))
    )
    if shapes.is_bare_baskets(layout) and "order_id" not in chunk:  # With the file's name, so that files don't clash.
        name = chunk.table.journal.path.name[:FILE_NAME_CHARACTERS]
        lines = lines.with_columns(order_id=pl.lit(f"{name}:") + pl.col("line").cast(pl.String))
    return chunk.with_rows(lines)


def _items(text: str) -> list[str]:
    if (listed := lists.bracketed(text)) is not None:
        return listed
    return lists.split(
        text.strip("[]"),
        next((mark for mark in "|;\n," if mark in text), "") or " " * text.replace(" ", "").isdecimal(),
    )


class BasketLines(TableSource):
    """A text file with one order on each line and no header, as a table with the one column `items`."""

    is_plain_text = True

    def __init__(self, file: TextFile, separator: str) -> None:
        self._file, self._separator, self.header = file, separator, ["items"]

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        with self._file.open() as file:
            baskets = self._baskets(file, reject)
            while some := list(islice(baskets, CHUNK_ROWS // 10)):
                yield pl.DataFrame(some, schema={"line": pl.Int64, cell(0): pl.String}, orient="row")

    def _baskets(self, lines: Iterable[str], reject: Reject) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(lines, 1):
            if line.startswith(REMARKS):
                continue
            try:
                items = [item for item in _cells(line, self._separator) if item]
            except csv.Error as error:
                reject(number, f"a quoted cell is not closed where it should be ({error})")
                continue
            numbers_the_columns = number == 1 and len(items) > 2 and items == list(map(str, range(len(items))))
            if items and not (numbers_the_columns and self._separator != " "):
                yield number, msgspec.json.encode(items).decode()


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True, strict=True)
    return [text.strip() for text in next(reader, [])]


def likeliest_separator(lines: Sequence[str]) -> str:
    """The one that most lines have. Spaces separate only numbers."""
    if all(re.fullmatch(r"[\d ]*\n?", line) for line in lines):
        return " "
    return max(SEPARATORS, key=lambda separator: sum(separator in line for line in lines))


def look_like_baskets(lines: Sequence[str], separator: str) -> bool:
    """Baskets differ in size, and an item turns up in different columns. Neither is true of a table's rows."""
    try:
        rows = [row for line in lines if not line.startswith(REMARKS) and any(row := _cells(line, separator))]
    except csv.Error:
        return False
    baskets = [[item for item in row if item] for row in rows]
    if any(basket != row[: len(basket)] for basket, row in zip(baskets, rows, strict=True)):
        return False
    columns: dict[str, set[int]] = defaultdict(set)
    for basket in baskets:
        for place, item in enumerate(basket):
            columns[item].add(place)
    sizes = len(set(map(len, baskets)))
    is_padded = len(set(map(len, rows))) == 1
    return (
        sizes >= (3 if is_padded else 2)
        and any(len(places) > 1 for places in columns.values())
        and sum(bool(NOT_AN_ITEM.fullmatch(item)) for item in columns) * 20 <= len(columns)
    )
