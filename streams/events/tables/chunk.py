"""A table's cells by field, a chunk of rows at a time, with the first fault of each row."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl
from xxhash import xxh32_hexdigest

from sidecart.streams.events import limits
from sidecart.streams.events.journal import Remedy, combined
from sidecart.streams.events.tables import cells, placeholders
from sidecart.streams.events.tables.categories import Path
from sidecart.streams.events.tables.export import EMPTY, When
from sidecart.streams.events.tables.source import cell
from sidecart.streams.events.tables.table import Table

SHOWN_CHARACTERS = 40


def chunks(table: Table, places: Sequence[int]) -> Iterator["Chunk"]:
    """Without empty rows. A chunk's faults are reported, in line order, when the next chunk is asked for."""
    faults: dict[int, str] = {}
    item = table.layout.places.get("item_id", places[0])
    for frame in table.source.chunks(places, faults.__setitem__):
        chunk = Chunk(table, frame, faults)
        if chunk.text_at(item).null_count():  # Few rows lack an item, so only those are looked at in full.
            itemless = frame.filter(chunk.text_at(item).is_null())
            empty = itemless.filter(pl.all_horizontal(cells.text(itemless[cell(place)]).is_null() for place in places))
            chunk = chunk.with_rows(frame.filter(~pl.col("line").is_in(empty["line"].implode())))
        if len(chunk.frame):
            yield chunk
        for line in sorted(faults):
            table.journal.reject(line, faults.pop(line))


