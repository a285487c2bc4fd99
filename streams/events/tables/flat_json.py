"""JSON Lines whose objects are the rows of a table."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from sidecart.streams.events.journal import Reject
from sidecart.streams.events.opening import numbered_lines, open_bytes
from sidecart.streams.events.parse import json_object
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.tables.source import CHUNK_ROWS, cell


class FlatJson:
    def __init__(self, path: Path, header: list[str]) -> None:
        self._path, self.header = path, header

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        with open_bytes(self._path) as file:
            lines = numbered_lines(file)
            while chunk := list(islice(lines, CHUNK_ROWS // 4)):
                rows = {}
                for number, line in chunk:
                    try:
                        rows[number] = json_object(line)
                    except BadEvent as error:
                        reject(number, str(error))
                columns = {cell(place): _column(rows, self.header[place]) for place in places}
                yield pl.DataFrame({"line": pl.Series(list(rows), dtype=pl.Int64), **columns})


def _column(rows: dict[int, dict[str, Any]], name: str) -> pl.Series:
    values = (row.get(name) for row in rows.values())
    return pl.Series(
        [value if value is None or type(value) is str else _text(value) for value in values], dtype=pl.String
    )


def _text(value: Any) -> str:
    if type(value) is list and all(isinstance(part, str) for part in value):
        return " > ".join(value)
    return msgspec.json.encode(value).decode()
