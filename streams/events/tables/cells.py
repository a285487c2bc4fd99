"""Ids, text and numbers as spreadsheets and databases write them."""

from collections.abc import Callable, Iterator
from functools import cached_property

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.settings import InputSettings

Scan = Callable[[], Iterator[pl.Series]]  # Some cells of the whole file, a chunk at a time.
EMPTY = ["", "nan", "NaN", "null", "NULL", "None", "n/a", "N/A", "#N/A", "<NA>", "\\N", "(not set)"]
ROUNDED_ID = r"^\d(\.\d+)?[Ee]\+\d+$"
UNDECODED = "\N{REPLACEMENT CHARACTER}"
CURRENCY = r"\p{Sc}|\b[A-Z]{3}\b"
DIGITS = {
    ".": r"^[-+]?(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})?(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}


def text(cells: pl.Series) -> pl.Series:
    """Null where the cell says nothing."""
    if cells.dtype.is_numeric():
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    cells = cells.cast(pl.String).str.strip_chars()
    return cells.set(empty, None) if (empty := cells.is_in(EMPTY)).any() else cells


def ids(cells: pl.Series) -> pl.Series:
    """A column with gaps comes out of pandas as 13085.0, and ="007" is how an export makes Excel keep the zeros."""
    cells = text(cells)
    if cells.str.ends_with(".0").any() or cells.str.starts_with("=").any():
        return cells.str.replace(r'^(?:(\d+)\.0|="(.+)")$', "${1}${2}")
    return cells


def id_faults(cells: pl.Series, settings: InputSettings) -> Iterator[tuple[pl.Series, str]]:
    yield cells.str.len_bytes() > limits.ID_BYTES, f"is longer than {limits.ID_BYTES} bytes"
    if cells.str.contains("+", literal=True).any():
        yield cells.str.contains(ROUNDED_ID), "has lost digits in a spreadsheet: export the column as text"
    yield undecoded(cells, settings)


def undecoded(cells: pl.Series, settings: InputSettings) -> tuple[pl.Series, str]:
    encoding = settings.encoding.removesuffix("-sig")
    return cells.str.contains(UNDECODED, literal=True), f"is not {encoding} text: give --encoding, such as cp1252"


def category_path(levels: list[pl.Series]) -> pl.Series:
    """From columns, broad to narrow. One may hold several levels: "Food > Pasta", "food.pasta" or a JSON list."""
    path = pl.concat_str([pl.lit(text(level)) for level in levels], separator=">", ignore_nulls=True)
    dotted, listed = path.str.contains(r"^[a-z_]+(\.[a-z_]+)+$"), path.str.contains(r"""^\[["'].*["']\]$""")
    path = (
        pl.when(dotted)
        .then(path.str.replace_all(".", ">", literal=True))
        .when(listed)
        .then(path.str.slice(2).str.head(-2).str.replace_all(r"""["'], ?["']""", ">"))
        .otherwise(path)
    )
    return pl.select(path.str.normalize("NFC").str.extract_all(r"[^>|\s](?:[^>|]*[^>|\s])?")).to_series()


class Numbers:
    """A file has one decimal mark. 1,234 is read only once some other number has shown which that is."""

    def __init__(self, settings: InputSettings, scan: Scan, journal: Journal) -> None:
        self._given, self._scan, self._journal = settings.decimal, scan, journal
        self._has_commas = False

    def read(self, cells: pl.Series, least: float = -limits.MAGNITUDE) -> tuple[pl.Series, list[tuple[pl.Series, str]]]:
        """The numbers, and for each fault the rows that have it."""
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64).fill_nan(None)
            faults = []
        else:
            cells = text(cells)
            values = self._parse(cells)
            unread = values.is_null() & cells.is_not_null()
            faults = [(unread, "is not a number")]
            if self._has_commas and not self._mark:
                unclear = unread & _bare(cells).str.contains(DIGITS["."])
                faults.insert(0, (unclear, "could have a decimal comma or a thousands comma: give --decimal"))
        faults.append((~values.is_between(least, limits.MAGNITUDE), f"is not from {least:g} to {limits.MAGNITUDE:g}"))
        return values, faults

    def _parse(self, cells: pl.Series) -> pl.Series:
        self._has_commas = self._has_commas or self._given == "," or cells.str.contains(",", literal=True).any()
        mark = self._mark if self._has_commas else None
        values = cells.cast(pl.Float64, strict=False)
        if mark != "," and values.null_count() == cells.null_count():
            return values
        bare = _bare(cells)
        if mark:
            bare = bare.set(~bare.str.contains(DIGITS[mark]), None)
            bare = bare.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".")
        return bare.cast(pl.Float64, strict=False)

    @cached_property
    def _mark(self) -> str | None:
        if self._given:
            return self._given
        for cells in map(_bare, self._scan()):
            # A number that fits both ways counts for both.
            point, comma = (cells.str.contains(DIGITS[mark]).sum() for mark in ".,")
            if point != comma:
                self._journal.understood["decimal mark"] = mark = "." if point > comma else ","
                return mark
        return None


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency or spaces, and with a plain minus in front for every way to write a negative."""
    cells = cells.str.normalize("NFKC").str.replace_all(f"{CURRENCY}|['\N{RIGHT SINGLE QUOTATION MARK}]", "")
    cells = cells.str.replace_all(r" (\d{3})\b", "${1}").str.strip_chars().str.replace("\N{MINUS SIGN}", "-")
    return cells.str.replace(r"^(?:\((.+)\)|(.+)-)$", "-${1}${2}")
