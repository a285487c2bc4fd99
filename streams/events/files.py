"""Events from files and data frames. A command's inputs are read together, since one may complete another."""

import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.events.formats import open_columnar, open_file
from sidecart.streams.events.journal import Journal, Report, Unreadable
from sidecart.streams.events.opening import Block, open_bytes
from sidecart.streams.events.records import Batch, read_records
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.wall_clock import now_ms

if TYPE_CHECKING:
    import polars as pl

    from sidecart.streams.events.tables.table import Table

UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, SidecartError)


class Frame(NamedTuple):
    """A table in memory, read as a Parquet file would be. Messages and per-file settings use its `name`."""

    name: str
    table: "pl.DataFrame"


class Part(NamedTuple):
    """A file, or one sheet of a workbook. Its batches raise `Unreadable`, and must be read before the next part."""

    journal: Journal
    batches: Iterator[Batch]


def to_stderr(problem: str) -> None:
    print(problem, file=sys.stderr)


def read_events(
    inputs: Iterable[Path | Frame], settings: InputSettings, report: Report = to_stderr
) -> Iterator[Event | Product]:
    """Bad lines are reported by number; a file with only those is an error."""
    return chain.from_iterable(batch.entries for batch in _batches(FileReader(inputs, settings, report)))


def read_lines(
    paths: Iterable[Path], settings: InputSettings, report: Report = to_stderr, default_ts: int | None = None
) -> Iterator[tuple[bytes, Event | Product]]:
    """Each event with its JSON: the line itself where that is in Sidecart's own form."""
    return chain.from_iterable(batch.lines() for batch in _batches(FileReader(paths, settings, report, default_ts)))


def _batches(reader: "FileReader") -> Iterator[Batch]:
    with closing(reader):
        for part in reader.all_parts():
            yield from part.batches


class FileReader:
    def __init__(
        self, inputs: Iterable[Path | Frame], settings: InputSettings, report: Report, default_ts: int | None = None
    ) -> None:
        self._inputs = list(inputs)
        self._settings, self._report, self._default_ts = settings, report, default_ts
        self._tables: dict[int, list[Table]] = {}  # Of each input that has been opened and has any.
        self._all_opened = False
        self._folders = ExitStack()
        self._catalogued: set[str] = set()  # An entry made from a log's rows must not replace a catalogue's.

    def close(self) -> None:
        self._folders.close()

    def all_parts(self) -> Iterator[Part]:
        return chain.from_iterable(map(self.parts, range(len(self._inputs))))

    def parts(self, number: int) -> Iterator[Part]:
        """Those of the input at this position."""
        journal = self._new_journal(number)
        with ExitStack() as files:
            try:
                with _naming(journal):
                    records = () if number in self._tables else self._open(number, journal, files)
            except Unreadable as error:
                yield Part(journal, _raising(error))
                return
            if number in self._tables:
                yield from self._table_parts(self._tables[number])
            else:
                settings = self._settings.for_file(journal.path)
                yield Part(journal, self._checked(read_records(records, settings, journal, self._default_ts), journal))

    def _table_parts(self, tables: "list[Table]") -> Iterator[Part]:
        """A workbook may have notes and summaries beside its data, so a sheet that lacks a column is passed over."""
        from sidecart.streams.events.tables.advice import lacking
        from sidecart.streams.events.tables.reader import read_table

        chosen = [table for table in tables if len(tables) == 1 or not lacking(table)]
        chosen = chosen or [max(tables, key=lambda table: len(table.source.header))]
        for table in tables:
            if table not in chosen:
                chosen[0].journal.warn(f"the sheet {table.journal.sheet!r} has no events or items, and is passed over")
        for table in chosen:
            yield Part(
                table.journal, self._checked(map(Batch, read_table(table, now_ms(), self._catalogued)), table.journal)
            )

    def _checked(self, batches: Iterator[Batch], journal: Journal) -> Iterator[Batch]:
        found = False
        with _naming(journal):
            for batch in batches:
                if self._settings.describe_items:
                    self._catalogued.update(entry.item_id for entry in batch.entries if type(entry) is Product)
                found = found or bool(batch.entries)
                yield batch
            if journal.faults and not found and not journal.only_order_headers:
                raise journal.refusal("event")

    def _new_journal(self, number: int) -> Journal:
        given = self._inputs[number]
        return Journal(Path(given.name) if isinstance(given, Frame) else given, self._report)

    def _open(self, number: int, journal: Journal, files: ExitStack) -> Iterable[Block]:
        """Gives the input's records. If it has tables instead, they are kept."""
        given, settings = self._inputs[number], self._settings.for_file(journal.path)
        if isinstance(given, Frame):
            contents = open_columnar(given.table, journal)
        else:
            contents = open_file(files.enter_context(open_bytes(given)), settings, journal, self._new_folder)
        if contents.tables:
            from sidecart.streams.events.tables.table import Table

            self._tables[number] = [Table(source, settings, own, self._all_tables) for source, own in contents.tables]
        return contents.records

    def _all_tables(self) -> "list[Table]":
        """An input that can't be opened is left out here, and gives its error in its own turn."""
        for number, given in enumerate([] if self._all_opened else self._inputs):
            if number not in self._tables and (isinstance(given, Frame) or given.is_file()):
                with suppress(*UNREADABLE), ExitStack() as files:
                    self._open(number, self._new_journal(number), files)
        self._all_opened = True
        return [table for _, tables in sorted(self._tables.items()) for table in tables]

    def _new_folder(self) -> Path:
        return Path(self._folders.enter_context(TemporaryDirectory(prefix="sidecart-")))


@contextmanager
def _naming(journal: Journal) -> Iterator[None]:
    """Whatever stops the reading becomes an `Unreadable` that names the file."""
    try:
        yield
    except UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise Unreadable(f"can't read {journal.name}: {cause}", getattr(error, "remedy", None)) from None


def _raising(error: Exception) -> Iterator[Batch]:
    yield from ()
    raise error
