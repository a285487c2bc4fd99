"""A process's state folder."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from sidecart.streams.errors import SidecartError


@contextmanager
def occupy(folder: Path) -> Iterator[str]:
    """Keep other processes out, and give a name for the group member that lasts as long as the folder does here."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "member").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecartError(f"another process is using the state folder {folder}: give each its own") from None
        # A copied folder must not pass for the original.
        place = f"{socket.gethostname()} {(folder / 'member').stat().st_ino} "
        file.seek(0)
        if not (line := file.read()).startswith(place) or line == place:
            file.truncate(0)
            file.write(line := place + uuid4().hex)
            file.flush()
        yield line.removeprefix(place)
