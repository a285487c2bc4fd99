"""The model's posterior for every user and item, by row number, and the sampling of negatives."""

from typing import ClassVar, NamedTuple

import numpy as np

from sidecart.models.embeddings.settings import CheckedSettings
from sidecart.models.embeddings.state import ResumableRng
from sidecart.models.satisfaction.inference import (
    EXTRAS,
    ITEM_BIAS,
    LOCATION,
    SCALE,
    USER_BIAS,
    Gaussians,
    Inference,
    Observations,
    affinity,
    noise_of,
    score_moments,
)
from sidecart.models.tables.groups import TableGroup
from sidecart.models.tables.records import Records

_JITTER = 0.03  # Vectors that start at exactly zero stay there.
_LEAST_VARIANCE = 2e-3  # An update is never surer than this of what came before, so the model can follow a change.
_MOST_RESIDUALS = 1e4  # Likewise for the noise: the most scores that the past counts as.


class SatisfactionSettings(CheckedSettings, frozen=True, kw_only=True):
    may_be_zero: ClassVar[tuple[str, ...]] = ("seed", "negatives")

    dimensions: int = 16
    gamma: float = 0.75  # 1 learns from purchases alone, and 0 from scores alone.
    precision: float = 1.0  # Of the prior on vectors. Higher is more cautious.
    scale: float = 0.25  # The prior's mean for a user's scale: the score gained for each unit of log-odds.
    purchase_weight: float = 3.0  # At 1, the independent posteriors give up on most dimensions, and rank worse.
    negatives: int = 8  # Items not bought, drawn for each purchase. Together they weigh as much as it does.
    scored_negatives: bool = False  # Also give them scores, just below the user's lowest.
    item_location: bool = True  # Lets an item be liked more or less than its sales suggest.
    sweeps: int = 40
    update_sweeps: int = 5
    best_rating: float = 5.0
    seed: int = 0


class Prediction(NamedTuple):
    """Scores are in standard units: 0 is ordinary and -2 is as bad as a refund."""

    # Of a purchase, where sampled negatives are the alternative. Uncertainty draws it to a half.
    probability: np.ndarray
    affinity: np.ndarray  # The log-odds behind that, and
    affinity_sd: np.ndarray  # how unsure the model is of them.
    score: np.ndarray
    score_sd: np.ndarray  # Of a score yet to be seen, noise included.


class _Factors(Records):
    """The posteriors of all users or of all items. Each row is (means, variances), and a row of zeros is the prior."""

    def __init__(self, name: str, prior: np.ndarray) -> None:
        super().__init__(name, np.float32, prior.shape, size=0)
        self._prior = prior

    def seen(self, rows: np.ndarray) -> np.ndarray:
        return self.rows[rows, 1, 0] > 0

    def gaussians(self, rows: np.ndarray) -> Gaussians:
        """-1 also stands for the prior."""
        held = self.rows.take(rows, axis=0, mode="clip") if len(self) else np.zeros((len(rows), *self._prior.shape))
        unseen = (rows < 0) | (rows >= len(self)) | (held[:, 1, 0] <= 0)
        by_factor = held.transpose(1, 2, 0).astype(np.float64, order="C")
        by_factor[:, :, unseen] = self._prior[:, :, None]
        return Gaussians(*by_factor)

    def prior(self, rows: np.ndarray, rng: np.random.Generator) -> Gaussians:
        """The prior for an update of these rows: their present posterior, kept from being too sure."""
        gaussians, new = self.gaussians(rows), ~self.seen(rows)
        gaussians.mean[:-EXTRAS, new] = rng.normal(0, _JITTER, (len(gaussians.mean) - EXTRAS, new.sum()))
        np.maximum(gaussians.variance, _LEAST_VARIANCE, out=gaussians.variance, where=gaussians.variance > 0)
        return gaussians

    def store(self, rows: np.ndarray, gaussians: Gaussians) -> None:
        self.put(rows, np.transpose(gaussians, (2, 0, 1)))


