"""The files of a model store, on a disk or in a bucket. No answer is cached, and all failures raise one error."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from sidecart.streams.errors import SidecartError

_REQUESTS_AT_ONCE = 32

A = TypeVar("A")
B = TypeVar("B")


class StoreUnavailable(SidecartError, OSError):
    """The disk or the service failed. The same request may succeed later."""


class StoreFiles:
    """Names are relative to the store's root, such as "versions/000001.json"."""

    def __init__(self, url: str) -> None:
        try:
            self.fs, self.root = fsspec.url_to_fs(url, skip_instance_cache=True)
        except (ImportError, ValueError) as error:
            raise SidecartError(f"can't open the model store: {error}") from None
        self.fs.dircache.use_listings_cache = False  # A cached listing would hide new versions.
        self.is_local = isinstance(self.fs, LocalFileSystem)
        # For messages. Unlike `url`, it holds no password, and a relative path is spelled out.
        self.location: str = self.root if self.is_local else self.fs.unstrip_protocol(self.root)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    @contextmanager
    def failures_reported(self) -> Iterator[None]:
        """Each file system raises its own errors. Those of botocore, for one, are not even an OSError."""
        try:
            yield
        except (FileNotFoundError, FileExistsError, SidecartError):
            raise
        except Exception as error:
            raise StoreUnavailable(f"can't use the model store at {self.location}: {error}") from error

    def exists(self) -> bool:
        with self.failures_reported(), suppress(FileNotFoundError):
            self.fs.ls(self.root, detail=False)
            return True
        return False

    def check_writable(self, *folders: str) -> None:
        """Refuses a store on a disk that this process can't write to. A bucket tells only when it is written to."""
        for folder in ("", *folders) if self.is_local else ():
            path = Path(self.path(folder))
            nearest = next(place for place in (path, *path.parents) if os.path.exists(place))  # noqa: PTH110
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise SidecartError(
                    f"can't write to the model store: {nearest} is read-only for user {os.getuid()}. Mount it for "
                    "writing, and give it to that user or their group. On Kubernetes, `fsGroup` may not do that for a "
                    "ReadWriteMany volume: see docs/deploy.md"
                )

    def each(self, request: Callable[[A], B], arguments: Iterable[A]) -> Iterator[B]:
        """The results, in order. A bucket takes long over each request, so it is given many at once."""
        if self.is_local:
            yield from map(request, arguments)
        else:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                yield from pool.map(request, arguments)

    def list(self, folder: str) -> dict[str, dict[str, Any]]:
        """Each file's details by its bare name. They include its `size`, and change when the file is replaced."""
        with self.failures_reported(), suppress(FileNotFoundError):
            return {entry["name"].rpartition("/")[2]: entry for entry in self.fs.ls(self.path(folder), detail=True)}
        return {}

    def read(self, name: str, large: bool = False) -> bytes | None:
        """None if there is no such file."""
        with self.failures_reported(), suppress(FileNotFoundError):
            if self.is_local:
                # NFS remembers for up to a minute that a name was not found, unless its folder is opened again.
                os.close(os.open(Path(self.path(name)).parent, os.O_RDONLY))
            # Given no range, s3fs first asks for the size, so as to fetch the parts of a large file side by side.
            return self.fs.cat_file(self.path(name), start=None if large else 0)
        return None

    def create(self, name: str, content: bytes) -> None:
        """Raises FileExistsError if the name is taken. Of two processes that race for it, exactly one wins."""
        with self.failures_reported():
            try:
                self._create(self.path(name), content)
            except FileNotFoundError:
                self.make_folder(name.rpartition("/")[0])
                self._create(self.path(name), content)

    def _create(self, path: str, content: bytes) -> None:
        if self.is_local:  # Here fsspec's exclusive write would look first and write afterwards.
            with Path(path).open("xb") as file:
                file.write(content)
        else:
            self.fs.pipe_file(path, content, mode="create")

    def make_folder(self, folder: str) -> None:
        with self.failures_reported():
            self.fs.makedirs(self.path(folder), exist_ok=True)

    def replace(self, name: str, content: bytes) -> None:
        """A reader gets the old content or the new, never a part."""
        self.create(draft := f"{name}.{uuid4().hex}", content)
        with self.failures_reported():
            self.fs.mv(self.path(draft), self.path(name))

    def remove(self, name: str) -> None:
        with self.failures_reported(), suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def remove_if_older(self, name: str, before: float) -> None:
        with self.failures_reported(), suppress(FileNotFoundError):
            if self.fs.modified(self.path(name)).timestamp() < before:
                self.remove(name)
