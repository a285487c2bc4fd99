"""Groups items by their titles and prices: greedy facility location, a relative of k-medoids.

An item becomes a medoid if that brings enough other items nearer to one. So a group is made only where the catalogue
has several things alike, the number of groups need not be known, and later items can be added without moving the
medoids that there are.
"""

import heapq

import numpy as np
from scipy import sparse

LEAST_SIMILARITY = 0.25  # An item that is less like every medoid joins none.
_ALIKE_ENOUGH = 0.7  # Bringing an item nearer than this gains nothing, so a group of near-copies is not split.
_LEAST_GAIN = 1.75  # About four items that are much alike.
_POSITION_DECAY = 0.85  # For each term further from the end of the title, where most languages put the noun.
_BUCKETS = 1 << 20
_MOST_MEDOIDS_TRIED, _MOST_ITEMS_WEIGHED, _CHUNK = 2500, 6000, 4000


def term_weights(terms: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """How much each term (by hash) says about what an item is, from a whole catalogue's `terms` (items, places).

    That is its inverse document frequency, raised if its items cost about the same: "lunch bag" says more than "red".
    """
    items, places = terms.nonzero()
    buckets, priced = terms[items, places] % _BUCKETS, prices[items] > 0
    weights = np.log(max(len(np.unique(items)), 1) / np.bincount(buckets, minlength=_BUCKETS).clip(1))
    buckets, logs = buckets[priced], np.log(prices[items[priced]])
    if len(logs) and (usual := np.abs(logs - logs.mean()).mean()) > 0.1:
        counts = np.bincount(buckets, minlength=_BUCKETS).clip(1)
        means = np.bincount(buckets, logs, _BUCKETS) / counts
        spread = (np.bincount(buckets, np.abs(logs - means[buckets]), _BUCKETS) + usual) / counts / usual
        weights /= (spread + 0.1) ** 2
    return weights.astype(np.float32)


class Titles:
    """The items of one category as unit vectors of terms, with their prices."""

    def __init__(self, terms: np.ndarray, prices: np.ndarray, weights: np.ndarray) -> None:
        items, places = terms.nonzero()
        distinct, columns, counts = np.unique(terms[items, places], return_inverse=True, return_counts=True)
        # A term that many of the category's items share names a type; one that a single item has names nothing.
        local = np.log1p(counts) * np.where(counts > 1, 1, 0.3)
        from_end = np.count_nonzero(terms, axis=1)[items] - 1 - places
        values = (weights[distinct % _BUCKETS] * local)[columns] * _POSITION_DECAY**from_end
        values /= np.sqrt(np.bincount(items, values**2, len(terms)) + 1e-9)[items]
        self._vectors = sparse.csr_array((values.astype(np.float32), (items, columns)), (len(terms), len(distinct) + 1))
        self._prices = prices

    def similarity(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        """(these, those): the cosine, less up to half where both prices are known and differ."""
        cosine = (self._vectors[these] @ self._vectors[those].T).toarray()
        a, b = self._prices[these, None], self._prices[those]
        if a.any() and b.any():
            cosine *= np.where(a * b > 0, 0.5 + 0.5 * (np.minimum(a, b) / np.maximum(a, b).clip(1e-9)) ** 3, 1)
        return cosine

    def nearest(self, items: np.ndarray, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each item, which of the medoids it joins (or -1), and how alike they are."""
        choice, best = np.full(len(items), -1), np.full(len(items), LEAST_SIMILARITY, np.float32)
        for at in range(0, len(items) if len(medoids) else 0, _CHUNK):
            similarity = self.similarity(items[at : at + _CHUNK], medoids)
            best[at : at + _CHUNK] = similarity.max(axis=1).clip(LEAST_SIMILARITY)
            choice[at : at + _CHUNK] = np.where(
                best[at : at + _CHUNK] > LEAST_SIMILARITY, similarity.argmax(axis=1), -1
            )
        return choice, best

    def more_medoids(self, items: np.ndarray, medoids: np.ndarray, weights: np.ndarray) -> list[int]:
        """Those of the items that are worth making medoids, beside the ones that there are.

        `weights` says how many items each one counts as.
        """
        tried, weighed = (items[:: len(items) // most + 1] for most in (_MOST_MEDOIDS_TRIED, _MOST_ITEMS_WEIGHED))
        similarity, best = self.similarity(tried, weighed).clip(max=_ALIKE_ENOUGH), self.nearest(weighed, medoids)[1]
        weights = weights[weighed].astype(np.float32)
        # A gain only ever shrinks, so one that is still the highest once brought up to date is the best.
        queue = sorted(zip((-((similarity - best).clip(0) @ weights)).tolist(), range(len(tried)), strict=True))
        chosen = []
        while queue and -queue[0][0] >= _LEAST_GAIN:
            number = heapq.heappop(queue)[1]
            gain = float((similarity[number] - best).clip(0) @ weights)
            if gain < _LEAST_GAIN or (queue and gain < -queue[0][0]):
                heapq.heappush(queue, (-gain, number))
            else:
                chosen.append(int(tried[number]))
                best = np.maximum(best, similarity[number])
        return chosen
