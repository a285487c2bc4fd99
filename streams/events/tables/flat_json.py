"""JSON Lines whose objects are the rows of a table."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from sidecart.streams.events.journal import Reject
from sidecart.streams.events.opening import line_blocks, numbered, open_bytes
from sidecart.streams.events.parse import decode_all, decode_checked
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.tables.source import CHUNK_ROWS, cell


class FlatJson:
    def __init__(self, path: Path, header: list[str]) -> None:
        self._path, self.header = path, header

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        names = {cell(place): self.header[place] for place in places}
        fields = [(field, Any, None) for field in names]
        decode_row = msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=names, gc=False)).decode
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
                if decoded := decode_all(lines, decode_row):
                    numbers += range(first, first + len(lines))
                    rows += decoded
                for number, line in () if decoded else numbered(first, lines):
                    try:
                        rows.append(decode_checked(line, decode_row))
                        numbers.append(number)
                    except BadEvent as error:
                        reject(number, str(error))
                if len(rows) >= CHUNK_ROWS:
                    yield take()
        yield take()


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
    if type(value) is list and all(isinstance(part, str) for part in value):
        return " > ".join(value)
    return msgspec.json.encode(value).decode()
