"""A table's cells by field, a chunk of rows at a time, with the first fault of each row."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables import cells
from sidecart.streams.events.tables.columns import Layout
from sidecart.streams.events.tables.source import Source, cell
from sidecart.streams.events.tables.times import Times

NUMBER_FIELDS = ("quantity", "price", "value", "dwell", "rating")
SHOWN_CHARACTERS = 40


class Table:
    def __init__(self, source: Source, layout: Layout, settings: InputSettings, journal: Journal) -> None:
        self.source, self.layout, self.settings, self.journal = source, layout, settings, journal
        self.numbers = cells.Numbers(settings, partial(self._scan, NUMBER_FIELDS), journal)
        self.times = Times(settings, partial(self._scan, ("ts",)), journal)

    def chunks(self, places: Sequence[int]) -> Iterator["Chunk"]:
        """Without empty rows. A chunk's faults are reported, in line order, when the next chunk is asked for."""
        faults: dict[int, str] = {}
        for frame in self.source.chunks(places, faults.__setitem__):
            # Few rows lack an item, so only those are looked at in full.
            itemless = frame.filter(cells.text(frame[cell(self.layout.places["item_id"])]).is_null())
            empty = itemless.filter(pl.all_horizontal(cells.text(itemless[cell(place)]).is_null() for place in places))
            if len(frame := frame.filter(~pl.col("line").is_in(empty["line"].implode())) if len(empty) else frame):
                yield Chunk(self, frame, faults)
            for line in sorted(faults):
                self.journal.reject(line, faults.pop(line))

    def _scan(self, fields: Iterable[str]) -> Iterator[pl.Series]:
        places = sorted({self.layout.places[field] for field in fields if field in self.layout.places})
        for frame in self.source.chunks(places, lambda line, reason: None):
            yield pl.concat(cells.text(frame[cell(place)]) for place in places)


class Chunk:
    """Every reader gives a column of nulls for a field that the table lacks."""

    def __init__(self, table: Table, frame: pl.DataFrame, faults: dict[int, str]) -> None:
        self.table, self.frame, self._faults = table, frame, faults
        self.lines = frame["line"]
        self.good = self.constant(True, pl.Boolean)

    def __contains__(self, field: str) -> bool:
        return field in self.table.layout.places

    def constant(self, value: object, kind: pl.DataType | type[pl.DataType]) -> pl.Series:
        return pl.repeat(value, len(self.frame), dtype=kind, eager=True)  # type: ignore[call-overload]

    def raw(self, field: str) -> pl.Series:
        return self.frame[cell(self.table.layout.places[field])] if field in self else self.constant(None, pl.String)

    def text(self, field: str) -> pl.Series:
        return cells.text(self.raw(field)) if field in self else self.raw(field)

    def words(self, field: str) -> pl.Series:
        """Text that is kept, and so must have been decoded rightly."""
        words = self.text(field)
        self.refuse(field, *cells.undecoded(words, self.table.settings))
        if (words.str.len_bytes() != words.str.len_chars()).any():
            words = words.str.normalize("NFC")
        return words.str.head(limits.TEXT_CHARACTERS)

    def ids(self, field: str) -> pl.Series:
        if field not in self:
            return self.raw(field)
        ids = cells.ids(self.raw(field))
        for rows, fault in cells.id_faults(ids, self.table.settings):
            self.refuse(field, rows, fault)
        return ids

    def numbers(self, field: str, where: pl.Series | bool = True, least: float = -limits.MAGNITUDE) -> pl.Series:
        """A bad number is a fault only in the rows `where` it is needed."""
        if field not in self:
            return self.constant(None, pl.Float64)
        values, faults = self.table.numbers.read(self.raw(field), least)
        for rows, fault in faults:
            self.refuse(field, rows & where, fault)
        return values

    def categories(self) -> list[tuple[str, ...]]:
        columns = [self.frame[cell(place)] for place in self.table.layout.categories]
        for column in columns:
            self.refuse("category", *cells.undecoded(column.cast(pl.String), self.table.settings))
        return cells.categories(columns or [self.constant(None, pl.String)])

    def refuse(self, field: str, rows: pl.Series, fault: str) -> None:
        if not rows.any() or not (rows := rows.fill_null(False) & self.good).any():
            return
        self.good &= ~rows
        name = self.table.layout.name(field)
        for line, value in zip(self.lines.filter(rows), self.raw(field).filter(rows).cast(pl.String), strict=True):
            self._faults[line] = f"{name} {value[:SHOWN_CHARACTERS]!r} {fault}" if value else f"{name} {fault}"

    def skip(self, rows: pl.Series, reason: str) -> None:
        rows = rows.fill_null(False) & self.good
        self.table.journal.skip(reason, int(rows.sum()))
        self.good &= ~rows
