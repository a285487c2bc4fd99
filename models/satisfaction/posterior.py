"""The model's beliefs about every user and item, by row number, and the sampling of negatives."""

from typing import ClassVar, NamedTuple

import numpy as np

from sidecart.models.embeddings.memory import Dice
from sidecart.models.embeddings.settings import Checked
from sidecart.models.embeddings.table import Parts, Table
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.satisfaction.inference import (
    EXTRAS,
    ITEM_BIAS,
    LOCATION,
    SCALE,
    USER_BIAS,
    Belief,
    Evidence,
    Inference,
    affinity,
    noise_of,
    score_moments,
)

_JITTER = 0.03  # Vectors that start at exactly zero stay there.
_LEAST_VARIANCE = 2e-3  # An update is never surer than this of what came before, so beliefs can follow a change.
_MOST_MISSES = 1e4  # Likewise for the noise: the most scores that the past counts as.


class SatisfactionSettings(Checked, frozen=True, kw_only=True):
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


class Forecast(NamedTuple):
    """Scores are in standard units: 0 is ordinary and -2 is as bad as a refund."""

    probability: np.ndarray  # Of a purchase, where sampled negatives are the alternative. Doubt draws it to a half.
    affinity: np.ndarray  # The log-odds behind that, and
    affinity_sd: np.ndarray  # how unsure the model is of them.
    score: np.ndarray
    score_sd: np.ndarray  # Of a score yet to be seen, noise included.


class _Side(Table):
    """Each row is (mean, variance). A row of zeros has not been met, and stands for the prior."""

    def __init__(self, name: str, prior: np.ndarray) -> None:
        super().__init__(LEARNER_ONLY + name, prior.shape)
        self._prior = prior

    def met(self, rows: np.ndarray) -> np.ndarray:
        return self.rows[rows, 1, 0] > 0

    def belief(self, rows: np.ndarray) -> Belief:
        """-1 also stands for the prior."""
        held = self.rows.take(rows, axis=0, mode="clip") if len(self) else np.zeros((len(rows), *self._prior.shape))
        unmet = (rows < 0) | (rows >= len(self)) | (held[:, 1, 0] <= 0)
        by_factor = held.transpose(1, 2, 0).astype(np.float64, order="C")
        by_factor[:, :, unmet] = self._prior[:, :, None]
        return Belief(*by_factor)

    def prior(self, rows: np.ndarray, rng: np.random.Generator) -> Belief:
        belief, new = self.belief(rows), ~self.met(rows)
        belief.mean[:-EXTRAS, new] = rng.normal(0, _JITTER, (len(belief.mean) - EXTRAS, new.sum()))
        np.maximum(belief.variance, _LEAST_VARIANCE, out=belief.variance, where=belief.variance > 0)
        return belief

    def keep(self, rows: np.ndarray, belief: Belief) -> None:
        self.put(rows, np.transpose(belief, (2, 0, 1)))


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


class Posterior(Parts):
    def __init__(self, settings: SatisfactionSettings) -> None:
        self.settings = settings
        self.users, self.items = map(_Side, ("users", "items"), _priors(settings))
        self._misses = Table(LEARNER_ONLY + "misses", (), np.float64)
        self._misses.put(np.arange(2), np.ones(2))
        self._dice = Dice(settings.seed)
        self._parts = [self.users, self.items, self._misses, self._dice]

    def learn(self, seen: Evidence, catalogue: int, sweeps: int) -> None:
        """Takes present beliefs as the prior, so it costs only what is new. Negatives are rows below `catalogue`."""
        if not len(seen.users):
            return
        rng = self._dice.next()
        seen = Evidence(*map(np.concatenate, zip(seen, self._negatives(seen, catalogue, rng), strict=True)))
        seen = seen._replace(bought_weight=seen.bought_weight * self.settings.purchase_weight)
        (users, m), (items, n) = (np.unique(rows, return_inverse=True) for rows in (seen.users, seen.items))
        self.users.grow(users[-1] + 1)
        self.items.grow(items[-1] + 1)
        weight, error = self._misses.rows * min(1, _MOST_MISSES / self._misses.rows[0])
        priors = self.users.prior(users, rng), self.items.prior(items, rng)
        inference = Inference(*priors, self.settings.gamma, (weight, error))
        for _ in range(sweeps):
            inference.sweep(seen._replace(users=m, items=n))
        self.users.keep(users, inference.users)
        self.items.keep(items, inference.items)
        self._misses.put(np.arange(2), np.array(inference.misses))

    def forecast(self, users: np.ndarray, items: np.ndarray) -> Forecast:
        """For the pairs (users[i], items[i]). -1 is a stranger."""
        (users, m), (items, n) = (np.unique(rows, return_inverse=True) for rows in (users, items))
        beliefs = self.users.belief(users), self.items.belief(items)
        f = mean, variance = affinity(*beliefs, m, n)
        score, spread = score_moments(*beliefs, m, n, f)
        noise = noise_of(tuple(self._misses.rows))
        return Forecast(_probability(mean, variance), mean, np.sqrt(variance), score, np.sqrt(spread + noise))

    def probabilities(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(users, items): `forecast`'s probability for every pairing."""
        (u, u_spread), (v, v_spread) = (
            (part[:LOCATION] for part in belief) for belief in (self.users.belief(users), self.items.belief(items))
        )
        return _probability(u.T @ v, u_spread.T @ (v**2 + v_spread) + (u**2).T @ v_spread)

    def _negatives(self, seen: Evidence, catalogue: int, rng: np.random.Generator) -> Evidence:
        settings, bought = self.settings, seen.bought_weight > 0
        users = np.repeat(seen.users[bought], settings.negatives)
        items = rng.integers(catalogue, size=len(users))
        free = ~np.isin(users * catalogue + items, seen.users * catalogue + seen.items)
        users, items = users[free], items[free]
        none, weight = np.zeros(len(users)), np.full(len(users), 1 / max(settings.negatives, 1))
        if not settings.scored_negatives:
            return Evidence(users, items, none, weight, none, none)
        owners, owner = np.unique(seen.users, return_inverse=True)
        lowest = np.full(len(owners), np.inf)
        np.minimum.at(lowest, owner, np.where(seen.score_weight > 0, seen.score, np.inf))
        below = lowest[np.searchsorted(owners, users)] - rng.random(len(users))
        return Evidence(users, items, none, weight, np.nan_to_num(below, posinf=0), weight * np.isfinite(below))
