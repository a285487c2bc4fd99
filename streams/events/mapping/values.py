"""Ids, numbers and times as a shop's programs write them. Each function is given the value and its column's name."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from sidecart.streams.events import limits, schema
from sidecart.streams.events.dialects.common import loose_id
from sidecart.streams.events.mapping.envelopes import Fields, scaled_decimal
from sidecart.streams.events.mapping.paths import parsed
from sidecart.streams.events.schema import (
    MICROSECONDS_BELOW,
    MILLISECONDS_BELOW,
    SECONDS_BELOW,
    BadEvent,
    as_time,
    milliseconds,
    refusal,
    text_id,
)
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables.names import plain
from sidecart.streams.events.words import STOCK_WORDS

# With a currency's sign or code, or without. Letters are otherwise refused, so that base64 is never taken for a number.
NUMBER = re.compile(r"(?:[$€£¥₹] ?|[A-Z]{3} )?(-?[0-9]{1,15}(?:\.[0-9]+)?)(?: ?[$€£¥₹]| [A-Z]{3})?")
EPOCH = re.compile(r"[0-9]{1,20}(\.[0-9]+)?")
DATE_THEN_YEAR = re.compile(r"([0-9]{1,2})[./-]([0-9]{1,2})[./-]([0-9]{4})(.*)")
MONGO_KEYS = ("$oid", "$numberLong", "$numberDecimal", "$date")  # MongoDB's extended JSON: {"$oid": "65a..."}.


class FoundValues(msgspec.Struct, gc=False):
    """The values that were found in a record or an order line, with the means to read each."""

    found: Fields
    columns: dict[str, str]
    settings: InputSettings

    def id(self, name: str) -> str:
        return identifier(self.found[name], self.columns[name]) if name in self.found else ""

    def needed_id(self, name: str) -> str:
        if name not in self.found:
            raise BadEvent(f"the record has no `{self.columns[name]}`")
        return identifier(self.found[name], self.columns[name])

    def number(self, name: str, least: float = -limits.MAGNITUDE) -> float | None:
        return number(self.found[name], self.columns[name], self.settings, least) if name in self.found else None

    def time(self) -> int | float | None:
        return moment(self.found.get("ts"), self.columns["ts"], self.settings)


def identifier(value: Any, column: str) -> str:
    if type(value) is str:  # Most are, and a worker reads several for each event.
        return text_id(value, column)
    value = _bare(value)
    if value is not None and type(value) not in (str, int, float):
        raise BadEvent(f"`{column}` is not an id: {_shown(value)}")
    return loose_id(value, column)


def number(value: Any, column: str, settings: InputSettings, least: float = -limits.MAGNITUDE) -> float | None:
    if value is None:
        return None
    if type(value) not in (int, float):
        value = _spelled_number(_bare(value), column, settings.decimal)
    if not least <= value <= limits.MAGNITUDE:
        raise BadEvent(f"`{column}` {_shown(value)} is not from {least:g} to {limits.MAGNITUDE:g}")
    return float(value)


def in_stock(value: Any, column: str, settings: InputSettings) -> bool | None:
    """From yes or no, or from how many there are."""
    if value is None or type(value) is bool:
        return value
    if type(value) is str and plain(value) in STOCK_WORDS:
        return STOCK_WORDS[plain(value)]
    try:
        return (number(value, column, settings) or 0) > 0
    except BadEvent:
        raise BadEvent(f"`{column}` {_shown(value)} is not yes, no or a count") from None


def category_levels(value: Any) -> list[Any]:
    """From a list of levels, or from a text such as "Food > Pasta"."""
    value = parsed(value)
    if type(value) in (str, int):
        return [level for part in str(value).split(">") if (level := part.strip())]
    return [] if value is None else value if type(value) is list else [value]


def moment(value: Any, column: str, settings: InputSettings) -> int | float | None:
    """As Sidecart's `ts`. A time of 0 is none, since Protobuf can't tell the two apart."""
    if type(value) is int and SECONDS_BELOW <= value < MILLISECONDS_BELOW:
        return value
    value = _bare(value)
    if type(value) is str:
        if (written := _written_time(value, settings)) is not None:
            return as_time(milliseconds(written, column))
        if not EPOCH.fullmatch(value):
            raise BadEvent(f"`{column}` {_shown(value)} is not a time in a known form: see time_format")
        value = float(value) if "." in value else int(value)
    if value is not None and type(value) not in (int, float):
        raise BadEvent(f"`{column}` is not a time: {_shown(value)}")
    if not value:
        return None
    in_nanoseconds = MICROSECONDS_BELOW <= value < MICROSECONDS_BELOW * 1000
    return as_time(milliseconds(value // 1000 if in_nanoseconds else value, column))


def checked(message: Fields) -> Any:
    """One of Sidecart's messages, held to the types and limits of its schema."""
    try:
        return msgspec.convert(message, schema.Message)
    except msgspec.ValidationError as error:
        raise refusal(error) from None


def word_of(value: Any) -> str:
    """A type or a status as it is compared."""
    return plain(value) if type(value) is str else plain(str(value)) if type(value) in (int, bool) else ""


def _written_time(text: str, settings: InputSettings) -> float | None:
    """Epoch seconds, if the text is a date."""
    time_format, time = settings.time_format or "", None
    if "%" in time_format:
        with suppress(ValueError):
            time = datetime.strptime(text, time_format)
    elif time_format.endswith("-first") and (date := DATE_THEN_YEAR.fullmatch(text)):
        day, month = (date[1], date[2]) if time_format == "day-first" else (date[2], date[1])
        text = f"{date[3]}-{month:0>2}-{day:0>2}{date[4]}"
    if time is None and "-" in text:
        with suppress(ValueError):
            time = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
    if time is None:
        return None
    return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(settings.timezone))).timestamp()


def _spelled_number(value: Any, column: str, decimal_mark: str | None) -> float:
    if type(value) is dict and value.keys() >= {"value", "scale"}:
        with suppress(ValueError, TypeError, ArithmeticError):
            return scaled_decimal(value["value"], value["scale"])
    if type(value) is str:
        if decimal_mark == "," and "," in value:
            value = value.replace(".", "").replace(",", ".")
        if match := NUMBER.fullmatch(value.strip().replace(",", "") if decimal_mark == "." else value.strip()):
            return float(match[1])
    advice = ": have Debezium's decimal.handling.mode be string" if type(value) is str and value.endswith("=") else ""
    raise BadEvent(f"`{column}` {_shown(value)} is not a number{advice}")


def _bare(value: Any) -> Any:
    while type(value) is dict and len(value) == 1 and (key := next(iter(value))) in MONGO_KEYS:
        value = value[key]
    return value


def _shown(value: Any) -> str:
    return "an object" if type(value) is dict else "an array" if type(value) is list else repr(value)[:40]
