"""95% intervals for ratios such as clicks per list, with the shopper as the unit.

One shopper's lists and orders are not independent, so each figure is taken as a ratio of two sums over shoppers.
"""

from math import exp, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import stdtrit

QUANTILE = 0.975
Z = NormalDist().inv_cdf(QUANTILE)
FEWEST_SHOPPERS = 5  # Who add to the top of each ratio. With fewer, no lift is given.


class Estimate(Struct):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Ratio(NamedTuple):
    """`tops.sum() / bottoms.sum()`, from one element for each shopper."""

    tops: np.ndarray
    bottoms: np.ndarray

    @property
    def value(self) -> float:
        return float(self.tops.sum() / self.bottoms.sum())

    @property
    def variance(self) -> float:
        """Of `value`, by the delta method."""
        errors = (self.tops - self.value * self.bottoms)[self.bottoms > 0] / self.bottoms.sum()
        return float((errors**2).sum() * len(errors) / max(len(errors) - 1, 1))


def rate(ratio: Ratio) -> Estimate | None:
    """For hits among tries: Wilson's interval, for as many independent tries as these are worth."""
    if not (tries := ratio.bottoms.sum()):
        return None
    p, variance = ratio.value, ratio.variance
    n = float(min(p * (1 - p) / variance, tries) if variance else np.count_nonzero(ratio.bottoms))
    centre, half = p + Z**2 / (2 * n), Z * sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    return Estimate(p, max((centre - half) / (1 + Z**2 / n), 0), min((centre + half) / (1 + Z**2 / n), 1))


def mean(ratio: Ratio) -> Estimate | None:
    """For an amount such as revenue. Its interval is longer above than below, as such amounts are skewed."""
    if np.count_nonzero(ratio.tops) < 2:
        return None
    spread = _spread([ratio])
    return Estimate(ratio.value, ratio.value / spread, ratio.value * spread)


def lift(treated: Ratio, control: Ratio) -> Estimate | None:
    """How much higher the first is, as a share of the second: 0.05 is 5% higher."""
    if min(np.count_nonzero(treated.tops), np.count_nonzero(control.tops)) < FEWEST_SHOPPERS:
        return None
    times, spread = treated.value / control.value, _spread([treated, control])
    return Estimate(times - 1, times / spread - 1, times * spread - 1)


def _spread(ratios: list[Ratio]) -> float:
    """The factor on either side of a product or quotient of independent ratios, from a t interval for its logarithm.

    Where a few large orders make up most of the variance, that variance is itself uncertain. So the degrees of freedom
    are Satterthwaite's, from the spread of the shoppers' parts.
    """
    parts = list(map(_jackknife_parts, ratios))
    variance, uncertainty = sum(each.sum() for each in parts), sum(len(each) * each.var() for each in parts)
    freedom = sum(len(each) - 1 for each in parts)
    if uncertainty:
        freedom = min(freedom, 2 * variance**2 / uncertainty)
    return exp(stdtrit(max(freedom, 1), QUANTILE) * sqrt(variance))


def _jackknife_parts(ratio: Ratio) -> np.ndarray:
    """What each shopper adds to the variance of the ratio's logarithm: the square of its change without them."""
    tops, bottoms = ratio.tops[ratio.bottoms > 0], ratio.bottoms[ratio.bottoms > 0]
    without = np.log(np.maximum(tops.sum() - tops, tops.sum() * 1e-6) / (bottoms.sum() - bottoms))
    return (without - without.mean()) ** 2 * (len(tops) - 1) / len(tops)