class Chunk:
    """Every reader gives a column of nulls for a field that the table lacks.

    A column of `frame` that has a field's name was worked out from the cells, and counts in place of the table's own.
    """

    def __init__(self, table: Table, frame: pl.DataFrame, faults: dict[int, str]) -> None:
        self.table, self.frame, self._faults = table, frame, faults
        self.lines = frame["line"]
        self.good = self.constant(True, pl.Boolean)  # Neither rejected nor skipped.
        self._texts: dict[str, pl.Series] = {}  # By the frame's column.

    def __contains__(self, field: str) -> bool:
        return field in self.table.layout.places or field in self.frame

    def with_rows(self, frame: pl.DataFrame) -> "Chunk":
        return Chunk(self.table, frame, self._faults)

    def constant(self, value: object, kind: pl.DataType | type[pl.DataType]) -> pl.Series:
        return pl.repeat(value, len(self.frame), dtype=kind, eager=True)  # type: ignore[call-overload]

    def raw(self, field: str) -> pl.Series:
        return self.frame[self._column(field)] if field in self else self.constant(None, pl.String)

    def text(self, field: str) -> pl.Series:
        return self.text_in(self._column(field)) if field in self else self.raw(field)

    def text_at(self, place: int) -> pl.Series:
        return self.text_in(cell(place))

    def text_in(self, column: str) -> pl.Series:
        if column not in self._texts:
            self._texts[column] = cells.text(self.frame[column])
        return self._texts[column]

    def set_text(self, column: str, text: pl.Series) -> None:
        self.frame = self.frame.with_columns(text.alias(column))
        self._texts[column] = text

    def _column(self, field: str) -> str:
        return field if field in self.frame else cell(self.table.layout.places[field])

    def words(self, field: str) -> pl.Series:
        """Text that is kept, and so must have been decoded rightly."""
        if (words := self.text(field)).null_count() == len(words):
            return words
        if (words.str.len_bytes() != words.str.len_chars()).any():
            self._refuse_undecoded(field, words)
            words = words.str.normalize("NFC")
        too_long = (words.str.len_bytes() > limits.TEXT_CHARACTERS).any()
        return words.str.head(limits.TEXT_CHARACTERS) if too_long else words

    def ids(self, field: str) -> pl.Series:
        """Null for a placeholder too."""
        if field not in self:
            return self.raw(field)
        ids = self.text(field) if self.raw(field).dtype.is_integer() else cells.ids(self.text(field))
        if (doubtful := ids.is_in(placeholders.NOT_IDS)).any():
            words = [word for word in ids.filter(doubtful).unique() if not self.table.is_real_id(field, word)]
            ids = self.without(field, ids, words)
        for bad in cells.id_faults(ids):
            self.refuse(field, *bad)
        self._refuse_undecoded(field, ids)
        return ids

    def without(self, field: str, ids: pl.Series, words: list[str]) -> pl.Series:
        """The ids with null for these words, which are counted for `check`."""
        if not (found := ids.is_in(words)).any():
            return ids
        for word, count in ids.filter(found).value_counts().iter_rows():
            self.table.journal.placeholders[field, word] += count
        return ids.set(found, None)

    def item_ids(self) -> pl.Series:
        """Each row's item, by its name where the export allows that and the row has no id."""
        ids, layout = self.ids("item_id"), self.table.layout
        if "variant_id" in self:
            variant = self.ids("variant_id")
            ids = variant.zip_with((variant != "0").fill_null(False), ids)
        if not (layout.names_items and layout.export.naming and ids.null_count()):
            return ids
        options = [
            pl.lit(self.text_at(place)).replace(layout.export.naming.no_option, None) for place in layout.option_places
        ]
        name = pl.lit(self.words("title"))
        if options:
            variant_name = pl.concat_str(options, separator=" / ", ignore_nulls=True).str.normalize("NFC")
            name = pl.when(variant_name == "").then(name).otherwise(name + " - " + variant_name)
        return ids.fill_null(shortened(pl.select(name).to_series()))

    def numbers(self, field: str, where: pl.Series | bool = True, least: float = -limits.MAGNITUDE) -> pl.Series:
        """A bad number is a fault only in the rows `where` it is needed."""
        if field not in self:
            return self.constant(None, pl.Float64)
        values, faults = self.table.numbers.read(self.raw(field), least)
        for bad in faults:
            self.refuse(field, bad.rows & where, bad.reason, bad.remedy)
        return values

    def categories(self) -> list[tuple[Path, tuple[Path, ...]]]:
        """For each row, the main category and the others."""
        columns = [self.text_at(place) for place, _ in self.table.layout.categories]
        for column in columns:
            self._refuse_undecoded("category", column)
        return self.table.categories.read(columns or [self.constant(None, pl.String)])

    def any_of(self, tests: Iterable[When | None]) -> pl.Series:
        """The rows for which one of the tests holds."""
        rows = self.constant(False, pl.Boolean)
        for test in filter(None, tests):
            if (place := self.table.layout.header.first(test.column)) is not None:
                holds = _passes(test, self.text_at(place))
                rows |= holds & self.any_of([test.and_]) if test.and_ else holds
        return rows

    def refuse(self, field: str, rows: pl.Series, fault: str, remedy: Remedy | None = None) -> None:
        if not rows.any() or not (rows := rows.fill_null(False) & self.good).any():
            return
        self.good &= ~rows
        journal, name = self.table.journal, self.table.layout.name(field)
        journal.remedy = combined(journal.remedy, remedy or {})
        for line, value in zip(self.lines.filter(rows), self.raw(field).filter(rows).cast(pl.String), strict=True):
            self._faults[line] = f"{name} {value[:SHOWN_CHARACTERS]!r} {fault}" if value else f"{name} {fault}"

    def _refuse_undecoded(self, field: str, texts: pl.Series) -> None:
        # In another format, the damage was done before the file was written, and no encoding would help.
        if self.table.source.is_plain_text and cells.any_has(texts, cells.UNDECODED):
            self.refuse(field, *cells.undecoded(texts, self.table.settings))

    def rejected(self) -> pl.Series:
        return self.lines.is_in(list(self._faults)) if self._faults else self.constant(False, pl.Boolean)

    def skip(self, rows: pl.Series, reason: str) -> None:
        if rows.any():
            rows = rows.fill_null(False) & self.good
            self.table.journal.skip(reason, int(rows.sum()))
            self.good &= ~rows


def _passes(test: When, texts: pl.Series) -> pl.Series:
    words = (test.is_ or test.is_not).split()
    holds = cells.meanings(texts, lambda text: (cells.word(text) in words) == bool(test.is_), pl.Boolean)
    return holds.fill_null(test.is_ == EMPTY)


def shortened(names: pl.Series) -> pl.Series:
    """Names as ids. One that is too long is cut, and ends in a hash of the whole so that it stays distinct."""

    def shorten(name: str) -> str:
        whole = name.encode()
        return f"{whole[: limits.ID_BYTES - 9].decode(errors='ignore')}~{xxh32_hexdigest(whole)}"

    too_long = names.filter(names.str.len_bytes() > limits.ID_BYTES).unique()
    return names.replace({name: shorten(name) for name in too_long}) if len(too_long) else names
