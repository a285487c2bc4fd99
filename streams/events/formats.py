"""Tells a file's format from its first bytes, and opens it as records or as tables.

The modules for tables are imported only for a table, so that JSON Lines events are read without loading polars.
"""

import codecs
import io
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, get_args

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.dialects.translate import dialect_of
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.mapping.paths import paths_in
from sidecart.streams.events.opening import Block, line_blocks, numbered
from sidecart.streams.events.parse import decode_checked, decode_message, decode_object, is_enveloped
from sidecart.streams.events.schema import BadEvent, Message
from sidecart.streams.events.settings import InputSettings

if TYPE_CHECKING:
    import polars as pl

    from sidecart.streams.events.tables.source import TableSource

JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
OBJECT_LINE = re.compile(rb'^ *\{\s*"[^"]', re.MULTILINE)  # In a CSV cell, the quote would be doubled.
XML_START = re.compile(rb"<[?!]|<[\w:]+(\s[^>]*)?>\s*<")
SAMPLE_LINES = 1000
FIELDS_OF = {kind.__struct_config__.tag: {"type", *kind.__struct_fields__} for kind in get_args(Message)}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
OTHER_FORMATS = {
    b"\x1f\x8b": "it is gzipped: end its name with .gz",
    b"%PDF": "it is a PDF document: export the data as CSV",
    b"SQLite format": "it is an SQLite database: export a table as CSV",
    b"Obj\x01": "it is Avro: convert it to Parquet or JSON Lines",
}


class Contents(NamedTuple):
    """A file has either records, which are lines of JSON and can be read once, or tables, each with its journal."""

    records: Iterable[Block] = ()
    tables: "list[tuple[TableSource, Journal]] | None" = None


def open_file(
    file: io.BufferedReader, settings: InputSettings, journal: Journal, new_folder: Callable[[], Path]
) -> Contents:
    """`new_folder` makes a folder for copies, which lasts until the reading is over."""
    path, start = journal.path, file.peek().removeprefix(codecs.BOM_UTF8).lstrip()
    for mark, advice in OTHER_FORMATS.items():
        if start.startswith(mark):
            raise SidecartError(advice)
    if start.startswith(b"PAR1"):
        if not (isinstance(file.raw, io.FileIO) and path.is_file()):  # Parquet is read from its end.
            with (path := new_folder() / "table.parquet").open("wb") as copy:
                shutil.copyfileobj(file, copy)
        journal.understood["format"] = "Parquet"
        return open_columnar(path, journal)
    if start.startswith(WORKBOOKS):
        return _open_workbook(file.read(), settings, journal, new_folder())
    if XML_START.match(start):
        from sidecart.streams.events.tables.feed import XmlFeed

        journal.understood["format"], journal.unit = "an XML feed", "product"
        return Contents(tables=[(XmlFeed(_rereadable(path)), journal)])
    if not start or OBJECT_LINE.search(start) or JSON_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
        return _open_json_lines(file, settings, journal)
    from sidecart.streams.events.tables.text import open_text

    return Contents(tables=[(open_text(_rereadable(path), settings, journal), journal)])


def open_columnar(table: "Path | pl.DataFrame", journal: Journal) -> Contents:
    """A Parquet file or a data frame."""
    from sidecart.streams.events.tables.parquet import Parquet
    from sidecart.streams.events.tables.source import polars_errors

    journal.unit = "row"
    with polars_errors():
        source = Parquet(table)
    return Contents(source.records()) if source.holds_records else Contents(tables=[(source, journal)])


def _open_workbook(content: bytes, settings: InputSettings, journal: Journal, folder: Path) -> Contents:
    from sidecart.streams.events.tables.workbook import read_sheets

    sheets = read_sheets(content, settings, folder)
    tables: list[tuple[TableSource, Journal]] = []
    for sheet in sheets:
        own = Journal(journal.path, journal.report, "row", sheet.name if len(sheets) > 1 else None)
        own.understood["format"] = "a workbook, " + (f"header on row {sheet.above}" if sheet.above else "no header")
        tables.append((sheet, own))
    return Contents(tables=tables)


def _open_json_lines(file: io.BufferedReader, settings: InputSettings, journal: Journal) -> Contents:
    journal.understood["format"] = "JSON Lines"
    if b"}\r{" in (start := file.peek()) and b"\n" not in start:
        raise SidecartError("its lines end in CR alone, where JSON Lines needs LF or CRLF")
    sampled, blocks = tee(line_blocks(file))
    rows = _rows((line for block in sampled for _, line in numbered(*block)), settings)
    if not rows:
        return Contents(blocks)
    from sidecart.streams.events.tables.flat_json import FlatJson

    return Contents(tables=[(FlatJson(_rereadable(journal.path), rows), journal)])


def _rows(lines: Iterable[bytes], settings: InputSettings) -> list[dict]:
    """The first objects, if they are the rows of a table. They are only if none of them is an event."""
    rows: list[dict] = []
    whole_document = False
    for line in islice(lines, SAMPLE_LINES):
        whole_document |= not rows and (line in (b"{", b"[") or line.startswith(b"[{"))
        with suppress(BadEvent):
            fields = decode_checked(line, decode_object)
            if _is_event(line, fields) or _is_nested_record(line, fields, settings):
                return []
            rows += [fields] * bool(fields)
    if whole_document and not rows:
        raise SidecartError("it is one JSON document, not one object a line: `jq -c '.[]'` converts an array")
    return rows


def _is_event(line: bytes, fields: dict) -> bool:
    """Whether it is meant as one, even with a fault."""
    with suppress(BadEvent):
        decode_checked(line, decode_message)
        return True
    own = FIELDS_OF.get(str(fields.get("type")))
    if own and (fields.keys() <= own or {"user_id", "item_id"} <= own & fields.keys()):
        return True
    if "type" in fields and isinstance(fields.get("items"), list):
        return True
    return dialect_of(line) is not None or isinstance(fields.get("properties"), dict)


def _is_nested_record(line: bytes, fields: dict, settings: InputSettings) -> bool:
    """Whether it is in an envelope, or a column is a path into it. It is then read as it would be from Kafka."""
    paths = (path for column in settings.columns.values() for path in paths_in(column))
    if any(len(path) > 1 and isinstance(fields.get(path[0]), dict | list) for path in paths):
        return True
    return bool(fields.keys() & {"payload", "op"}) and is_enveloped(line)


def _rereadable(path: Path) -> Path:
    if not path.is_file():
        raise SidecartError("a table must be a file, not a pipe")
    return path
