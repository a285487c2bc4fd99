"""Tensors as checksummed safetensors files.

The library reads and writes the format. For numpy it copies whatever it reads, so a large local file is mapped here
instead, copy-on-write: the workers on one host then share every page that no later delta has touched.
"""

import math
import mmap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from sidecart.streams.store.files import StoreFiles

FOLDER = "tensors"
LARGE_BYTES = 64 << 20  # Below this, sharing saves too little to depend on the file staying as it is.
_ALIGNMENT = 8  # A table of records is stored as bytes, but has fields of this size.
_PADDING = " padding"


class Blob(Struct, frozen=True):
    """One file of tensors, as a manifest names it."""

    file: str
    size: int
    checksum: str

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.file}"


def is_mapped(files: StoreFiles, size: int) -> bool:
    """Whether the processes that read a file of this size share its memory."""
    return files.is_local and size >= LARGE_BYTES


def write_tensors(files: StoreFiles, file: str, tensors: Mapping[str, np.ndarray]) -> Blob:
    name, tensors = f"{FOLDER}/{file}", _padded(tensors)
    if not is_mapped(files, sum(tensor.nbytes for tensor in tensors.values())):
        files.create(name, content := safetensors.numpy.save(tensors))
        return Blob(file, len(content), xxh3_128_hexdigest(content))
    # Straight to the disk, with no copy of the model in memory.
    files.create(name, b"")
    with files.failures_reported():
        mode = (path := Path(files.path(name))).stat().st_mode
        safetensors.numpy.save_file(tensors, path)
        path.chmod(mode)  # The library makes it private, and workers may run as another user.
        with _map(path) as mapped:
            return Blob(file, len(mapped), xxh3_128_hexdigest(mapped))


def read_tensors(files: StoreFiles, blob: Blob) -> dict[str, np.ndarray] | None:
    """None if the file is missing or fails its checksum."""
    tensors = None
    if is_mapped(files, blob.size):
        with files.failures_reported(), suppress(FileNotFoundError):
            path = Path(files.path(blob.path))
            if path.stat().st_size == blob.size and xxh3_128_hexdigest(mapped := _map(path)) == blob.checksum:
                tensors = _views(path, mapped)
    elif (content := files.read(blob.path, blob.size >= LARGE_BYTES)) and xxh3_128_hexdigest(content) == blob.checksum:
        tensors = safetensors.numpy.load(content)
    return tensors and {name: tensor for name, tensor in tensors.items() if not _is_padding(name)}


def _padded(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The format allows no gaps, so the filling that keeps each tensor aligned is a tensor too.

    The library lays tensors out by type and then by name, which puts each filling right behind its tensor.
    """
    padded = {name: np.require(tensor, requirements="C") for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        if missing := -tensor.nbytes % _ALIGNMENT:
            padded[name + _PADDING] = np.zeros(missing // tensor.itemsize, tensor.dtype)
    return padded


def _is_padding(name: str) -> bool:
    return name.endswith(_PADDING) or name.startswith("padding/")  # The second, in files of manifest format 1.


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def _views(path: Path, mapped: mmap.mmap) -> dict[str, np.ndarray]:
    """The tensors lie end to end, up to the end of the file."""
    tensors, end = {}, len(mapped)
    with safetensors.safe_open(path, framework="np") as header:
        for name in reversed(header.offset_keys()):
            shape, code = (entry := header.get_slice(name)).get_shape(), entry.get_dtype()  # Such as "F32".
            dtype = np.dtype(bool if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}")
            end -= math.prod(shape) * dtype.itemsize
            tensors[name] = np.frombuffer(mapped, dtype, math.prod(shape), end).reshape(shape)
    return tensors