def _priors(settings: SatisfactionSettings) -> np.ndarray:
    priors = (user_mean, user_variance), (item_mean, item_variance) = np.zeros((2, 2, settings.dimensions + EXTRAS))
    user_variance[:-EXTRAS] = item_variance[:-EXTRAS] = 1 / settings.precision
    user_mean[ITEM_BIAS], user_mean[SCALE], item_mean[USER_BIAS] = 1, settings.scale, 1
    user_variance[[USER_BIAS, LOCATION, SCALE]] = 1, 1, (settings.scale / 2) ** 2
    item_variance[[ITEM_BIAS, LOCATION]] = 1, settings.item_location
    return priors


def _probability(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """MacKay's approximation to the mean of a sigmoid of a Gaussian."""
    return (1 + np.tanh(mean / np.sqrt(1 + np.pi * variance / 8) / 2)) / 2


class Posterior(TableGroup):
    """The model in row numbers. `Satisfaction` and `SatisfactionLearner` each put ids on top."""

    def __init__(self, settings: SatisfactionSettings) -> None:
        self.settings = settings
        self.users, self.items = map(_Factors, ("users", "items"), _priors(settings))
        self._residuals = Records("misses", np.float64, size=2)
        self._residuals.put(np.arange(2), np.ones(2))
        self._rngs = ResumableRng(settings.seed)
        super().__init__(self.users, self.items, self._residuals, self._rngs)

    def learn(self, seen: Observations, catalogue: int, sweeps: int) -> None:
        """Starts from the present posterior, so it costs only what is new. Negatives are rows below `catalogue`."""
        if not len(seen.users):
            return
        rng = self._rngs.next()
        seen = Observations(*map(np.concatenate, zip(seen, self._negatives(seen, catalogue, rng), strict=True)))
        seen = seen._replace(bought_weight=seen.bought_weight * self.settings.purchase_weight)
        (users, m), (items, n) = (np.unique(rows, return_inverse=True) for rows in (seen.users, seen.items))
        self.users.grow(users[-1] + 1)
        self.items.grow(items[-1] + 1)
        weight, error = self._residuals.rows * min(1, _MOST_RESIDUALS / self._residuals.rows[0])
        priors = self.users.prior(users, rng), self.items.prior(items, rng)
        inference = Inference(*priors, self.settings.gamma, (weight, error))
        for _ in range(sweeps):
            inference.sweep(seen._replace(users=m, items=n))
        self.users.store(users, inference.users)
        self.items.store(items, inference.items)
        self._residuals.put(np.arange(2), np.array(inference.residuals))

    def predict(self, users: np.ndarray, items: np.ndarray) -> Prediction:
        """For the pairs (users[i], items[i]). -1 is a stranger."""
        (users, m), (items, n) = (np.unique(rows, return_inverse=True) for rows in (users, items))
        sides = self.users.gaussians(users), self.items.gaussians(items)
        f = mean, variance = affinity(*sides, m, n)
        score, spread = score_moments(*sides, m, n, f)
        noise = noise_of(tuple(self._residuals.rows))
        return Prediction(_probability(mean, variance), mean, np.sqrt(variance), score, np.sqrt(spread + noise))

    def probabilities(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(users, items): `predict`'s probability for every pairing."""
        (u, u_spread), (v, v_spread) = (
            (part[:LOCATION] for part in gaussians)
            for gaussians in (self.users.gaussians(users), self.items.gaussians(items))
        )
        return _probability(u.T @ v, u_spread.T @ (v**2 + v_spread) + (u**2).T @ v_spread)

    def _negatives(self, seen: Observations, catalogue: int, rng: np.random.Generator) -> Observations:
        settings, bought = self.settings, seen.bought_weight > 0
        users = np.repeat(seen.users[bought], settings.negatives)
        items = rng.integers(catalogue, size=len(users))
        free = ~np.isin(users * catalogue + items, seen.users * catalogue + seen.items)
        users, items = users[free], items[free]
        none, weight = np.zeros(len(users)), np.full(len(users), 1 / max(settings.negatives, 1))
        if not settings.scored_negatives:
            return Observations(users, items, none, weight, none, none)
        owners, owner = np.unique(seen.users, return_inverse=True)
        lowest = np.full(len(owners), np.inf)
        np.minimum.at(lowest, owner, np.where(seen.score_weight > 0, seen.score, np.inf))
        below = lowest[np.searchsorted(owners, users)] - rng.random(len(users))
        return Observations(users, items, none, weight, np.nan_to_num(below, posinf=0), weight * np.isfinite(below))
