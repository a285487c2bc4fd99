"""Events from files: JSON Lines, CSV, TSV and Parquet, compressed or not."""

import codecs
import io
import lzma
import shutil
import sys
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, get_args

import msgspec

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.facts import Event
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.journal import Report as Report
from sidecart.streams.events.opening import BUFFER_BYTES, numbered_lines, open_bytes
from sidecart.streams.events.parse import decode, entry_of, json_object
from sidecart.streams.events.schema import BadEvent, Message
from sidecart.streams.events.settings import InputSettings

if TYPE_CHECKING:
    from sidecart.streams.events.tables.source import Source

# An event or a product, with its JSON where the file has it so.
Found = tuple[bytes | None, Event | Product]
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
SAMPLE_LINES = 1000
FIELDS_OF = {kind.__struct_config__.tag: {"type", *kind.__struct_fields__} for kind in get_args(Message)}
OTHER_FORMATS = {
    b"PK\x03\x04": "it is a workbook or a zip archive: save it as CSV",
    b"\x1f\x8b": "it is gzipped: end its name with .gz",
}


def to_stderr(problem: str) -> None:
    print(problem, file=sys.stderr)


def read_events(
    paths: Iterable[Path], settings: InputSettings, report: Report = to_stderr
) -> Iterator[Event | Product]:
    """Bad lines are reported by number; a file with only those is an error."""
    reader = FileReader(settings)
    return (entry for path in paths for _, entry in reader.read(Journal(path, report)))


def read_lines(
    paths: Iterable[Path], settings: InputSettings, report: Report = to_stderr, default_ts: int | None = None
) -> Iterator[tuple[bytes, Event | Product]]:
    """Each event with its JSON: the line itself where that is in Sidecart's own form."""
    reader = FileReader(settings, default_ts)
    return ((raw or encode(entry), entry) for path in paths for raw, entry in reader.read(Journal(path, report)))


class FileReader:
    def __init__(self, settings: InputSettings, default_ts: int | None = None) -> None:
        self._settings, self._default_ts = settings, default_ts
        self._now = time.time_ns() // 1_000_000
        self._catalogued: set[str] = set()  # An entry made from a log's rows must not replace a catalogue's.

    def read(self, journal: Journal) -> Iterator[Found]:
        path, found = journal.path, None
        try:
            with open_bytes(path) as file:
                for found in self._read(file, journal):
                    if type(found[1]) is Product:
                        self._catalogued.add(found[1].item_id)
                    yield found
        except (
            OSError,
            EOFError,
            UnicodeError,
            zlib.error,
            lzma.LZMAError,
            zipfile.BadZipFile,
            SidecartError,
        ) as error:
            raise SidecartError(f"can't read {path}: {getattr(error, 'strerror', None) or error}") from None
        if journal.faults and not found:
            fault = next(iter(journal.faults.values()))
            raise SidecartError(
                f"{path} has no event that can be read ({journal.unit} {fault.lines[0]}: {fault.reason})"
            )

    def _read(self, file: io.BufferedReader, journal: Journal) -> Iterator[Found]:
        path, start = journal.path, file.peek().removeprefix(codecs.BOM_UTF8).lstrip()
        for mark, advice in OTHER_FORMATS.items():
            if start.startswith(mark):
                raise SidecartError(advice)
        if start.startswith(b"PAR1"):
            return self._parquet(file, journal)
        if not start or start.startswith(b"{") or JSON_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
            return self._json_lines(file, journal)
        from sidecart.streams.events.tables.delimited import Delimited

        return self._table(Delimited(_rereadable(path), self._settings, journal), journal)

    def _json_lines(self, file: io.BufferedReader, journal: Journal) -> Iterator[Found]:
        """They are taken for the rows of a table only if none near the top is an event."""
        lines = numbered_lines(file)
        top: list[tuple[int, bytes]] = []
        names: dict[str, None] = {}
        for number, line in lines:
            top.append((number, line))
            if len(top) == 1 and (line in (b"{", b"[") or line.startswith(b"[{")):
                raise SidecartError("it is one JSON document, not one object a line: `jq -c '.[]'` converts an array")
            with suppress(BadEvent):
                if self._is_event(line):
                    names = {}
                    break
                names |= dict.fromkeys(json_object(line))
            if len(top) == SAMPLE_LINES:
                break
        journal.understood["format"] = "JSON Lines"
        if not names:
            return self._records(chain(top, lines), journal)
        from sidecart.streams.events.tables.flat_json import FlatJson

        return self._table(FlatJson(_rereadable(journal.path), list(names)), journal)

    def _is_event(self, line: bytes) -> bool:
        """Whether it is meant as one, even with a fault."""
        with suppress(BadEvent):
            decode(line, self._settings)
            return True
        fields = json_object(line)
        own = FIELDS_OF.get(str(fields.get("type")))
        if own and (fields.keys() <= own or {"user_id", "item_id"} <= own & fields.keys()):
            return True
        return any(isinstance(fields.get(name), list | dict) for name in ("items", "properties", "events", "batch"))

    def _records(self, lines: Iterable[tuple[int, bytes]], journal: Journal) -> Iterator[Found]:
        settings, now, default_ts = self._settings, self._now, self._default_ts
        for number, line in lines:
            try:
                said = decode(line, settings)
                if not isinstance(said, list):
                    yield line, entry_of(said, now, default_ts)
                    continue
                found = [(msgspec.json.encode(message), entry_of(message, now, default_ts)) for message in said]
            except BadEvent as error:
                journal.reject(number, str(error))
                continue
            journal.understood["holds"] = "Segment or GA4 events"
            journal.skip("of other events than shopping", not found)
            yield from found

    def _parquet(self, file: io.BufferedReader, journal: Journal) -> Iterator[Found]:
        from sidecart.streams.events.tables.parquet import Parquet
        from sidecart.streams.events.tables.source import polars_errors

        journal.understood["format"], journal.unit = "Parquet", "row"
        with TemporaryDirectory(prefix="sidecart-") as folder, polars_errors():
            path = journal.path
            if not (isinstance(file.raw, io.FileIO) and path.is_file()):  # Parquet is read from its end.
                with (path := Path(folder) / "table.parquet").open("wb") as copy:
                    shutil.copyfileobj(file, copy, BUFFER_BYTES)
            table = Parquet(path)
            if table.holds_records:
                yield from self._records(enumerate(table.records(), 1), journal)
            else:
                yield from self._table(table, journal)

    def _table(self, source: "Source", journal: Journal) -> Iterator[Found]:
        from sidecart.streams.events.tables.reader import read_table

        return zip(repeat(None), read_table(source, self._settings, journal, self._now, self._catalogued))


def _rereadable(path: Path) -> Path:
    if not path.is_file():
        raise SidecartError("a table must be a file, not a pipe")
    return path
