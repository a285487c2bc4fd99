"""Decompressed copies of large model files, through which the processes of one host share a model's memory.

Each process maps the copy copy-on-write, so all share every page that no later delta has touched. The process that made
a copy deletes it once it has no more use for it. The others come to no harm, since a mapping outlives its file's name.
"""

import hashlib
import logging
import mmap
import time
import weakref
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from xxhash import xxh3_128
from zstandard import ZstdDecompressor

log = logging.getLogger(__name__)

FOLDER = user_cache_path("sidecart") / "models"
LEFTOVER_SECONDS = 3600  # A process that was killed has left its copies behind.
_LOCK_SECONDS = 120


def map_file(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def map_unpacked(compressed: bytes, checksum: str) -> mmap.mmap | None:
    """`checksum` is that of the decompressed content. None if this host has nowhere to put it."""
    path = FOLDER / f"{checksum}.safetensors"
    try:
        FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(FOLDER / "lock", _LOCK_SECONDS):
            return _map_if_sound(path, checksum) or _unpack(compressed, path)
    except OSError as error:
        log.warning("can't unpack the model into %s, so this process keeps a copy of its own: %s", FOLDER, error)
        return None


def _map_if_sound(path: Path, checksum: str) -> mmap.mmap | None:
    # Not read through the mapping, which would make every page resident, even those that are never needed.
    with suppress(FileNotFoundError), path.open("rb") as file:
        if hashlib.file_digest(file, xxh3_128).hexdigest() == checksum:
            return map_file(path)
    return None


def _unpack(compressed: bytes, path: Path) -> mmap.mmap:
    for other in FOLDER.glob("*.safetensors"):
        with suppress(FileNotFoundError):
            if other == path or other.stat().st_mtime < time.time() - LEFTOVER_SECONDS:
                other.unlink()
    try:
        with path.open("xb") as file:
            ZstdDecompressor().copy_stream(BytesIO(compressed), file)
        mapped = map_file(path)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    weakref.finalize(mapped, path.unlink, missing_ok=True)
    return mapped
