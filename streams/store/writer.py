"""Adds the learner's versions to a store that others may write to, replace or delete meanwhile."""

import logging
import time
from collections.abc import Callable

from msgspec.structs import replace

from sidecart.models.patch import Patch
from sidecart.streams.errors import SidecartError
from sidecart.streams.store.pruning import prune
from sidecart.streams.store.versions import ModelStore, Provenance, Superseded, Version

log = logging.getLogger(__name__)

# What a starting worker may have to read: so many deltas, which take so many times the bytes of the whole model.
LONGEST_CHAIN, HEAVIEST_CHAIN = 3600, 4
SMALL_MODEL_BYTES = 16 << 20
CHECK_SECONDS = 5.0  # Between two looks at the store while nothing is written.
LISTING_SECONDS = 60.0  # Between two thorough ones.
SETTLE_SECONDS = 5.0  # A swap or a restore takes two commands, and between them the store is gone.


class VersionWriter:
    def __init__(self, store: ModelStore, head: Version | None) -> None:
        self._store = store
        self.head = head  # What the next delta rests on.
        self.needs_whole = False
        self._checked = self._listed = time.monotonic()

    def check_is_due(self) -> bool:
        return time.monotonic() >= self._checked + CHECK_SECONDS

    def check(self) -> None:
        """Raises `Superseded` if the store now has another newest version, which the learner should carry on from.

        If it has merely lost `head`, or part of what that rests on, the next version must be whole.
        """
        store, head, known = self._store, self.head, dict(self._store.versions)
        self._checked = time.monotonic()
        thorough = self._checked >= self._listed + LISTING_SECONDS
        if thorough:
            self._listed = self._checked
            store.relist()
        else:
            store.poll()
        if head and not self.needs_whole and store.versions.get(head.number) != head:
            time.sleep(SETTLE_SECONDS)
            store.relist()
        if thorough and head and head == next(store.sound(), None):
            store.mark_missing_files(head)
        if (newest := next(store.sound(), None)) == head:
            return
        if newest:
            ours = head and store.versions.get(head.number) == head and newest.number < head.number
            if not ours or known.get(newest.number) != newest:
                raise Superseded
        if not self.needs_whole:
            log.error("the model store at %s has lost its newest version; writing it whole", store.files.location)
        self.needs_whole = True

    def write(self, patch: Patch, provenance: Provenance) -> Version:
        self.head = self._store.write(patch, self.head, provenance)
        self.needs_whole = False
        return self.head

    def compact(self, whole: Callable[[], Patch]) -> Version:
        """Restates `head` whole once its chain is long, so that a starting worker has little to read."""
        assert self.head
        first, *deltas = self._store.chain(self.head)
        size = sum(delta.size for delta in deltas)
        if len(deltas) >= LONGEST_CHAIN or size > max(HEAVIEST_CHAIN * first.size, SMALL_MODEL_BYTES):
            self.write(whole(), replace(self.head.provenance, same_as=self.head.number))
        if self.head.parent is None:
            try:
                prune(self._store)
            except SidecartError as error:  # Such as a pin on a version that is gone. Learning need not stop for it.
                log.error("can't prune the model store: %s", error)
        return self.head
