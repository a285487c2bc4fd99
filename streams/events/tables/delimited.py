"""CSV and TSV.

polars splits the lines that are plainly one whole row each. The csv module takes the others (a cell with a line break
in it, a stray quote, too few cells), since it can say where a bad row is and go on from the next line.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path

import polars as pl

from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.journal import Journal, Reject
from sidecart.streams.events.opening import open_bytes
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables.columns import headerless, recognise
from sidecart.streams.events.tables.source import cell

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 30
CHUNK_CHARACTERS = 2 << 20


class Delimited:
    def __init__(self, path: Path, settings: InputSettings, journal: Journal) -> None:
        self._path, self._encoding = path, settings.encoding
        with self._open() as file:
            top = list(islice(iter(partial(file.readline, limits.RECORD_BYTES), ""), HEADER_WITHIN_LINES))
        self._above, self._separator, self.header = _find_header(top, settings)
        self._named = max(place for place, name in enumerate(self.header, 1) if name)
        where = f"header on line {self._above}" if self._above else "no header"
        journal.understood["format"] = f"cells separated by {self._separator!r}, {where}"

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        with self._open() as file:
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

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        with open_bytes(self._path) as file:
            yield io.TextIOWrapper(file, self._encoding, errors="replace")

    def _whole_row(self) -> str:
        separator = f"\\x{ord(self._separator):02x}"
        one = f'(?:[^"{separator}\\n]*|"(?:[^"\\n]|"")*")'
        return f"^{one}(?:{separator}{one}){{{len(self.header) - 1}}}\\n$"

    def _split_whole(self, lines: pl.Series, places: Sequence[int]) -> pl.DataFrame:
        schema = dict.fromkeys(map(cell, range(len(self.header))), pl.String)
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


def _find_header(top: list[str], settings: InputSettings) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most known names. The line's number is 0 where there is no header."""
    best, found = (0, 0), None
    for number, line in enumerate(top, 1):
        for separator in settings.separator.replace("tab", "\t") if settings.separator else SEPARATORS:
            try:
                names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            except csv.Error:
                continue
            if headerless(settings):
                names = [str(place) for place in range(1, len(names) + 1)]
            known = len(recognise(names, settings).used) if len(names) > 1 and any(names) else 0
            # With no known name anywhere, the first line of several cells is what the error should show.
            score = (known, len(names) > 1 and any(names))
            if score > best:
                best, found = score, (0 if headerless(settings) else number, separator, names)
    if not found or "\0" in "".join(found[2]):
        raise SidecartError(
            f"it is not JSON Lines, Parquet, or a table in {settings.encoding.removesuffix('-sig')} with separators "
            f"(see --encoding and --separator): it starts with {''.join(top)[:60]!r}"
        )
    return found
