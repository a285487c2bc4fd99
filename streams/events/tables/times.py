"""Times as tables spell them, into epoch milliseconds."""

import re
from functools import cached_property

import polars as pl

from sidecart.streams.events.journal import Journal, Unreadable
from sidecart.streams.events.schema import MICROSECONDS_BELOW, MILLISECONDS_BELOW, SECONDS_BELOW
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables.cells import Scan, text

DAY_SECONDS = 86_400
SERIAL_DAYS, SERIAL_OF_1970 = (32_874, 54_789), 25_569  # A spreadsheet's day numbers for 1990 to 2049.
COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?$"
EITHER_WAY = r"^(\d{1,2})[/-](\d{1,2})[/-](?:\d{4}|\d\d)\b"
# A spelling, and its strftime pattern. {s} is the separator, and {dm} the day and month in this file's order.
DATES = (
    (r"\d{4}(?P<s>[-/.])\d\d?[-/.]\d\d?", "%Y{s}%m{s}%d"),
    (r"\d\d?\.\d\d?\.(?P<year>\d{4}|\d\d)", "%d.%m.{y}"),
    (r"\d\d?(?P<s>[-/])\d\d?[-/](?P<year>\d{4}|\d\d)", "{dm}{s}{y}"),
    (r"\d\d?(?P<s>[- ])[a-z]{3,9}[- ](?P<year>\d{4}|\d\d)", "%d{s}{month}{s}{y}"),
    (r"[a-z]{3,9} \d\d?(?P<s>,? )\d{4}", "{month} %d{s}%Y"),
    (r"\d{8}", "%Y%m%d"),
)
CLOCK = (
    r"(?:(?P<gap>T|,? +|)(?P<clock>\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?|\d{6})(?P<noon> ?[ap]m)?"
    r"(?P<space> ?)(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[+-]\d\d(?::?\d\d)?))?)?"
)


class Times:
    def __init__(self, settings: InputSettings, scan: Scan, journal: Journal) -> None:
        self._format, self._zone, self._scan, self._journal = settings.time_format, settings.timezone, scan, journal
        self._default_zone = settings.timezone
        self._numbers: str | None = None  # What bare numbers are, which the first chunk that has any decides.

    def read(self, cells: pl.Series, zone: str | None = None) -> pl.Series:
        """Null where a cell is no time. `zone`, if given, is that of the cells that name none."""
        self._zone = zone or self._default_zone
        if cells.dtype == pl.Datetime:
            return self._epoch(cells)
        cells = text(cells)
        if self._format and "%" in self._format:
            self._journal.understood["times"] = self._format
            return self._by_pattern(cells, self._format)
        numbers = cells.cast(pl.Float64, strict=False)
        times = self._from_numbers(cells, numbers)
        # Most files have one spelling throughout, so the first cell's is tried before any other is looked for.
        for look_at_all in (False, True):
            if (left := cells.filter(times.is_null()).drop_nulls()).is_empty():
                break
            examples = left.gather(left.str.replace_all(r"\d", "0").arg_unique()) if look_at_all else left[:1]
            for pattern in dict.fromkeys(filter(None, map(self._pattern, examples))):
                times = times.fill_null(self._by_pattern(cells, pattern))
                self._journal.understood.setdefault("times", f"{pattern}, in {self._zone} unless a zone is named")
        return times

    def _from_numbers(self, cells: pl.Series, numbers: pl.Series) -> pl.Series:
        if self._numbers is None and numbers.null_count() < len(numbers):
            if numbers.is_between(*SERIAL_DAYS).all():
                self._numbers = "spreadsheet days"
            else:
                compact = cells.filter(numbers.is_not_null()).str.contains(COMPACT)
                self._numbers = "dates" if compact.sum() * 2 > len(compact) else "epoch"
        if self._numbers == "spreadsheet days":
            self._journal.understood.setdefault("times", f"spreadsheet day numbers, in {self._zone}")
            seconds = ((numbers - SERIAL_OF_1970) * DAY_SECONDS).round().clip(-1, SECONDS_BELOW)
            return self._epoch((seconds * 1000).cast(pl.Int64, strict=False).cast(pl.Datetime("ms")))
        if self._numbers != "epoch":
            return pl.Series(dtype=pl.Int64).extend_constant(None, len(cells))
        self._journal.understood.setdefault("times", "epoch numbers")
        number = pl.lit(numbers)
        milliseconds = (
            pl.when(number < SECONDS_BELOW)
            .then((number * 1000).round())
            .when(number < MILLISECONDS_BELOW)
            .then(number)
            .when(number < MICROSECONDS_BELOW)
            .then(number // 1000)
        )
        return pl.select(milliseconds.cast(pl.Int64, strict=False)).to_series()

    def _pattern(self, example: str) -> str | None:
        if self._numbers != "dates" and example.isdecimal():
            return None
        for spelling, date in DATES:
            if match := re.fullmatch(spelling + CLOCK, example, re.IGNORECASE | re.ASCII):
                part = match.groupdict("")
                separator = part.get("s", "")
                return date.format(
                    s=separator,
                    y="%y" if len(part.get("year", "")) == 2 else "%Y",
                    month="%B",
                    dm=separator.join(("%d", "%m") if "{dm}" in date and self._day_first else ("%m", "%d")),
                ) + _clock_pattern(part)
        return None

    def _by_pattern(self, cells: pl.Series, pattern: str) -> pl.Series:
        moments = cells.str.to_datetime(pattern, time_unit="us", strict=False)
        return self._epoch(moments, "UTC" if pattern.upper().endswith(("Z", "UTC", "GMT")) else None)

    def _epoch(self, moments: pl.Series, zone: str | None = None) -> pl.Series:
        zone = zone or self._zone
        if zone != "UTC" and not getattr(moments.dtype, "time_zone", None):
            moments = moments.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return moments.dt.epoch("ms")

    @cached_property
    def _day_first(self) -> bool:
        """Only a day after the 12th tells 01/02 from 02/01."""
        if self._format in ("day-first", "month-first"):
            return self._format == "day-first"
        example = ""
        for cells in self._scan():
            dates = cells.str.extract_groups(EITHER_WAY).struct.unnest().cast(pl.Int8, strict=False)
            first, second = dates.get_columns()
            days = cells.filter(first.is_between(13, 31) & (second <= 12))
            months = cells.filter(second.is_between(13, 31) & (first <= 12))
            if len(days) and len(months):
                example = f"{days[0]!r} has the day first and {months[0]!r} the month"
                break
            if len(days) or len(months):
                return bool(len(days))
            if not example and len(unclear := cells.filter(first != second)):
                example = f"{unclear[0]!r} could have the day or the month first"
        if example:
            problem = f"the date {example}: give --time-format day-first or month-first"
            raise Unreadable(problem, {"time_format": "day-first"})
        return True


def _clock_pattern(part: dict[str, str]) -> str:
    if not part["clock"]:
        return ""
    clock = ("%I" if part["noon"] else "%H") + (":%M" if ":" in part["clock"] else "%M%S")
    clock += ":%S%.f" if part["fraction"] else ":%S" if part["seconds"] else ""
    noon = part["noon"][:-2] + "%p" if part["noon"] else ""
    return part["gap"] + clock + noon + part["space"] + ("%#z" if part["offset"] else part["utc"])
