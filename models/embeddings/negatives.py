"""Negative sampling: the random items that a pair is contrasted with."""

from typing import NamedTuple

import numpy as np

from sidecart.models.compiled import cached, inlined


class Negatives(NamedTuple):
    """Pair n's are `rows[n * stride :][:each]`, and -1 is skipped.

    At a stride of 1 each draw serves several pairs in a row, so it is read from memory only once.
    """

    rows: np.ndarray
    each: int
    stride: int


class NegativeSampler:
    """Draws the share `popular` from `frequent`, where rows recur as in the data, and the rest from `uniform`."""

    def __init__(self, frequent: np.ndarray, uniform: np.ndarray, popular: float) -> None:
        self._frequent, self._uniform, self._popular = frequent.ravel(), uniform, float(popular)

    def draw(self, pairs: np.ndarray, each: int, rng: np.random.Generator) -> Negatives:
        chances = rng.random(len(pairs) + each - 1)
        return Negatives(_draw(chances, self._frequent, self._uniform, self._popular), each, 1)


class FilteredNegativeSampler(NegativeSampler):
    """Leaves out the negatives that the anchor is paired with anywhere in the data."""

    def __init__(self, pairs: np.ndarray, rows: np.ndarray, popular: float) -> None:
        super().__init__(pairs, rows, popular)
        self._links = np.sort(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1])

    def draw(self, pairs: np.ndarray, each: int, rng: np.random.Generator) -> Negatives:
        rows = np.lib.stride_tricks.sliding_window_view(super().draw(pairs, each, rng).rows, each).copy()
        _drop_linked(rows, pairs, self._links)
        return Negatives(rows.ravel(), each, each)


@cached(nogil=True, error_model="numpy")
def _draw(chances: np.ndarray, frequent: np.ndarray, uniform: np.ndarray, popular: float) -> np.ndarray:
    rows = np.empty(len(chances), np.int32)
    for n, chance in enumerate(chances):
        place = chance * (1 << 16) - int(chance * (1 << 16))  # The low bits choose the row and the high bits the pool.
        either = (uniform[int(place * len(uniform))], frequent[int(place * len(frequent))])
        rows[n] = either[0] + (chance < popular) * (either[1] - either[0])
    return rows


@cached(nogil=True)
def _drop_linked(rows: np.ndarray, pairs: np.ndarray, links: np.ndarray) -> None:
    """Sets to -1 each negative that is in `links`: the sorted pairs, each packed into one 64-bit number."""
    for n in range(len(pairs)):
        anchor = np.int64(pairs[n, 0]) << 32
        partners = links[np.searchsorted(links, anchor) : np.searchsorted(links, anchor + (1 << 32))]
        for k in range(rows.shape[1]):
            at = np.searchsorted(partners, anchor | rows[n, k])
            if at < len(partners) and partners[at] == anchor | rows[n, k]:
                rows[n, k] = -1


@inlined
def gather_candidates(rows: np.ndarray, pairs: np.ndarray, negatives: Negatives, n: int) -> np.intp:
    """Fills `rows` with pair n's partner, then its negatives apart from the pair itself. Returns how many."""
    anchor, partner, count = pairs[n, 0], pairs[n, 1], np.uintp(1)
    rows[0] = partner
    for k in range(negatives.each):
        rows[count] = row = negatives.rows[np.uintp(n * negatives.stride + k)]
        count += np.uintp((row != anchor) & (row != partner) & (row >= 0))
    return np.intp(count)
