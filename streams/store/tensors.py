"""safetensors without copies, which the library makes for numpy. The format is a length, a JSON header and the data."""

import json
import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

_ALIGNMENT = 64  # A record that starts on a cache line takes fewer of them.
_PADDING = "padding/"  # The format allows no gaps, so these are tensors too.


def encode(tensors: Mapping[str, np.ndarray]) -> Iterator[bytes | memoryview]:
    """The file, in pieces."""
    header, pieces, end = {}, [], 0
    for name, tensor in tensors.items():
        for label, piece in ((name, tensor), (_PADDING + name, np.zeros(-tensor.nbytes % _ALIGNMENT, np.uint8))):
            code = "BOOL" if piece.dtype == bool else f"{piece.dtype.kind.upper()}{8 * piece.itemsize}"
            header[label] = {"dtype": code, "shape": piece.shape, "data_offsets": (end, end := end + piece.nbytes)}
            pieces.append(np.ravel(piece).view(np.uint8).data)
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    yield len(text).to_bytes(8, "little") + text
    yield from pieces


def decode(data: mmap.mmap | bytes) -> dict[str, np.ndarray]:
    """Views of `data`."""
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        code, (begin, end) = entry["dtype"], entry["data_offsets"]
        dtype = np.dtype(bool if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}")
        if not name.startswith(_PADDING):
            values = np.frombuffer(data, dtype, (end - begin) // dtype.itemsize, start + begin)
            tensors[name] = values.reshape(entry["shape"])
    return tensors


def map_file(path: str) -> mmap.mmap:
    """Copy on write: processes on one host share every page that no later delta has touched."""
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
