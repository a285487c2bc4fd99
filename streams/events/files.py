"""Events from files: JSON Lines, CSV, TSV and Parquet, compressed or not."""

import codecs
import io
import lzma
import re
import shutil
import sys
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple, get_args

import msgspec

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.facts import Event
from sidecart.streams.events.journal import Journal, Report
from sidecart.streams.events.opening import Block, line_blocks, numbered, open_bytes
from sidecart.streams.events.parse import decode, decode_all, decode_checked, entry_of
from sidecart.streams.events.schema import BadEvent, Message, UserEvent
from sidecart.streams.events.settings import InputSettings

if TYPE_CHECKING:
    import polars as pl

    from sidecart.streams.events.tables.source import Source


class Frame(NamedTuple):
    """A table in memory, read as a Parquet file would be. Messages and per-file settings use its `name`."""

    name: str
    table: "pl.DataFrame"


class Batch(NamedTuple):
    entries: Sequence[Event | Product]
    # What `publish` sends for each: its line, or the message into which it was translated. A table has neither.
    sources: Sequence[bytes | UserEvent] | None = None

    def lines(self) -> Iterator[tuple[bytes, Event | Product]]:
        if self.sources is None:
            return zip(map(encode, self.entries), self.entries, strict=True)
        sources = (source if isinstance(source, bytes) else msgspec.json.encode(source) for source in self.sources)
        return zip(sources, self.entries, strict=True)


_decode_object = msgspec.json.Decoder(dict).decode
_decode_message = msgspec.json.Decoder(Message).decode
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
OBJECT_LINE = re.compile(rb'^ *\{\s*"[^"]', re.MULTILINE)  # In a CSV cell, the quote would be doubled.
SAMPLE_LINES = 1000
FIELDS_OF = {kind.__struct_config__.tag: {"type", *kind.__struct_fields__} for kind in get_args(Message)}
UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, SidecartError)
OTHER_FORMATS = {
    b"PK\x03\x04": "it is a workbook or a zip archive: save it as CSV",
    b"\x1f\x8b": "it is gzipped: end its name with .gz",
}


def to_stderr(problem: str) -> None:
    print(problem, file=sys.stderr)


def read_events(
    paths: Iterable[Path | Frame], settings: InputSettings, report: Report = to_stderr
) -> Iterator[Event | Product]:
    """Bad lines are reported by number; a file with only those is an error."""
    reader = FileReader(settings)
    for path in paths:
        if isinstance(path, Frame):
            batches = reader.read_frame(path.table, Journal(Path(path.name), report, "row"))
        else:
            batches = reader.read(Journal(path, report))
        for batch in batches:
            yield from batch.entries


def read_lines(
    paths: Iterable[Path], settings: InputSettings, report: Report = to_stderr, default_ts: int | None = None
) -> Iterator[tuple[bytes, Event | Product]]:
    """Each event with its JSON: the line itself where that is in Sidecart's own form."""
    reader = FileReader(settings, default_ts)
    return chain.from_iterable(batch.lines() for path in paths for batch in reader.read(Journal(path, report)))


