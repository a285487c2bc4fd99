"""Ids, text and numbers as spreadsheets and databases write them."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.settings import InputSettings

Scan = Callable[[], Iterator[pl.Series]]  # Some cells of the whole file, a chunk at a time.
EMPTY = ["", "nan", "NaN", "null", "NULL", "None", "n/a", "N/A", "#N/A", "<NA>", "\\N", "(not set)"]
ROUNDED_ID = r"^\d(\.\d+)?[Ee]\+\d+$"
UNDECODED = "\N{REPLACEMENT CHARACTER}"
CURRENCY = r"\p{Sc}|\b[A-Z]{3}\b"
GROUPED = r",|\.[0-9]{3}(?:[^0-9]|$)"  # Numbers that can't be read without knowing the decimal mark.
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


def categories(columns: list[pl.Series]) -> list[tuple[str, ...]]:
    """From columns, broad to narrow."""
    paths = pl.select(pl.concat_str([pl.lit(text(column)).fill_null("") for column in columns], separator="\0"))
    return list(map(_levels, paths.to_series().to_list()))


@lru_cache(1 << 16)
def _levels(path: str) -> tuple[str, ...]:
    """A cell may hold several: "Food > Pasta", "food.pasta" or a JSON list."""
    levels: list[str] = []
    for cell in unicodedata.normalize("NFC", path).split("\0"):
        if re.fullmatch(r"[a-z_]+(\.[a-z_]+)+", cell):
            levels += cell.split(".")
        elif listed := re.fullmatch(r"""\[["'](.*)["']\]""", cell):
            levels += re.split(r"""["'], ?["']""", listed[1])
        else:
            levels += re.split("[>|]", cell)
    return tuple(level[: limits.TEXT_CHARACTERS] for level in map(str.strip, levels) if level)[: limits.CATEGORY_LEVELS]


class Numbers:
    """A file has one decimal mark. 1,234 is read only once some other number has shown which that is."""

    def __init__(self, settings: InputSettings, scan: Scan, journal: Journal) -> None:
        self._given, self._scan, self._journal = settings.decimal, scan, journal

    def read(self, cells: pl.Series, least: float = -limits.MAGNITUDE) -> tuple[pl.Series, list[tuple[pl.Series, str]]]:
        """The numbers, and for each fault the rows that have it."""
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64).fill_nan(None)
            faults = []
        else:
            cells = text(cells)
            marked = cells.str.contains(GROUPED).any()
            values = _parse(cells, self._mark if marked else None)
            unread = values.is_null() & cells.is_not_null()
            faults = [(unread, "is not a number")]
            if marked and not self._mark:
                unclear = unread & _bare(cells).str.contains(DIGITS["."])
                faults.insert(0, (unclear, "could have a decimal comma or a thousands comma: give --decimal"))
        faults.append((~values.is_between(least, limits.MAGNITUDE), f"is not from {least:g} to {limits.MAGNITUDE:g}"))
        return values, faults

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


def _parse(cells: pl.Series, mark: str | None) -> pl.Series:
    values = cells.cast(pl.Float64, strict=False)
    if mark != "," and values.null_count() == cells.null_count():
        return values
    bare = _bare(cells)
    if mark:
        bare = bare.set(~bare.str.contains(DIGITS[mark]), None)
        bare = bare.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".")
    return bare.cast(pl.Float64, strict=False)


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency or spaces, and with a plain minus in front for every way to write a negative."""
    cells = cells.str.normalize("NFKC").str.replace_all(f"{CURRENCY}|['\N{RIGHT SINGLE QUOTATION MARK}]", "")
    cells = cells.str.replace_all(r" (\d{3})\b", "${1}").str.strip_chars().str.replace("\N{MINUS SIGN}", "-")
    return cells.str.replace(r"^(?:\((.+)\)|(.+)-)$", "-${1}${2}")
