"""Events from JSON Lines files."""

import codecs
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import fsspec

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.facts import Event
from sidecart.streams.events.parse import parse
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.settings import InputSettings

Report = Callable[[str], None]


def to_stderr(problem: str) -> None:
    print(problem, file=sys.stderr)


def read_events(
    paths: Iterable[Path], settings: InputSettings, report: Report = to_stderr
) -> Iterator[Event | Product]:
    return (event for _, event in read_lines(paths, settings, report))


def read_lines(
    paths: Iterable[Path], settings: InputSettings, report: Report = to_stderr, default_ts: int | None = None
) -> Iterator[tuple[bytes, Event | Product]]:
    """Each good line with what it says. Bad lines are reported by number; a file with only those is an error."""
    now = time.time_ns() // 1_000_000
    for path in paths:
        good, first_problem = 0, ""
        for number, line in enumerate(_lines(path), 1):
            if not line:
                continue
            try:
                events = parse(line, settings, now, default_ts)
            except BadEvent as error:
                first_problem = first_problem or f"line {number}: {error}"
                report(f"{path}: line {number}: {error}")
            else:
                good += 1
                yield from ((line, event) for event in events)
        if first_problem and not good:
            raise SidecartError(f"{path} has no event in JSON Lines form ({first_problem})")


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with fsspec.filesystem("file").open(path, "rb", compression="infer") as file:
            while line := _bounded_line(file):
                yield line.removeprefix(codecs.BOM_UTF8).strip()
    except (OSError, EOFError, zlib.error) as error:
        raise SidecartError(f"can't read {path}: {getattr(error, 'strerror', None) or error}") from None


def _bounded_line(file: IO[bytes]) -> bytes:
    """The next line, or enough of it to be refused for its size."""
    line = rest = file.readline(2 * limits.RECORD_BYTES)
    while rest and not rest.endswith(b"\n"):
        rest = file.readline(limits.RECORD_BYTES)
    return line
