"""Variational Bayes for purchases and satisfaction scores, reconstructed from descriptions of Lavee et al. (2019).

    f = user . item + user bias + item bias
    bought ~ Bernoulli(sigmoid(f))                                      weighted by gamma
    score ~ Normal(scale[user] f + location[user] + location[item], noise)      weighted by 1 - gamma

Every number has its own Gaussian posterior. With the bound of Jaakkola and Jordan on the sigmoid, each pair adds
`linear * f - quadratic * f^2 / 2` to the objective, so each update is exact and the bound can only rise.
"""

from typing import NamedTuple

import numpy as np

from sidecart.models.compiled import cached

# The rows of a `Gaussians`: the vector, then these. Each side holds a constant 1 opposite the other's bias.
USER_BIAS, ITEM_BIAS, LOCATION, SCALE = -4, -3, -2, -1
EXTRAS = 4
_LEAST_NOISE = 0.1  # A shop whose only signal is refunds has scores that are all alike.


class Gaussians(NamedTuple):
    """Independent Gaussians. Both arrays are (dimensions + EXTRAS, users or items). Variance 0 marks a constant."""

    mean: np.ndarray
    variance: np.ndarray

    def copy(self) -> "Gaussians":
        return Gaussians(self.mean.copy(), self.variance.copy())


class Observations(NamedTuple):
    """One entry for each (user, item) observation. A weight of zero means that signal was not observed."""

    users: np.ndarray
    items: np.ndarray
    bought: np.ndarray
    bought_weight: np.ndarray
    score: np.ndarray
    score_weight: np.ndarray


@cached(nogil=True, fastmath=True)
def affinity(users: Gaussians, items: Gaussians, m: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of f for the pairs (m[i], n[i])."""
    mean, variance = np.zeros(len(m)), np.zeros(len(m))
    for k in range(len(users.mean) + LOCATION):
        us, u_spreads, vs, v_spreads = users.mean[k], users.variance[k], items.mean[k], items.variance[k]
        for i in range(len(m)):
            u, u_spread, v, v_spread = us[m[i]], u_spreads[m[i]], vs[n[i]], v_spreads[n[i]]
            mean[i] += u * v
            variance[i] += u_spread * (v * v + v_spread) + u * u * v_spread
    return mean, variance


@cached(nogil=True, fastmath=True, error_model="numpy")
def _refit_factors(
    own: Gaussians, prior: Gaussians, other: Gaussians, pairs: tuple, terms: tuple, f: np.ndarray
) -> None:
    """Updates one side's vectors and biases, a coordinate at a time, and keeps the means `f` current."""
    (m, n), (linear, quadratic) = pairs, terms
    for k in range(len(own.mean) + LOCATION):
        if not prior.variance[k].any():
            continue
        us, vs, v_spreads = own.mean[k], other.mean[k], other.variance[k]
        precision = 1 / prior.variance[k]
        total = prior.mean[k] * precision
        for i in range(len(m)):
            v = vs[n[i]]
            f[i] -= us[m[i]] * v
            precision[m[i]] += quadratic[i] * (v * v + v_spreads[n[i]])
            total[m[i]] += (linear[i] - quadratic[i] * f[i]) * v
        for row in range(len(us)):
            us[row], own.variance[k, row] = total[row] / precision[row], 1 / precision[row]
        for i in range(len(m)):
            f[i] += us[m[i]] * vs[n[i]]


def score_moments(users: Gaussians, items: Gaussians, m: np.ndarray, n: np.ndarray, f: tuple) -> tuple[np.ndarray, ...]:
    """The mean and variance of the score before noise, given those of f."""
    mean, variance = f
    scale = users.mean[SCALE, m]
    spread = users.variance[SCALE, m] * (mean**2 + variance) + scale**2 * variance
    spread += users.variance[LOCATION, m] + items.variance[LOCATION, n]
    return scale * mean + users.mean[LOCATION, m] + items.mean[LOCATION, n], spread


class Inference:
    """Coordinate ascent from a prior. Given an earlier posterior as that prior, it is a streaming update.

    `residuals` is the weight and the weighted squared error of earlier scores, which the noise is pooled with.
    """

    def __init__(self, users: Gaussians, items: Gaussians, gamma: float, residuals: tuple[float, float]) -> None:
        self._priors, self._gamma, self._earlier = (users, items), gamma, residuals
        self.users, self.items, self.residuals = users.copy(), items.copy(), residuals

    @property
    def noise(self) -> float:
        return noise_of(self.residuals)

    def sweep(self, seen: Observations) -> None:
        """Updates every posterior once. Here m numbers the users and n the items."""
        users, items, (user_prior, item_prior) = self.users, self.items, self._priors
        m, n = seen.users, seen.items
        f, variance = affinity(users, items, m, n)
        xi = np.sqrt(f**2 + variance)
        linear = self._gamma * seen.bought_weight * (seen.bought - 0.5)
        quadratic = self._gamma * seen.bought_weight * np.tanh(xi / 2) / (2 * xi)

        scored = np.flatnonzero(seen.score_weight)
        rated = Observations(*(column[scored] for column in seen))
        weight = (1 - self._gamma) * rated.score_weight / self.noise
        scale = users.mean[SCALE, rated.users]
        linear[scored] += weight * scale * self._centred(rated)
        quadratic[scored] += weight * (scale**2 + users.variance[SCALE, rated.users])

        _refit_factors(users, user_prior, items, (m, n), (linear, quadratic), f)
        _refit_factors(items, item_prior, users, (n, m), (linear, quadratic), f)
        self._refit_scores(rated, weight)

    def _centred(self, rated: Observations) -> np.ndarray:
        """Scores less their user's and item's locations: the part that `scale * f` has to explain."""
        return rated.score - self.users.mean[LOCATION, rated.users] - self.items.mean[LOCATION, rated.items]

    def _refit_scores(self, rated: Observations, weight: np.ndarray) -> None:
        m, n = rated.users, rated.items
        f = mean, variance = affinity(self.users, self.items, m, n)
        user_side, item_side = zip((self.users, self.items), self._priors, (m, n), strict=True)
        for side in (item_side, user_side):
            gaussians, _, rows = side
            rest = self._centred(rated) + gaussians.mean[LOCATION, rows] - self.users.mean[SCALE, m] * mean
            _refit_scalar(*side, LOCATION, weight * rest, weight)
        _refit_scalar(*user_side, SCALE, weight * self._centred(rated) * mean, weight * (mean**2 + variance))
        self.residuals = self._pooled_residuals(rated, f)

    def _pooled_residuals(self, seen: Observations, f: tuple) -> tuple[float, float]:
        mean, spread = score_moments(self.users, self.items, seen.users, seen.items, f)
        weight, error = self._earlier
        return weight + seen.score_weight.sum(), error + seen.score_weight @ ((seen.score - mean) ** 2 + spread)


def noise_of(residuals: tuple[float, float]) -> float:
    """The variance of a score around its mean."""
    weight, error = residuals
    return max(error / weight, _LEAST_NOISE)


def _refit_scalar(
    own: Gaussians, prior: Gaussians, rows: np.ndarray, k: int, linear: np.ndarray, quadratic: np.ndarray
) -> None:
    """Updates coordinate k of one side, given each observation's linear and quadratic term in it."""
    size = own.mean.shape[1]
    own.variance[k] = prior.variance[k] / (1 + prior.variance[k] * np.bincount(rows, quadratic, size))
    gradient = np.bincount(rows, linear - quadratic * prior.mean[k, rows], size)
    own.mean[k] = prior.mean[k] + own.variance[k] * gradient
