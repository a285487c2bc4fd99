"""Trains one intent's ranker: a small network over a candidate's features, on top of a linear prior.

The score is trained by a softmax over each list, weighted by the intent's gains. The chance is then fitted by
chance.py.
"""

import math
from collections.abc import Generator, Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sidecart.models.learning.chance import exposure, fit_logistic
from sidecart.models.learning.objectives import work_out_gains
from sidecart.models.learning.samples import CANDIDATES, Samples
from sidecart.models.ranking.weights import (
    enabled_features,
    feature_weights,
    fixed_weights,
    learned_share,
    trained_features,
)
from sidecart.models.tables.layout import HIDDEN, NARROW
from sidecart.models.tables.model import Model

_BATCH = 128
_LEAST_SAMPLES = 200  # With fewer, the prior is the better guess.
_HELD_OUT, _CHECKS = 2048, 6
_FEW_PASSES, _FEW_STEPS = 24, 240  # A few samples are gone over more often, or the weights would hardly move.
_DECAY = 0.2  # Weight decay of the hidden layers.
_IMPORTANCE = 0.5  # A sample is drawn in proportion to its total gain to this power.
_NOISE = 1.01  # Held-out losses within this ratio are a tie.
_CALIBRATED_ON = 8192  # At most so many of the newest samples.


Weights = tuple[np.ndarray, np.ndarray]  # The features' weights, and the layers.


class SampleBatch(NamedTuple):
    features: Tensor  # (samples, candidates, features)
    log_weights: Tensor  # (samples, candidates): the logarithm of how many candidates each stands for.
    weights: Tensor  # (samples,): how many lists each stands for.
    gains: Tensor  # (samples, candidates)
    bought: Tensor  # (samples, candidates): 1 or 0.


class Schedule(NamedTuple):
    passes: float  # Over the samples that are new.
    most_steps: int
    rate: float


