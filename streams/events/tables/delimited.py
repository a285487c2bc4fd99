"""CSV and TSV.

polars splits the lines that are plainly one whole row each. The csv module takes the others (a cell with a line break
in it, a stray quote, too few cells), since it can say where a bad row is and go on from the next line.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.journal import Reject
from sidecart.streams.events.opening import open_bytes
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables.columns import HEADER_WITHIN_LINES, HeaderRow, best_header
from sidecart.streams.events.tables.source import TableSource, cell

SEPARATORS = ",;\t|"
CHUNK_CHARACTERS = 2 << 20
csv.field_size_limit(CHUNK_CHARACTERS)  # A product's description may have a picture in it.


class TextFile(NamedTuple):
    path: Path
    encoding: str

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        with open_bytes(self.path) as file:
            yield io.TextIOWrapper(file, self.encoding, errors="replace")

    def top(self, lines: int) -> list[str]:
        with self.open() as file:
            return list(islice(iter(partial(file.readline, limits.RECORD_BYTES), ""), lines))


def find_header(top: Sequence[str], settings: InputSettings) -> HeaderRow | None:
    def rows() -> Iterator[HeaderRow]:
        for number, line in enumerate(top[:HEADER_WITHIN_LINES], 1):
            for separator in settings.delimiter or SEPARATORS:
                with suppress(csv.Error):
                    yield number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True))

    return best_header(rows(), settings)


class Delimited(TableSource):
    is_plain_text = True

    def __init__(self, file: TextFile, header: HeaderRow) -> None:
        self._file = file
        self._above, self._separator, self.header = header
        self._named = max(place for place, name in enumerate(self.header, 1) if name)

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        with self._file.open() as file:
            first = len(list(islice(file, self._above))) + 1
            ahead: list[str] = []
            while lines := ahead + file.readlines(CHUNK_CHARACTERS):
                text = pl.Series(lines, dtype=pl.String)
                whole = text.str.contains(self._whole_row())
                rows, taken, end = self._split_others(lines, (~whole).arg_true().to_list(), file, first, reject)
                whole.scatter([index for index in taken if index < len(whole)], False)
                others = pl.DataFrame(
                    {"line": list(rows)} | {cell(place): [row[place] for row in rows.values()] for place in places},
                    schema={"line": pl.Int64} | dict.fromkeys(map(cell, places), pl.String),
                )
                plain = self._split_whole(text.filter(whole), places)
                plain.insert_column(0, (whole.arg_true().cast(pl.Int64) + first).alias("line"))
                yield plain.merge_sorted(others, "line") if rows else plain
                first, ahead = first + end, lines[end:]

    def _whole_row(self) -> str:
        separator = f"\\x{ord(self._separator):02x}"
        one = f'(?:[^"{separator}\\n]*|"(?:[^"\\n]|"")*")'
        return f"^{one}(?:{separator}{one}){{{len(self.header) - 1}}}\\n$"

    def _split_whole(self, lines: pl.Series, places: Sequence[int]) -> pl.DataFrame:
        schema = dict.fromkeys(map(cell, range(len(self.header))), pl.String)
        if lines.is_empty():
            return pl.DataFrame(schema=dict.fromkeys(map(cell, places), pl.String))
        data = lines.str.join("").cast(pl.Binary).item()
        table = pl.scan_csv(data, has_header=False, separator=self._separator, schema=schema)
        return table.select(map(cell, places)).collect()

    def _split_others(
        self, lines: list[str], starts: list[int], file: io.TextIOWrapper, first: int, reject: Reject
    ) -> tuple[dict[int, list[str]], list[int], int]:
        """Rows by line number, the indexes of lines that continue a row, and the index of the first line not used."""

        def onwards(start: int) -> Iterator[str]:
            for index in count(start):
                if index == len(lines):
                    if not (line := file.readline()):
                        return
                    lines.append(line)
                yield lines[index]

        rows: dict[int, list[str]] = {}
        taken: list[int] = []
        size, end = len(lines), 0
        for start in starts:
            if start < end:
                continue
            try:
                row, span = self._row(onwards(start))
            except csv.Error as error:
                reject(first + start, str(error))
                continue
            if any(row):
                rows[first + start] = row + [""] * (len(self.header) - len(row))
            end = start + span
            taken += range(start + 1, end)
        return rows, taken, max(size, end)

    def _row(self, lines: Iterator[str]) -> tuple[list[str], int]:
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        try:
            row = [text.strip() for text in next(reader)]
        except csv.Error as error:
            raise csv.Error(f"a quoted cell is not closed where it should be ({error})") from None
        if any(row) and (len(row) < self._named or any(row[len(self.header) :])):
            raise csv.Error(f"{len(row)} cells where the table has {len(self.header)} columns")
        return row, reader.line_num
