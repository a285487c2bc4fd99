"""Decompressed copies of large model files, through which the processes of one host share a model's memory.

Each process maps the copy copy-on-write, so all share every page that no later delta has touched. Each also holds a
shared lock on it, by which the last one knows that it may delete it. A mapping outlives its file's name, so a race
costs at most some sharing.
"""

import fcntl
import hashlib
import logging
import mmap
import weakref
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock
from platformdirs import user_cache_path
from xxhash import xxh3_128
from zstandard import ZstdDecompressor

log = logging.getLogger(__name__)

FOLDER = user_cache_path("sidecart") / "models"
_LOCK_SECONDS = 120


def map_unpacked(compressed: bytes, checksum: str) -> mmap.mmap | None:
    """`checksum` is that of the decompressed content. None if this host has nowhere to put it."""
    path = FOLDER / f"{checksum}.safetensors"
    try:
        FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(FOLDER / "lock", _LOCK_SECONDS):
            for other in set(FOLDER.glob("*.safetensors")) - {path}:  # Left by processes that were killed.
                with suppress(FileNotFoundError):
                    _release(other, other.open("rb"))
            file = _open_if_sound(path, checksum) or _unpack(compressed, path)
            fcntl.flock(file, fcntl.LOCK_SH)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    except OSError as error:
        log.warning("can't unpack the model into %s, so this process keeps a copy of its own: %s", FOLDER, error)
        return None
    weakref.finalize(mapped, _release, path, file)
    return mapped


def _open_if_sound(path: Path, checksum: str) -> BinaryIO | None:
    """It is not read through a mapping, which would make every page resident, even those that are never needed."""
    with suppress(FileNotFoundError):
        if hashlib.file_digest(file := path.open("rb"), xxh3_128).hexdigest() == checksum:
            return file
        file.close()
    return None


def _unpack(compressed: bytes, path: Path) -> BinaryIO:
    path.unlink(missing_ok=True)  # Never written over, since it may be mapped.
    try:
        with path.open("xb") as file:
            ZstdDecompressor().copy_stream(BytesIO(compressed), file)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path.open("rb")


def _release(path: Path, file: BinaryIO) -> None:
    """Deletes the copy unless someone else is using it."""
    with file, suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()
