"""Remembers what has been learned, by hash, so that nothing is learned twice.

A ledger is part of the model version. So it holds through restarts, through `train` followed by `publish`, and
whatever has become of the shoppers' state.
"""

import numpy as np

from sidecart.models.compiled import inlined, kernel
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables.layout import LEDGER
from sidecart.models.tables.records import Records

_EVICTED_SHARE = 0.25


class Ledger:
    """For each key, how often it has been entered and the latest time, in seconds since 1970. Key 0 is a free row.

    A full ledger forgets its oldest quarter, and `horizon` moves up to the latest time that it forgot. An event at or
    before the horizon can't be told from one that was learned.
    """

    def __init__(self, name: str, capacity: int) -> None:
        self._entries = Records(LEARNER_ONLY + name, LEDGER, size=0)
        self._horizon = Records(LEARNER_ONLY + name + "_horizon", np.int64)
        self.tables, self.capacity = [self._entries, self._horizon], capacity
        self.reindex()

    def reindex(self) -> None:
        """To be called once the tables have been loaded."""
        self.horizon = int(self._horizon.rows[0]) or -1
        self._free = np.flatnonzero(self._entries.rows["key"] == 0)[::-1].tolist()
        # Open addressing: each place holds 1 + an entry's row, or 0. It is rebuilt before it is half full.
        self._index = np.zeros(max(1 << (3 * len(self._entries)).bit_length(), 1 << 14), np.int32)
        self._room = len(self._index) // 2 - len(self._entries)
        _build_index(self._entries.rows, self._index)

    def enter(self, keys: list[int], seconds: int, now: int, counting: bool = False) -> list[list[int]]:
        """For each key, [times, latest] as they stood before: 0 times for a new one. `now` is the shop's, in seconds.

        Without `counting`, times stays at 1, so that entering the same thing again changes nothing.
        """
        if len(keys) > self._room:
            self.reindex()
        size, free = len(self._entries), self._free[: -len(keys) - 1 : -1]
        asked = np.array([keys, [*free, *range(size, size + len(keys) - len(free))]], np.int64)
        if added := _enter(*self._entries.reserve(size + len(keys)), self._index, asked, seconds, counting):
            self._entries.grow(size + added - len(free))
            del self._free[-added:]
            self._room -= added
            # Only now, or a key that is being entered again could be forgotten first and pass for new.
            if len(self._entries) - len(self._free) > self.capacity:
                self._evict(now)
        return asked.T.tolist()

    def __contains__(self, key: int) -> bool:
        return _holds(self._entries.rows, self._index, key)

    def forget(self, low: int, high: int) -> None:
        """Drops the keys from `low` up to `high`. Their rows are used again once the index has been rebuilt."""
        keys = self._entries.rows["key"]
        self._entries.put(np.flatnonzero((keys >= low) & (keys < high)), 0)

    def _evict(self, now: int) -> None:
        latest = self._entries.rows["latest"]
        cut = int(np.quantile(latest[self._entries.rows["key"] != 0], _EVICTED_SHARE))
        self._entries.put(np.flatnonzero(latest <= cut), 0)
        self._horizon.put(0, max(self.horizon, min(cut, now)))  # Wrong dates must not shut the present out.
        self.reindex()


@inlined
def _place_of(entries: np.ndarray, index: np.ndarray, key: int) -> int:
    """Where the key is, or else where it would go."""
    place = (key * 0x2545F4914F6CDD1D >> 32) & (len(index) - 1)
    while index[place] and entries[index[place] - 1].key != key:
        place = (place + 1) & (len(index) - 1)
    return place


@kernel
def _holds(entries: np.ndarray, index: np.ndarray, key: int) -> bool:
    return index[_place_of(entries, index, key)] != 0


@kernel
def _build_index(entries: np.ndarray, index: np.ndarray) -> None:
    for row in range(len(entries)):
        if entries[row].key:
            index[_place_of(entries, index, entries[row].key)] = row + 1


@kernel
def _enter(
    entries: np.ndarray, changed: np.ndarray, index: np.ndarray, asked: np.ndarray, seconds: int, counting: bool
) -> int:
    """`asked` has a row of keys and a row of free rows, which are replaced by the answers. Says how many were new."""
    added = 0
    for key in asked[0]:
        place = _place_of(entries, index, key)
        if not index[place]:
            index[place], entries[asked[1, added]].key = asked[1, added] + 1, key
            added += 1
    for number in range(asked.shape[1]):
        row = index[_place_of(entries, index, asked[0, number])] - 1
        entry = entries[row]
        asked[0, number], asked[1, number] = entry.times, entry.latest
        if counting or not entry.times or entry.latest < seconds:
            entry.times += counting or not entry.times
            entry.latest, changed[row] = max(entry.latest, seconds), True
    return added
