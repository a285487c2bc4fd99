"""Averages hit rate and NDCG over lists, with error bars that allow for one shopper's lists being alike."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

_Z95 = 1.96


class MeanEstimate(Struct):
    mean: float
    margin: float | None  # Half of the 95% interval. None when one shopper is all there is.


class Scores(Struct):
    hit_rate: MeanEstimate
    ndcg: MeanEstimate


class Decile(Struct):
    """A tenth of the listed items, by their `chance`."""

    chance: float  # Their mean.
    observed: float  # The share of them that were bought.
    purchases: int


def calibration(listed: Sequence[tuple[float, bool]]) -> list[Decile]:
    """From each listed item's chance, and whether it was bought."""
    by_chance = np.array(sorted(listed, key=lambda item: item[0]), float).reshape(-1, 2)
    return [
        Decile(round(float(part[:, 0].mean()), 5), round(float(part[:, 1].mean()), 5), int(part[:, 1].sum()))
        for part in np.array_split(by_chance, 10)
        if len(part)
    ]


def estimate(values: Sequence[float] | np.ndarray, users: Sequence[str]) -> MeanEstimate:
    """The mean, with a standard error clustered by shopper."""
    mean = float(np.mean(values))
    sums = np.bincount(np.unique(users, return_inverse=True)[1], np.subtract(values, mean))
    if len(sums) < 2:
        return MeanEstimate(round(mean, 4), None)
    error = math.sqrt(len(sums) / (len(sums) - 1) * (sums**2).sum()) / len(values)
    return MeanEstimate(round(mean, 4), round(_Z95 * error, 4))


def scores(gains: Sequence[float], users: Sequence[str]) -> Scores:
    """From each list's NDCG and its shopper. A list is a hit if its NDCG is above zero."""
    return Scores(estimate(np.greater(gains, 0).astype(float), users), estimate(gains, users))
