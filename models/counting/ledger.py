"""The orders learned lately, so that one that comes twice is learned once."""

import numpy as np
from xxhash import xxh3_64_intdigest

from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables.records import Records

WINDOW = 3_000_000


class Ledger:
    def __init__(self) -> None:
        self.ring = Records(LEARNER_ONLY + "ledger", np.int64, size=0)
        self._held: set[int] = set()

    def enter(self, user_id: str, event_id: str, position: int) -> bool:
        """Whether it is new. `position` is the number of entries made so far."""
        digest = xxh3_64_intdigest(f"{len(user_id)}:{user_id}{event_id}".encode(errors="replace")) >> 1
        if digest in self._held:
            return False
        self.ring.grow(min(position + 1, WINDOW))
        self._held.discard(int(self.ring.rows[position % WINDOW]))
        self._held.add(digest)
        self.ring.put(position % WINDOW, digest)
        return True

    def reindex(self) -> None:
        """To be called once `ring` has been loaded."""
        self._held = set(self.ring.rows.tolist())
