"""Ids, text and numbers as spreadsheets and databases write them."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.journal import Journal, Remedy
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables import placeholders

T = TypeVar("T")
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


class BadCells(NamedTuple):
    rows: pl.Series
    reason: str
    remedy: Remedy | None = None


def text(cells: pl.Series) -> pl.Series:
    """Null where the cell says nothing."""
    if cells.dtype.is_numeric():
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    cells = cells.cast(pl.String).str.strip_chars()
    return cells.set(empty, None) if (empty := cells.is_in(EMPTY)).any() else cells


def ids(cells: pl.Series) -> pl.Series:
    """From `text`, without what a tool added to them.

    A column with gaps comes out of pandas as 13085.0. Exports write ="007" or '007 to make Excel keep the zeros.
    """
    if cells.str.ends_with(".0").any() or cells.str.starts_with("=").any() or cells.str.starts_with("'").any():
        return cells.str.replace(r"""^(?:(\d+)\.0|="(.+)"|'([0-9=+@-][^']*|[^'\s]+))$""", "${1}${2}${3}")
    return cells


def word(text: str) -> str:
    """A status or a flag as it is compared: "In_Stock" is "instock", and "'-1.0" is "-1"."""
    text = re.sub(r"^'|\.$|[\s_]|(?<=\w)-", "", unicodedata.normalize("NFKC", text).casefold())
    try:
        return f"{float(text):g}"
    except ValueError:
        return text


def meanings(cells: pl.Series, meaning: Callable[[str], object], kind: pl.DataType | type[pl.DataType]) -> pl.Series:
    """What each cell's text means, worked out once for each distinct text."""
    found = {text: meaning(text) for text in cells.drop_nulls().unique().to_list()}
    return cells.replace_strict(found, default=None, return_dtype=kind) if found else cells.cast(kind)


def per_text(texts: pl.Series, work_out: Callable[[str], T]) -> list[T]:
    """As `meanings`, where those are Python objects. No text may be null."""
    distinct = texts.unique()
    found = list(map(work_out, distinct.to_list()))
    return list(map(found.__getitem__, texts.cast(pl.Enum(distinct)).to_physical().to_list()))


def any_has(texts: pl.Series, character: str) -> bool:
    """One search through all the texts together is twice as fast as one in each."""
    return character in texts.str.join("").item()


def id_faults(cells: pl.Series) -> Iterator[BadCells]:
    yield BadCells(cells.str.len_bytes() > limits.ID_BYTES, f"is longer than {limits.ID_BYTES} bytes")
    if any_has(cells, "+"):
        yield BadCells(cells.str.contains(ROUNDED_ID), "has lost digits in a spreadsheet: export the column as text")


def undecoded(cells: pl.Series, settings: InputSettings) -> BadCells:
    encoding = settings.encoding.removesuffix("-sig")
    reason = f"is not {encoding} text: give --encoding, such as cp1252"
    return BadCells(cells.str.contains(UNDECODED, literal=True), reason, {"encoding": "cp1252"})


class Numbers:
    """A file has one decimal mark. 1,234 is read only once some other number has shown which that is."""

    def __init__(self, settings: InputSettings, scan: Scan, journal: Journal) -> None:
        self._given, self._scan, self._journal = settings.decimal, scan, journal

    def read(self, cells: pl.Series, least: float = -limits.MAGNITUDE) -> tuple[pl.Series, list[BadCells]]:
        """The numbers, and for each fault the rows that have it."""
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64).fill_nan(None)
            faults = []
        else:
            cells = text(cells)
            marked = cells.str.contains(GROUPED).any()
            values = _parse(cells, self._mark if marked else None)
            unread = values.is_null() & cells.is_not_null()
            if unread.any():
                unread &= ~cells.is_in(placeholders.WORDS)
            faults = [BadCells(unread, "is not a number")]
            if marked and not self._mark:
                unclear = unread & bare(cells).str.contains(DIGITS["."])
                reason = "could have a decimal comma or a thousands comma: give --decimal"
                faults.insert(0, BadCells(unclear, reason, {"decimal": "."}))
        reason = f"is not from {least:g} to {limits.MAGNITUDE:g}"
        faults.append(BadCells(~values.is_between(least, limits.MAGNITUDE), reason))
        return values, faults

    @cached_property
    def _mark(self) -> str | None:
        if self._given:
            return self._given
        for cells in map(bare, self._scan()):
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
    digits = bare(cells)
    if mark:
        digits = digits.set(~digits.str.contains(DIGITS[mark]), None)
        digits = digits.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".")
    return digits.cast(pl.Float64, strict=False)


def bare(cells: pl.Series) -> pl.Series:
    """Without currency or spaces, and with a plain minus in front for every way to write a negative."""
    cells = cells.str.normalize("NFKC").str.replace_all(f"{CURRENCY}|['\N{RIGHT SINGLE QUOTATION MARK}]", "")
    cells = cells.str.replace_all(r" (\d{3})\b", "${1}").str.strip_chars().str.replace("\N{MINUS SIGN}", "-")
    return cells.str.replace(r"^(?:\((.+)\)|(.+)-)$", "-${1}${2}")
