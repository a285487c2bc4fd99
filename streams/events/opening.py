"""Files as bytes and as lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fsspec.compression import compr
from fsspec.utils import infer_compression

from sidecart.streams.events import limits

BUFFER_BYTES = 1 << 20


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Decompressed as the extension says."""
    decompress: Any = compr[infer_compression(path.name)]
    with path.open("rb", buffering=0) as stored, io.BufferedReader(decompress(stored, mode="rb"), BUFFER_BYTES) as file:
        yield file


def numbered_lines(file: io.BufferedReader) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank. Of one that is far too long, just enough to be refused for its size."""
    most = 2 * limits.RECORD_BYTES
    pieces = iter(partial(file.readline, most), b"")
    for number, line in enumerate(pieces, 1):
        rest = line
        while len(rest) == most and not rest.endswith(b"\n"):
            rest = next(pieces, b"")
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line