class TrainableRanker(nn.Module):
    """The network of ranking/scoring.py. A test holds the two equal.

    It trains on standardised features, and stores weights for raw ones, so that serving need not standardise.
    """

    def __init__(self, model: Model, intent: int, features: Tensor) -> None:
        """`features` is a sample of what it will see, a row for each candidate."""
        super().__init__()
        self._weights, layers = feature_weights(model, intent), model.ranker_layers.rows[intent]
        self.mean, self.spread = features.mean(0), features.std(0).clamp(min=0.5)
        first, direct, self.low, self.high = (
            features.new_tensor(self._weights[name].copy()) for name in ("hidden", "direct", "low", "high")
        )
        self._layers, self._learned = layers.copy(), features.new_tensor(trained_features(model.settings.without))
        self._enabled = features.new_tensor(enabled_features(model.settings.without))
        self._share, self._fixed = learned_share(model, intent), features.new_tensor(fixed_weights(intent))
        bias, second, last = (features.new_tensor(layers[name]) for name in ("bias", "second", "last"))
        self.first, self.second = nn.Linear(len(first), HIDDEN), nn.Linear(HIDDEN, NARROW)
        self.direct, self.last = nn.Parameter(direct * self.spread), nn.Parameter(last)
        self.to(features.device)
        with torch.no_grad():
            if first.any():
                self.first.weight.copy_(first.T * self.spread)
                self.first.bias.copy_(bias + self.mean * self._learned @ first)
                self.second.weight.copy_(second[:-1].T)
                self.second.bias.copy_(second[-1])
            else:
                # Nothing is known of a feature that has never varied, so it must not matter when it does.
                self.first.weight.mul_(features.std(0) > 1e-3)

    def set_range(self, features: Tensor) -> None:
        self.low, self.high = features.amin(0), features.amax(0)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The learned scores, up to a constant; and the last hidden layer."""
        # Standardising the few weights comes to the same as standardising the many features, and costs far less.
        first, direct = (each * self._learned / self.spread for each in (self.first.weight, self.direct))
        rows = features.flatten(0, -2)
        hidden = linear(rows.clamp(self.low, self.high), first, self.first.bias - first @ self.mean).relu_()
        hidden = self.second(hidden).relu_()
        scores = rows @ direct + hidden @ self.last - self.mean @ direct
        return scores.view(features.shape[:-1]), hidden.view(*features.shape[:-1], -1)

    @torch.no_grad()
    def calibrate(self, batches: Iterable[SampleBatch]) -> None:
        """Fits the chance to these samples."""
        parts = []
        for batch in batches:
            scores, hidden = self(batch.features)
            served = self._share * scores + batch.features @ (self._fixed * self._enabled)
            counts = exposure(served, batch.log_weights) * batch.weights[:, None]
            seen = counts > 0
            standard = (batch.features[seen].clamp(self.low, self.high) - self.mean) * self._enabled / self.spread
            inputs = torch.cat([standard, hidden[seen], torch.ones_like(standard[:, :1])], 1)
            parts.append((inputs, batch.bought[seen], counts[seen]))
        direct, last = (self.mean.new_tensor(each["to_chance"].copy()) for each in (self._weights, self._layers))
        bias = self.mean * self._enabled @ direct + float(self._layers["chance_bias"])
        inputs, bought, counts = map(torch.cat, zip(*parts, strict=True))
        fitted = fit_logistic(inputs, bought, counts, torch.cat([direct * self.spread, last, bias[None]]))
        direct = fitted[: len(direct)] * self._enabled / self.spread
        self._weights["to_chance"], self._layers["to_chance"] = direct.cpu(), fitted[len(direct) : -1].cpu()
        self._layers["chance_bias"] = float(fitted[-1] - self.mean @ direct)

    @torch.no_grad()
    def export(self) -> Weights:
        weights, layers = self._weights.copy(), self._layers.copy()
        first = (self.first.weight * self._learned / self.spread).T
        weights["hidden"], weights["direct"] = first.cpu(), (self.direct / self.spread).cpu()
        weights["low"], weights["high"] = self.low.cpu(), self.high.cpu()
        layers["bias"], layers["last"] = (self.first.bias - self.mean @ first).cpu(), self.last.cpu()
        layers["second"] = torch.cat([self.second.weight.T, self.second.bias[None]]).cpu()
        return weights, layers


def train_ranker(
    model: Model, intent: int, samples: Samples, schedule: Schedule, device: torch.device, rng: np.random.Generator
) -> Generator[None, None, Weights | None]:
    """Trains on the new samples and as many old ones, and returns the weights that do best on the newest.

    Those may be the model's own. It is None if there are too few samples. The held-out samples are new again next time.
    It yields once it is set up, and after each step. The steps use nothing that is shared but `rng`, so the intents can
    take them side by side.
    """
    places, records = samples.places(), samples.records
    held = min(len(places) // 6, _HELD_OUT)
    new = int(np.count_nonzero(records["serial"][places] > samples.trained))
    held = min(held, max(new // 3, _LEAST_SAMPLES // 6))
    if len(places) < _LEAST_SAMPLES or new <= held:
        return None
    samples.trained = int(records["serial"][places[-held - 1]])
    gains, hits = np.zeros((2, len(places), CANDIDATES), np.float32)
    work_out_gains(model.arrays(), intent, records, places, gains, hits)

    def batch_of(numbers: np.ndarray) -> SampleBatch:
        at = places[numbers]
        fields = samples.features[at], records["log_weights"][at], records["weight"][at], gains[numbers], hits[numbers]
        return SampleBatch(*(torch.from_numpy(field).to(device).float() for field in fields))

    def in_batches(numbers: np.ndarray) -> Iterator[SampleBatch]:
        """A batch stays in the processor's cache, and needs no fresh pages of memory."""
        return (batch_of(numbers[at : at + _BATCH]) for at in range(0, len(numbers), _BATCH))

    def losses(batch: SampleBatch) -> Tensor:
        scores = ranker(batch.features)[0]
        return (batch.gains * ((scores + batch.log_weights).logsumexp(1, keepdim=True) - scores)).sum(1)

    @torch.no_grad()
    def held_out_loss() -> float:
        return sum(float(losses(batch).sum()) for batch in in_batches(usable + np.flatnonzero(worth[usable:])))

    # Importance sampling: a list with more to gain is drawn more often, and counts for less each time.
    usable, worth = len(places) - held, gains.sum(1) ** _IMPORTANCE * gains.any(1)
    summed_worth = np.append(0, worth[:usable].cumsum(dtype=np.float64))
    some = batch_of(rng.integers(usable, size=4 * _BATCH))
    seen = some.features[some.log_weights.isfinite()]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(1 << 31)))
        ranker = TrainableRanker(model, intent, seen)
    batches = np.count_nonzero(worth[len(places) - new : usable]) / _BATCH
    steps = max(schedule.passes * batches, min(_FEW_PASSES * batches, _FEW_STEPS), 2 * _CHECKS)
    steps = min(math.ceil(steps), schedule.most_steps)
    groups: list[dict[str, Any]] = [
        {"params": [ranker.direct], "weight_decay": 0},
        {"params": [*ranker.first.parameters(), *ranker.second.parameters(), ranker.last]},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=True)
    before = best = held_out_loss()
    kept = deepcopy(ranker)
    ranker.set_range(seen)
    yield
    for step in range(1, steps + 1) if summed_worth[-1] else ():
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate * min(10 * step / steps, 1.05 - step / steps)
        lowest = np.repeat([summed_worth[len(places) - new], 0], _BATCH // 2)  # Half from the new, and half from all.
        numbers = summed_worth.searchsorted(rng.uniform(lowest, summed_worth[-1]).clip(1e-9)) - 1
        optimiser.zero_grad()
        (losses(batch_of(numbers)) / seen.new_tensor(worth[numbers])).mean().backward()
        optimiser.step()
        # Never true of NaN. Among weights that beat the model's own, a later one wins unless it is clearly worse.
        if (steps - step) % (steps // _CHECKS) == 0 and (reached := held_out_loss()) < min(before, _NOISE * best):
            best, kept = min(best, reached), deepcopy(ranker)
        yield
    kept.calibrate(in_batches(np.arange(len(places))[-min(2 * new, _CALIBRATED_ON) :]))
    return kept.export()