class FileReader:
    def __init__(self, settings: InputSettings, default_ts: int | None = None) -> None:
        self._settings, self._default_ts = settings, default_ts
        self._catalogued: set[str] = set()  # An entry made from a log's rows must not replace a catalogue's.

    def read(self, journal: Journal) -> Iterator[Batch]:
        path, found = journal.path, False
        try:
            with open_bytes(path) as file:
                for batch in self._read(file, journal):
                    if self._settings.describe_items:
                        self._catalogued.update(entry.item_id for entry in batch.entries if type(entry) is Product)
                    found = found or bool(batch.entries)
                    yield batch
        except UNREADABLE as error:
            raise SidecartError(f"can't read {path}: {getattr(error, 'strerror', None) or error}") from None
        if journal.faults and not found:
            fault = next(iter(journal.faults.values()))
            raise SidecartError(
                f"{path} has no event that can be read ({journal.unit} {fault.lines[0]}: {fault.reason})"
            )

    def read_frame(self, frame: "pl.DataFrame", journal: Journal) -> Iterator[Batch]:
        from sidecart.streams.events.tables.parquet import Parquet

        table = Parquet(frame)
        return self._records(table.records(), journal) if table.holds_records else self._table(table, journal)

    def _read(self, file: io.BufferedReader, journal: Journal) -> Iterator[Batch]:
        path, start = journal.path, file.peek().removeprefix(codecs.BOM_UTF8).lstrip()
        for mark, advice in OTHER_FORMATS.items():
            if start.startswith(mark):
                raise SidecartError(advice)
        if start.startswith(b"PAR1"):
            return self._parquet(file, journal)
        if not start or OBJECT_LINE.search(start) or JSON_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
            return self._json_lines(file, journal)
        from sidecart.streams.events.tables.delimited import Delimited

        return self._table(Delimited(_rereadable(path), self._settings, journal), journal)

    def _json_lines(self, file: io.BufferedReader, journal: Journal) -> Iterator[Batch]:
        journal.understood["format"] = "JSON Lines"
        if b"}\r{" in (start := file.peek()) and b"\n" not in start:
            raise SidecartError("its lines end in CR alone, where JSON Lines needs LF or CRLF")
        sampled, blocks = tee(line_blocks(file))
        names = self._column_names(line for block in sampled for _, line in numbered(*block))
        if not names:
            return self._records(blocks, journal)
        from sidecart.streams.events.tables.flat_json import FlatJson

        return self._table(FlatJson(_rereadable(journal.path), names), journal)

    def _column_names(self, lines: Iterable[bytes]) -> list[str]:
        """The objects are taken for the rows of a table only if none near the top is an event."""
        names: dict[str, None] = {}
        whole_document = False
        for line in islice(lines, SAMPLE_LINES):
            whole_document |= not names and (line in (b"{", b"[") or line.startswith(b"[{"))
            with suppress(BadEvent):
                if self._is_event(line):
                    return []
                names |= dict.fromkeys(decode_checked(line, _decode_object))
        if whole_document and not names:
            raise SidecartError("it is one JSON document, not one object a line: `jq -c '.[]'` converts an array")
        return list(names)

    def _is_event(self, line: bytes) -> bool:
        """Whether it is meant as one, even with a fault."""
        with suppress(BadEvent):
            decode(line, self._settings)
            return True
        fields = decode_checked(line, _decode_object)
        own = FIELDS_OF.get(str(fields.get("type")))
        if own and (fields.keys() <= own or {"user_id", "item_id"} <= own & fields.keys()):
            return True
        return any(isinstance(fields.get(name), list | dict) for name in ("items", "properties", "events", "batch"))

    def _records(self, blocks: Iterable[Block], journal: Journal) -> Iterator[Batch]:
        for first, lines in blocks:
            yield self._all_good(lines) or self._one_by_one(numbered(first, lines), journal)

    def _all_good(self, lines: list[bytes]) -> Batch | None:
        with suppress(BadEvent):
            if messages := decode_all(lines, _decode_message):
                now, default_ts = _now(), self._default_ts
                return Batch([entry_of(message, now, default_ts) for message in messages], lines)
        return None

    def _one_by_one(self, lines: Iterable[tuple[int, bytes]], journal: Journal) -> Batch:
        entries: list[Event | Product] = []
        sources: list[bytes | UserEvent] = []
        now = _now()
        for number, line in lines:
            try:
                said = decode(line, self._settings)
                messages = said if isinstance(said, list) else (said,)
                entries += [entry_of(message, now, self._default_ts) for message in messages]
            except BadEvent as error:
                journal.reject(number, str(error))
                continue
            if isinstance(said, list):
                sources += said
                journal.understood["holds"] = "Segment or GA4 events"
                if not said:
                    journal.skip("with events that Sidecart has no use for")
            else:
                sources.append(line)
        return Batch(entries, sources)

    def _parquet(self, file: io.BufferedReader, journal: Journal) -> Iterator[Batch]:
        from sidecart.streams.events.tables.parquet import Parquet
        from sidecart.streams.events.tables.source import polars_errors

        journal.understood["format"], journal.unit = "Parquet", "row"
        with TemporaryDirectory(prefix="sidecart-") as folder, polars_errors():
            path = journal.path
            if not (isinstance(file.raw, io.FileIO) and path.is_file()):  # Parquet is read from its end.
                with (path := Path(folder) / "table.parquet").open("wb") as copy:
                    shutil.copyfileobj(file, copy)
            table = Parquet(path)
            if table.holds_records:
                yield from self._records(table.records(), journal)
            else:
                yield from self._table(table, journal)

    def _table(self, source: "Source", journal: Journal) -> Iterator[Batch]:
        from sidecart.streams.events.tables.reader import read_table

        return map(Batch, read_table(source, self._settings.for_file(journal.path), journal, _now(), self._catalogued))


def _now() -> int:
    return time.time_ns() // 1_000_000


def _rereadable(path: Path) -> Path:
    if not path.is_file():
        raise SidecartError("a table must be a file, not a pipe")
    return path
