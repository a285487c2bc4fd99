"""Reading and writing model versions.

    versions/000012.json            the manifest, written last and never replaced: it makes the version exist
    tensors/000012-serving-*        safetensors that workers need
    tensors/000012-learning-*       safetensors that only the learner needs
    pin.json                        the version that an operator has fixed, if any
    kept/v12                        an empty file that saves a version from pruning

A version is whole, or a delta on its parent. Nothing is used before its checksum has been verified.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import uuid4

import fsspec
import msgspec
from fsspec.implementations.local import LocalFileSystem
from msgspec import Struct
from xxhash import xxh3_128, xxh3_128_hexdigest

from sidecart.models.patch import LEARNER_ONLY, Patch
from sidecart.streams.errors import SidecartError
from sidecart.streams.store.tensors import decode, encode, map_file

FORMAT = 1
MAPPED_BYTES = 64 << 20  # Below this, sharing saves too little to depend on the file staying as it is.
NOT_FINITE = "some of its numbers are not finite"


class DamagedVersion(SidecartError):
    pass


class Superseded(Exception):
    """Another process has written a version since this one last looked."""


class Blob(Struct, frozen=True):
    file: str
    size: int
    checksum: str


class Provenance(Struct, frozen=True):
    """How a version came about."""

    origin: str  # "train" or "learner".
    bookmark: dict[str, Any] = {}  # How far the learner had read: a `kafka.positions.Bookmark`.
    tally: dict[str, float] = {}
    score: float | None = None  # NDCG@10 on recent orders.
    held_back: str | None = None  # Why workers must not use it.
    same_as: int | None = None  # The version that this whole one restates, which spares its users the loading.
    quarantines: list[dict[str, Any]] = []  # The events that were kept from it: `engine.quarantine.Quarantine`s.
    as_of: float | None = None  # For a copy of an earlier version: when that one was written.


class Version(Struct, frozen=True):
    number: int
    created: float
    parent: int | None  # None for a whole version.
    serving: Blob
    learning: Blob
    meta: dict[str, Any]
    provenance: Provenance

    @property
    def name(self) -> str:
        return f"v{self.number}"

    @property
    def size(self) -> int:
        return self.serving.size + self.learning.size


class _Manifest(Struct):
    format: int
    checksum: str = ""
    version: msgspec.Raw = msgspec.Raw(b"null")


class ModelStore:
    def __init__(self, url: str) -> None:
        try:
            self.fs, self.root = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise SidecartError(f"can't open the model store: {error}") from None
        self.versions: dict[int, Version] = {}  # Those with a sound manifest, oldest first.
        self.damaged: dict[int, str] = {}
        self.last_number = 0
        self.relist()

    def exists(self) -> bool:
        return bool(self.fs.isdir(self.root))

    def relist(self) -> None:
        self.fs.invalidate_cache()
        names = (path.rpartition("/")[2].removesuffix(".json") for path in self._files("versions"))
        numbers = sorted(int(name) for name in names if name.isdecimal())
        known, self.versions = self.versions, {}
        for number in numbers:
            if number in known:
                self.versions[number] = known[number]
            else:
                self._read_manifest(number)
        self.damaged = {number: why for number, why in self.damaged.items() if number in numbers}
        self.last_number = max(numbers, default=0)

    def poll(self) -> None:
        """Notice new versions without listing the store."""
        if self.last_number and self.last_number not in self.versions:
            self._read_manifest(self.last_number)  # It may have been caught half written.
        while self._read_manifest(self.last_number + 1):
            self.last_number += 1

    def chain(self, version: Version) -> list[Version]:
        """The whole version that this one rests on, and the deltas from there to it."""
        chain = [version]
        while (parent := chain[-1].parent) is not None and parent in self.versions:
            chain.append(self.versions[parent])
        for link in chain:
            if link.number in self.damaged:
                raise DamagedVersion(f"model version {link.name} is damaged: {self.damaged[link.number]}")
        if chain[-1].parent is not None:
            raise DamagedVersion(f"model version {version.name} rests on v{chain[-1].parent}, which is lost")
        return chain[::-1]

    def sound(self, held_back: bool = True) -> Iterator[Version]:
        """Versions with no known damage in their chain, newest first."""
        for version in reversed(list(self.versions.values())):
            with suppress(DamagedVersion):
                if (held_back or not version.provenance.held_back) and self.chain(version):
                    yield version

    def named(self, name: str) -> Version:
        number = name.lower().removeprefix("v")
        if number.isdecimal() and int(number) in self.versions:
            return self.versions[int(number)]
        raise SidecartError(f"the model store has no readable version {name}: see `sidecart models list`")

    def pinned(self) -> Version | None:
        try:
            return self.named(msgspec.json.decode(self.fs.cat_file(f"{self.root}/pin.json"), type=str))
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise SidecartError("the model store's pin.json is damaged: pin or unpin a version again") from None

    def pin(self, version: Version | None) -> None:
        path = f"{self.root}/pin.json"
        if version:
            self.fs.pipe_file(draft := f"{path}.{uuid4().hex}", msgspec.json.encode(version.name))
            self.fs.mv(draft, path)
        elif self.fs.exists(path):
            self.fs.rm_file(path)

    def kept(self) -> set[str]:
        return {path.rpartition("/")[2] for path in self._files("kept")}

    def keep(self, version: Version, keep: bool = True) -> None:
        path = f"{self.root}/kept/{version.name}"
        if keep:
            self.fs.makedirs(f"{self.root}/kept", exist_ok=True)
            self.fs.pipe_file(path, b"")
        elif self.fs.exists(path):
            self.fs.rm_file(path)

    def released(self) -> Version | None:
        """The version that workers should be on."""
        return self.pinned() or next(self.sound(held_back=False), None)

    def maps(self, blob: Blob) -> bool:
        """Whether processes that read this share its memory."""
        return blob.size >= MAPPED_BYTES and isinstance(self.fs, LocalFileSystem)

    def read(self, version: Version, learning: bool = False) -> Patch:
        tensors: dict[str, Any] = {}
        for blob in (version.serving, version.learning) if learning else (version.serving,):
            path = self._blob_path(blob)
            try:
                data: Any = (map_file if self.maps(blob) else self.fs.cat_file)(path)
            except (FileNotFoundError, ValueError):  # An empty file can't be mapped.
                data = b""
            if xxh3_128_hexdigest(data) != blob.checksum:
                self.damaged[version.number] = f"{blob.file} is missing or fails its checksum"
                raise DamagedVersion(f"model version {version.name} is damaged: {self.damaged[version.number]}")
            tensors |= decode(data)
        return Patch(tensors, version.meta, version.parent is None)

    def write(self, patch: Patch, parent: Version | None, provenance: Provenance) -> Version:
        """Add the next version, or raise `Superseded` if that number has been taken."""
        number = self.last_number + 1
        for folder in ("versions", "tensors"):
            self.fs.makedirs(f"{self.root}/{folder}", exist_ok=True)
        serving, learning = (self._write_blob(number, patch, learner_only) for learner_only in (False, True))
        rests_on = None if patch.whole or parent is None else parent.number
        version = Version(number, time.time(), rests_on, serving, learning, patch.meta, provenance)
        body = msgspec.json.encode(version)
        manifest = msgspec.json.encode(_Manifest(FORMAT, xxh3_128_hexdigest(body), msgspec.Raw(body)))
        try:
            self.fs.pipe_file(self._manifest_path(number), manifest, mode="create")
        except FileExistsError:
            for blob in (serving, learning):
                self.fs.rm_file(self._blob_path(blob))
            raise Superseded from None
        self.versions[number], self.last_number = version, number
        return version

    def remove(self, version: Version) -> None:
        for path in (self._manifest_path(version.number), *map(self._blob_path, (version.serving, version.learning))):
            with suppress(FileNotFoundError):
                self.fs.rm_file(path)
        self.versions.pop(version.number, None)

    def remove_leftovers(self, before: float) -> None:
        """What writes that were cut short have left."""
        used = {self._blob_path(blob) for v in self.versions.values() for blob in (v.serving, v.learning)}
        torn = [self._manifest_path(n) for n in self.damaged if n not in self.versions and n < self.last_number]
        for path in (*torn, *(path for path in self._files("tensors") if path.endswith(".safetensors"))):
            with suppress(FileNotFoundError):
                if path not in used and self.fs.modified(path).timestamp() < before:
                    self.fs.rm_file(path)

    def _write_blob(self, number: int, patch: Patch, learner_only: bool) -> Blob:
        own = {name: tensor for name, tensor in patch.tensors.items() if name.startswith(LEARNER_ONLY) == learner_only}
        # Two writers that race for a number must not share a file name.
        name = f"{number:06}-{'learning' if learner_only else 'serving'}-{uuid4().hex[:8]}.safetensors"
        size, checksum = 0, xxh3_128()
        with self.fs.open(f"{self.root}/tensors/{name}", "wb") as file:
            for piece in encode(own):
                file.write(piece)
                checksum.update(piece)
                size += len(piece)
        return Blob(name, size, checksum.hexdigest())

    def _read_manifest(self, number: int) -> bool:
        """Say whether the number is taken, even by a manifest that is torn."""
        try:
            manifest = msgspec.json.decode(self.fs.cat_file(self._manifest_path(number)), type=_Manifest)
            if manifest.format > FORMAT:
                raise SidecartError(f"model version v{number} has format {manifest.format}: upgrade Sidecart")
            if xxh3_128_hexdigest(manifest.version) != manifest.checksum:
                raise msgspec.DecodeError
            self.versions[number] = msgspec.json.decode(manifest.version, type=Version)
            self.damaged.pop(number, None)
        except FileNotFoundError:
            return False
        except (msgspec.DecodeError, UnicodeDecodeError):
            self.damaged[number] = "its manifest is torn or altered"
        return True

    def _files(self, folder: str) -> list[str]:
        try:
            return self.fs.ls(f"{self.root}/{folder}", detail=False)
        except FileNotFoundError:
            return []

    def _manifest_path(self, number: int) -> str:
        return f"{self.root}/versions/{number:06}.json"

    def _blob_path(self, blob: Blob) -> str:
        return f"{self.root}/tensors/{blob.file}"
