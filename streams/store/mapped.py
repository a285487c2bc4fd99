"""Tensors that stay in their file."""

import json
import mmap
from pathlib import Path

import numpy as np

_KINDS = {"F": "f", "I": "i", "U": "u"}


def map_file(path: str) -> mmap.mmap:
    """Copy on write: processes on one host share every page that no later delta has touched."""
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def view_tensors(data: mmap.mmap) -> dict[str, np.ndarray]:
    """The safetensors library always copies for numpy. The format is a length, a JSON header, and the data."""
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        code, (begin, end) = entry["dtype"], entry["data_offsets"]
        dtype = np.dtype(bool if code == "BOOL" else f"<{_KINDS[code[0]]}{int(code[1:]) // 8}")
        tensors[name] = np.frombuffer(data, dtype, (end - begin) // dtype.itemsize, start + begin).reshape(
            entry["shape"]
        )
    return tensors
