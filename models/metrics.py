"""NDCG, the measure of a ranked list that training, the release check and evaluation share.

    DCG@k = the sum, over the first k places that hold a relevant item, of 1 / log2(1 + place)
    NDCG@k = DCG@k / the DCG@k of a list that has the relevant items first

Places count from 1, and an item is either relevant or not.
"""

import math
from collections.abc import Iterable, Sequence, Set


def _dcg(places: Iterable[int]) -> float:
    return sum(1 / math.log2(1 + place) for place in places)


def ideal_dcg(relevant: int, k: int) -> float:
    """The best DCG@k that a list can have when this many items are relevant."""
    return _dcg(range(1, min(relevant, k) + 1))


def ndcg(ranked: Sequence[str], relevant: Set[str], k: int) -> float:
    """From 0, for no relevant item in the first k, to 1 for the best possible list. `relevant` must not be empty."""
    hits = (place for place, item in enumerate(ranked[:k], 1) if item in relevant)
    return _dcg(hits) / ideal_dcg(len(relevant), k)
