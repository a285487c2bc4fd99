"""Tensors as checksummed safetensors files, compressed with Zstandard.

The library reads and writes the format. For numpy it copies whatever it reads, so a large file is unpacked on this host
and mapped instead: see unpacked.py.
"""

import math
import mmap
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import safetensors.numpy
from msgspec import Struct
from xxhash import xxh3_128_hexdigest
from zstandard import ZstdCompressionParameters, ZstdCompressor, ZstdDecompressor

from sidecart.streams.store.files import StoreFiles
from sidecart.streams.store.unpacked import map_unpacked

FOLDER = "tensors"
LARGE_BYTES = 64 << 20  # Below this, sharing saves too little to be worth a file.
_ALIGNMENT = 8  # A table of records is stored as bytes, but has fields of this size.
_PADDING = " padding"

# A link's counts are stored once for each of its two directions, far apart. A wide window finds the second copy, which
# saves a tenth of a model, but takes three times as long.
_QUICK = ZstdCompressionParameters.from_level(3)
_THOROUGH = ZstdCompressionParameters.from_level(3, window_log=27, hash_log=22, chain_log=22)


class Blob(Struct, frozen=True):
    """One file of tensors, as a manifest names it."""

    file: str
    size: int
    checksum: str
    # The files of manifest format 1 are not compressed, and have neither of these.
    tensor_bytes: int = 0
    unpacked_checksum: str = ""

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.file}"

    @property
    def is_shared(self) -> bool:
        """Whether the processes of one host that read this file share its memory."""
        return self.tensor_bytes > LARGE_BYTES


def write_tensors(files: StoreFiles, name: str, tensors: Mapping[str, np.ndarray], in_a_hurry: bool) -> Blob:
    tensors = {key: np.require(tensor, requirements="C") for key, tensor in tensors.items()}
    content: bytes | memoryview
    size = sum(tensor.nbytes for tensor in tensors.values())
    if size <= LARGE_BYTES:
        content = safetensors.numpy.save(tensors)
    else:  # By way of a file, so as to make no copy of the model in memory.
        with files.failures_reported(), TemporaryDirectory(prefix="sidecart-") as folder:
            safetensors.numpy.save_file(_padded(tensors), path := Path(folder, name))
            content = np.memmap(path, mode="r").data
    compressed = ZstdCompressor(compression_params=_QUICK if in_a_hurry else _THOROUGH).compress(content)
    blob = Blob(
        f"{name}.safetensors.zst", len(compressed), xxh3_128_hexdigest(compressed), size, xxh3_128_hexdigest(content)
    )
    files.create(blob.path, compressed)
    return blob


def read_tensors(files: StoreFiles, blob: Blob) -> dict[str, np.ndarray] | None:
    """None if the file is missing or fails its checksum."""
    content = files.read(blob.path, blob.size >= LARGE_BYTES)
    if not content or xxh3_128_hexdigest(content) != blob.checksum:
        return None
    if blob.is_shared and (mapped := map_unpacked(content, blob.unpacked_checksum)):
        tensors = _views(mapped)
    else:
        tensors = safetensors.numpy.load(ZstdDecompressor().decompress(content) if blob.unpacked_checksum else content)
    return {name: tensor for name, tensor in tensors.items() if not _is_padding(name)}


def _padded(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The format allows no gaps, so the filling that keeps each tensor aligned is a tensor too.

    The library lays tensors out by type and then by name, which puts each filling right behind its tensor.
    """
    padded = dict(tensors)
    for name, tensor in tensors.items():
        if missing := -tensor.nbytes % _ALIGNMENT:
            padded[name + _PADDING] = np.zeros(missing // tensor.itemsize, tensor.dtype)
    return padded


def _is_padding(name: str) -> bool:
    return name.endswith(_PADDING) or name.startswith("padding/")  # The second, in files of manifest format 1.


def _views(mapped: mmap.mmap) -> dict[str, np.ndarray]:
    """A file starts with the length of its JSON header, which says where each tensor lies behind it."""
    start = 8 + int.from_bytes(mapped[:8], "little")
    tensors = {}
    for name, entry in msgspec.json.decode(mapped[8:start]).items():
        shape, code = entry["shape"], entry["dtype"]  # Such as "F32".
        dtype = np.dtype(bool if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}")
        tensors[name] = np.frombuffer(mapped, dtype, math.prod(shape), start + entry["data_offsets"][0]).reshape(shape)
    return tensors
