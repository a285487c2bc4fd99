"""Reading and writing model versions.

    versions/000012.json            the manifest, written last and never replaced: it makes the version exist
    tensors/000012-serving-*        compressed safetensors that workers need
    tensors/000012-learning-*       those that only the learner needs
    pin.json                        the version that an operator has fixed, if any
    kept/v12                        an empty file that saves a version from pruning

A version is whole, or a delta on its parent. Nothing is used before its checksum has been verified.

A store can be swapped for another, restored from a backup or deleted while processes use it, so a number does not
identify a version. Its id does. That is its manifest's checksum, which covers its tensors and its parent's id.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from sidecart.models.patch import LEARNER_ONLY, Patch
from sidecart.streams.errors import SidecartError
from sidecart.streams.store import tensors
from sidecart.streams.store.files import StoreFiles
from sidecart.streams.store.tensors import Blob

FORMAT = 2  # Format 1 named a delta's parent by its number alone, and did not compress tensors.
NOT_FINITE = "some of its numbers are not finite"

_PIN = "pin.json"


class DamagedVersion(SidecartError):
    pass


class Superseded(Exception):
    """The store has changed since this writer last looked: another process wrote a version, or it was replaced."""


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
    baseline: int | None = None  # The version that the gate compares it with. Workers use that while it is held back.
    held_since: float | None = None  # When the gate began to hold versions back for their scores.


class Version(Struct, frozen=True, omit_defaults=True):
    number: int
    created: float
    parent: int | None  # None for a whole version.
    serving: Blob
    learning: Blob
    meta: dict[str, Any]
    provenance: Provenance
    parent_id: str | None = None  # The id of `parent`, or of the version that a whole one restates.
    id: str = ""  # Stored beside the rest, as the manifest's checksum.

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
    """What the store held at the last `relist` or `poll`. Any method may raise `StoreUnavailable`."""

    def __init__(self, url: str) -> None:
        self.files = StoreFiles(url)
        self.versions: dict[int, Version] = {}  # Those with a sound manifest, oldest first.
        self.damaged: dict[int, str] = {}
        self.last_number = 0
        self._listed: dict[int, dict[str, Any]] = {}  # The details of each manifest's file, when it was read.
        self._intact: set[int] | None = None  # See `_intact_numbers`. None once it has to be worked out again.
        self._meta: dict[str, Any] = {}  # The last that was read. Thousands of versions have the same, and share it.
        self.relist()

    def exists(self) -> bool:
        return self.files.exists()

    def check_writable(self) -> None:
        self.files.check_writable("versions", tensors.FOLDER)

    def create(self) -> None:
        """Tells waiting workers that this is the right place. A bucket has no empty folders, so this is a file."""
        self.check_writable()
        if not self.exists():
            with suppress(FileExistsError):
                self.files.create("README", b"A Sidecart model store. `sidecart models list` shows what it holds.\n")

    def relist(self) -> None:
        """Lists the manifests, and reads those that are new or have been replaced."""
        names = {name.removesuffix(".json"): details for name, details in self.files.list("versions").items()}
        listed = {int(name): details for name, details in names.items() if name.isdecimal()}
        versions, damaged = {}, {}

        def read(number: int) -> Version | None:
            try:
                return self._manifest(number)
            except DamagedVersion as error:
                damaged[number] = str(error)
                return None

        unread = [n for n in listed if n not in self.versions or listed[n] != self._listed.get(n)]
        found = self.versions | dict(zip(unread, self.files.each(read, unread), strict=True))
        for number in sorted(listed):
            if version := found[number]:
                versions[number] = version
                if number in self.damaged and version == self.versions.get(number):
                    damaged[number] = self.damaged[number]
        # Only now, so that a failure on the way leaves no half of a listing.
        self.versions, self.damaged, self._listed, self._intact = versions, damaged, listed, None
        self.last_number = max([*versions, *damaged], default=0)

    def poll(self) -> None:
        """Notices new versions, and a store that has been replaced. As a rule it takes two reads, and no listing."""
        newest = self.versions.get(self.last_number)
        with suppress(DamagedVersion):
            if newest and self._manifest(newest.number) == newest:
                while version := self._manifest(self.last_number + 1):
                    self._add(version)
                return
        self.relist()

    def recheck(self) -> None:
        """`relist`, giving damaged versions another chance: their files may have been on their way from a backup."""
        self.damaged = {}
        self.relist()

    def chain(self, version: Version, after: Version | None = None) -> list[Version]:
        """The whole version that this one rests on, and the deltas from there to it.

        If `after` is one of them, then only those that follow it.
        """
        chain = [version]
        while True:
            link = chain[-1]
            if link.number in self.damaged:
                raise DamagedVersion(f"model version {link.name} is damaged: {self.damaged[link.number]}")
            if link == after:
                return chain[-2::-1]
            if link.parent is None:
                return chain[::-1]
            if (parent := self._parent(link)) is None:
                raise DamagedVersion(f"model version {version.name} rests on a v{link.parent} that is lost")
            chain.append(parent)

    def mark_missing_files(self, version: Version) -> None:
        """Marks as damaged each version of its chain whose tensors are not there at their full size."""
        sizes = {name: details["size"] for name, details in self.files.list(tensors.FOLDER).items()}
        for link in self.chain(version):
            for blob in (link.serving, link.learning):
                if sizes.get(blob.file) != blob.size:
                    self._mark_damaged(link, f"{blob.file} is missing or cut short")

    def sound(self, held_back: bool = True) -> Iterator[Version]:
        """Versions with no known damage in their chain, newest first."""
        for version in reversed(list(self.versions.values())):
            if version.number in self._intact_numbers() and (held_back or not version.provenance.held_back):
                yield version

    def named(self, name: str) -> Version:
        number = name.lower().removeprefix("v")
        if number.isdecimal() and int(number) in self.versions:
            return self.versions[int(number)]
        raise SidecartError(f"the model store has no readable version {name}: see `sidecart models list`")

    def pinned(self) -> Version | None:
        if (content := self.files.read(_PIN)) is None:
            return None
        try:
            return self.named(msgspec.json.decode(content, type=str))
        except msgspec.DecodeError:
            raise SidecartError("the model store's pin.json is damaged: pin or unpin a version again") from None

    def pin(self, version: Version | None) -> None:
        if version:
            self.files.replace(_PIN, msgspec.json.encode(version.name))
        else:
            self.files.remove(_PIN)

    def kept(self) -> set[str]:
        return set(self.files.list("kept"))

    def keep(self, version: Version, keep: bool = True) -> None:
        if keep:
            with suppress(FileExistsError):
                self.files.create(f"kept/{version.name}", b"")
        else:
            self.files.remove(f"kept/{version.name}")

    def baseline(self) -> Version | None:
        """The version that the gate compares new ones with: the last that it has seen do well."""
        newest = next(self.sound(), None)
        latest_allowed = (newest and newest.provenance.baseline) or self.last_number
        passed = (version for version in self.sound(held_back=False) if version.number <= latest_allowed)
        return next(passed, None) or next(self.sound(held_back=False), None)

    def released(self) -> Version | None:
        """The version that workers should be on."""
        if pinned := self.pinned():
            return pinned
        newest = next(self.sound(), None)
        return self.baseline() if newest and newest.provenance.held_since else next(self.sound(held_back=False), None)

    def read(self, version: Version, learning: bool = False) -> Patch:
        found: dict[str, Any] = {}
        for blob in (version.serving, version.learning) if learning else (version.serving,):
            if (part := tensors.read_tensors(self.files, blob)) is None:
                self._mark_damaged(version, f"{blob.file} is missing or fails its checksum")
                raise DamagedVersion(f"model version {version.name} is damaged: {self.damaged[version.number]}")
            found |= part
        return Patch(found, version.meta, version.parent is None)

    def write(self, patch: Patch, parent: Version | None, provenance: Provenance) -> Version:
        """Adds the next version, or raises `Superseded`.

        `parent` is what a delta rests on, or what a whole version follows. Numbers go on from it even in a store that
        has been emptied, so that one name never means two of a learner's versions.
        """
        number = max(self.last_number, parent.number if parent else 0) + 1
        in_a_hurry = provenance.origin == "learner"  # It learns nothing while it writes.
        serving, learning = (self._write_blob(number, patch, own, in_a_hurry) for own in (False, True))
        rests_on = parent.number if parent and not patch.whole else None
        parent_id = parent.id if parent and parent.number in (rests_on, provenance.same_as) else None
        version = Version(number, time.time(), rests_on, serving, learning, patch.meta, provenance, parent_id)
        body = msgspec.json.encode(version)
        checksum = xxh3_128_hexdigest(body)
        manifest = msgspec.json.encode(_Manifest(FORMAT, checksum, msgspec.Raw(body)))
        try:
            self.files.create(_manifest_name(number), manifest)
        except FileExistsError:
            # A request whose answer was lost is sent again, and then meets the very file that it wrote.
            if self.files.read(_manifest_name(number)) != manifest:
                for blob in (serving, learning):
                    self.files.remove(blob.path)
                raise Superseded from None
        self._add(version := self._decode(body, checksum))
        return version

    def remove(self, versions: list[Version]) -> None:
        """Give the newest first, so that an interruption leaves as few deltas as can be without their parents."""
        names = (name for v in versions for name in (_manifest_name(v.number), v.serving.path, v.learning.path))
        list(self.files.each(self.files.remove, names))
        for version in versions:
            self.versions.pop(version.number, None)
        self._intact = None

    def remove_leftovers(self, before: float) -> None:
        """What writes that were cut short have left."""
        used = {blob.file for version in self.versions.values() for blob in (version.serving, version.learning)}
        for file in self.files.list(tensors.FOLDER):
            if ".safetensors" in file and file not in used:
                self.files.remove_if_older(f"{tensors.FOLDER}/{file}", before)
        for number in self.damaged:
            if number not in self.versions and number < self.last_number:
                self.files.remove_if_older(_manifest_name(number), before)

    def _add(self, version: Version) -> None:
        self.versions[version.number], self.last_number = version, version.number
        if self._intact is not None and self._is_intact(version, self._intact):
            self._intact.add(version.number)

    def _mark_damaged(self, version: Version, reason: str) -> None:
        self.damaged[version.number], self._intact = reason, None

    def _intact_numbers(self) -> set[int]:
        """Of the versions with no known damage in their chain. A poll asks often, and a chain can be thousands long."""
        if (intact := self._intact) is None:
            intact = set()
            for version in self.versions.values():
                if self._is_intact(version, intact):
                    intact.add(version.number)
            self._intact = intact
        return intact

    def _is_intact(self, version: Version, intact: set[int]) -> bool:
        has_basis = version.parent is None or (version.parent in intact and self._parent(version) is not None)
        return has_basis and version.number not in self.damaged

    def _parent(self, delta: Version) -> Version | None:
        parent = self.versions.get(delta.parent or 0)
        return parent if parent and delta.parent_id in (None, parent.id) else None

    def _write_blob(self, number: int, patch: Patch, learner_only: bool, in_a_hurry: bool) -> Blob:
        own = {name: tensor for name, tensor in patch.tensors.items() if name.startswith(LEARNER_ONLY) == learner_only}
        # Two writers that race for a number must not share a file name.
        file = f"{number:06}-{'learning' if learner_only else 'serving'}-{uuid4().hex[:8]}"
        return tensors.write_tensors(self.files, file, own, in_a_hurry)

    def _manifest(self, number: int) -> Version | None:
        """Raises `DamagedVersion` for one that is torn, which it also is for a moment while it is being written."""
        if (content := self.files.read(_manifest_name(number))) is None:
            return None
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            manifest = msgspec.json.decode(content, type=_Manifest)
            if manifest.format > FORMAT:
                raise SidecartError(f"model version v{number} has format {manifest.format}: upgrade Sidecart")
            if xxh3_128_hexdigest(manifest.version) == manifest.checksum:
                return self._decode(manifest.version, manifest.checksum)
        raise DamagedVersion("its manifest is torn or altered")

    def _decode(self, body: bytes | msgspec.Raw, checksum: str) -> Version:
        version, last = msgspec.json.decode(body, type=Version), self._meta
        self._meta = meta = last if version.meta == last else version.meta
        return replace(version, meta=meta, id=checksum)


def _manifest_name(number: int) -> str:
    return f"versions/{number:06}.json"
