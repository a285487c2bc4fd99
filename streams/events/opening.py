"""Files as bytes and as lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

from fsspec.compression import compr
from fsspec.utils import infer_compression

from sidecart.streams.events import limits

Block = tuple[int, list[bytes]]  # Lines, and the number of the first.
BLOCK_BYTES = 64 << 10


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Decompressed as the extension says."""
    decompress: Any = compr[infer_compression(path.name)]
    with path.open("rb", buffering=0) as stored, io.BufferedReader(decompress(stored, mode="rb"), BLOCK_BYTES) as file:
        yield file


def line_blocks(file: io.BufferedReader) -> Iterator[Block]:
    """As much as has come, so a pipe's lines don't wait. A line far too long is cut, but stays too long."""
    first = 1
    while data := file.read1(BLOCK_BYTES):
        if not data.endswith(b"\n"):
            data += (rest := file.readline(2 * limits.RECORD_BYTES))
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(limits.RECORD_BYTES)
        lines = list(map(bytes.strip, data.removesuffix(b"\n").split(b"\n")))
        if codecs.BOM_UTF8[:1] in data:  # Files that were joined have one in the middle.
            lines = [line.removeprefix(codecs.BOM_UTF8) for line in lines]
        yield first, lines
        first += len(lines)


def numbered(first: int, lines: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank."""
    return compress(enumerate(lines, first), lines)
