"""How a shop's events are to be read: the `[input]` table of the settings."""

import codecs
import re
import shlex
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, force_setattr, replace

if TYPE_CHECKING:
    from sidecart.streams.events.mapping.mapper import Mapper

ROW_TYPES = ("view", "cart", "uncart", "purchase", "refund", "engagement")
SKIP, ITEM, BASKET, DELETE = "skip", "item", "basket", "delete"
RECORD_TYPES = (*ROW_TYPES, "impression", "profile", "merge", "erase", ITEM, DELETE)  # Records may be more than rows.
EVERY_ROW = "*"
FIELDS = (
    *("type", "user_id", "anonymous_id", "session_id", "event_id", "order_id", "item_id", "items", "ts", "clock"),
    *("quantity", "price", "line_total", "value", "signal", "dwell", "rec_id", "status", "cancelled"),
    *("title", "category", "brand", "sale_price", "rating", "in_stock", "parent_id", "image_url", "url"),
    *("into", "attributes"),
)
TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
FLAGS = {"columns": "--column", "types": "--type"}  # Any other setting's flag is its name.
Pairs = Any  # A table, or as a variable or a flag gives it: "a=b;c=d". It is a dict[str, str] once it is loaded.


class InputSettings(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    item_key: Literal["product_id", "sku"] | None = None  # Unset: the product id, or the SKU where there is none.

    # The rest is about tables, and records with a shop's own field names. What is unset is worked out from them.
    columns: Pairs = {}  # Field -> the column's name, its dotted path in a record, or its number if there is no header.
    types: Pairs = {}  # A word of the type column, or "*" where there is no such column -> event type.
    time_format: str | None = None  # day-first, month-first, row-order, or a strftime pattern.
    timezone: str = "UTC"  # Of times that name none.
    decimal: Literal[".", ","] | None = None
    separator: Annotated[str, Meta(pattern=r"^(tab|[\t !#-/:-@|~^])\Z")] | None = None
    guest_id: str | int = "guest"  # What the shopper column has for nobody in particular.
    encoding: str = "utf-8-sig"
    describe_items: bool | None = None  # Make catalogue entries of the titles, categories and brands in event rows.
    # A file's name or a pattern such as "orders-*.csv" -> any of the settings above, for just those files.
    files: dict[str, dict[str, Any]] = {}
    # A further topic to read -> likewise. It may be given as a list of names, or as names with commas between them.
    topics: Any = {}

    def __post_init__(self) -> None:
        force_setattr(self, "columns", _pairs("columns", self.columns))
        force_setattr(self, "types", _pairs("types", self.types))
        force_setattr(self, "topics", _topics(self.topics))
        for field in self.columns:
            if field not in FIELDS:
                raise ValueError(f"columns: {field!r} is not FIELD=COLUMN with one of {', '.join(FIELDS)}")
        for word, kind in self.types.items():
            if kind not in (*RECORD_TYPES, SKIP) and (word, kind) != (EVERY_ROW, BASKET):
                raise ValueError(f"types: {kind!r} is not one of {', '.join(RECORD_TYPES)}, {BASKET} or {SKIP}")
        if self.time_format not in (None, "day-first", "month-first", "row-order") and "%" not in str(self.time_format):
            raise ValueError("time_format must be day-first, month-first, row-order or a pattern such as %Y-%m-%d")
        try:
            codecs.encode("", self.encoding).decode(self.encoding)
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f"encoding: {self.encoding!r} is not one such as utf-16 or cp1252") from None
        try:
            if self.timezone != "UTC":
                ZoneInfo(self.timezone)
        except (LookupError, ValueError, OSError):
            raise ValueError(f"timezone: {self.timezone!r} is not a name such as Europe/Berlin") from None
        for table in ("files", "topics"):
            for name, overrides in getattr(self, table).items():
                try:
                    self.overridden(overrides)
                except ValueError as error:
                    raise ValueError(f"{table}.{name}: {error}") from None

    @cached_property
    def mapper(self) -> "Mapper":
        """It is kept, since it remembers where each shape of record has its fields."""
        from sidecart.streams.events.mapping.mapper import Mapper

        return Mapper(self)

    @property
    def row_type(self) -> str | None:
        """The type of every row of a table, if one is given. `"*" = "skip"` is only about words that have no type."""
        return kind if (kind := self.types.get(EVERY_ROW)) in (*ROW_TYPES, ITEM, BASKET) else None

    @property
    def delimiter(self) -> str | None:
        return self.separator and self.separator.replace("tab", "\t")

    def for_file(self, path: PurePath) -> "InputSettings":
        """These settings, with those of every entry of `files` that matches the path laid over them."""
        settings = self
        for pattern, overrides in self.files.items():
            if names_file(pattern, path):
                settings = settings.overridden(overrides)
        return settings

    def for_topic(self, topic: str) -> "InputSettings":
        return self.overridden(self.topics.get(topic, {}))

    def overridden(self, overrides: dict[str, Any]) -> "InputSettings":
        mappings = {name: getattr(self, name) | _pairs(name, overrides.get(name, {})) for name in ("columns", "types")}
        merged: dict[str, Any] = asdict(self) | overrides | mappings | {"files": {}, "topics": {}}
        return msgspec.convert(merged, InputSettings, strict=False)

    def describing(self) -> "InputSettings":
        """For training. Elsewhere it is off unless asked for, since such entries would replace the live catalogue's."""
        return replace(self, describe_items=self.describe_items is not False)


def names_file(pattern: str, path: PurePath) -> bool:
    """Whether the pattern is the file's name, the end of its path, or a glob that matches either."""
    parts = PurePath(pattern).parts
    return bool(parts) and (path.parts[-len(parts) :] == parts or path.match(pattern))


def as_flags(settings: dict[str, Any], pattern: str | None = None) -> str:
    """Some of these settings as a shell command gives them, for every file or for those that match a pattern."""
    words: list[str] = []
    for name, given in settings.items():
        flag = FLAGS.get(name, "--" + name.replace("_", "-"))
        if name == "files":
            words += (as_flags(overrides, files) for files, overrides in given.items())
        elif isinstance(given, bool):
            words.append(flag if given else flag.replace("--", "--no-"))
        else:
            pairs = _pairs(name, given).items() if name in FLAGS else [(EVERY_ROW, given)]
            values = (str(value) if key == EVERY_ROW else f"{key}={value}" for key, value in pairs)
            words += (f"{flag} {shlex.quote(f'{pattern}:{value}' if pattern else value)}" for value in values)
    return " ".join(filter(None, words))


def _topics(given: Any) -> dict[str, dict[str, Any]]:
    if isinstance(given, str):  # A variable holds names, or the whole table as JSON.
        given = msgspec.json.decode(given) if given.startswith("{") else list(map(str.strip, given.split(",")))
    if isinstance(given, list):
        given = {str(name): {} for name in given}
    if not isinstance(given, dict) or not all(isinstance(overrides, dict) for overrides in given.values()):
        raise ValueError("topics must be a list of names, or have a table for each topic")
    for name in given:
        if not TOPIC_NAME.fullmatch(name):
            raise ValueError(f"topics: {name!r} is not a topic's name")
    return given


def _pairs(setting: str, given: Pairs) -> dict[str, str]:
    if isinstance(given, str):
        given = {
            key or EVERY_ROW: value for key, _, value in (pair.rpartition("=") for pair in given.split(";") if pair)
        }
    if not isinstance(given, dict) or not all(isinstance(value, str | int) for value in given.values()):
        raise ValueError(f"{setting} must be a table of names")
    return {key.strip(): str(value).strip() for key, value in given.items()}
