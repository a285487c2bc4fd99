"""JSON Lines whose objects are the rows of a table, or each hold a list of its rows."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from sidecart.streams.events.journal import Reject
from sidecart.streams.events.opening import line_blocks, numbered, open_bytes
from sidecart.streams.events.parse import decode_all, decode_checked, decode_object
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.tables.source import CHUNK_ROWS, TableSource, cell

NESTED_ROWS = ("events", "items", "line_items", "lineItems", "lines", "products")


class FlatJson(TableSource):
    """Where an object holds a list of events or of order lines, each of those is a row, with the outer fields too."""

    def __init__(self, path: Path, first_objects: list[dict[str, Any]]) -> None:
        self._path = path
        names = {name: None for fields in first_objects for name in fields}
        inner = {
            name: [row for fields in first_objects if isinstance(fields.get(name), list) for row in fields[name]]
            for name in NESTED_ROWS
        }
        self._nested = next(
            (name for name, rows in inner.items() if rows and all(type(row) is dict for row in rows)), None
        )
        if self._nested:
            del names[self._nested]
            names |= {name: None for row in inner[self._nested] for name in row}
        self.header = list(names)

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        names = {cell(place): self.header[place] for place in places}
        fields = [(field, Any, None) for field in names]
        row_type = msgspec.defstruct("Row", fields, rename=names, gc=False)
        decode_row = msgspec.json.Decoder(row_type).decode
        numbers: list[int] = []
        rows: list[Any] = []

        def take() -> pl.DataFrame:
            columns = {field: _column(list(map(attrgetter(field), rows))) for field in names}
            chunk = pl.DataFrame({"line": pl.Series(numbers, dtype=pl.Int64), **columns})
            numbers.clear()
            rows.clear()
            return chunk

        with open_bytes(self._path) as file:
            for first, lines in line_blocks(file):
                if decoded := not self._nested and decode_all(lines, decode_row):
                    numbers += range(first, first + len(lines))
                    rows += decoded
                for number, line in () if decoded else numbered(first, lines):
                    try:
                        found = self._unnested(line, row_type) if self._nested else [decode_checked(line, decode_row)]
                        rows += found
                        numbers += [number] * len(found)
                    except BadEvent as error:
                        reject(number, str(error))
                if len(rows) >= CHUNK_ROWS:
                    yield take()
        yield take()

    def _unnested(self, line: bytes, row_type: type) -> list[Any]:
        outer = decode_checked(line, decode_object)
        inner = outer.pop(self._nested, None) or []
        if not isinstance(inner, list) or not all(isinstance(row, dict) for row in inner):
            raise BadEvent(f"`{self._nested}` is not a list of objects")
        return [msgspec.convert(row | outer, row_type) for row in inner]


def _column(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds == {int}:
        values = [None if value is None else str(value) for value in values]
    elif kinds - {str}:
        values = [value if value is None or type(value) is str else _text(value) for value in values]
    return pl.Series(values, dtype=pl.String)


def _text(value: Any) -> str:
    return msgspec.json.encode(value).decode()
