"""Trains one intent's ranker: a small network over a candidate's features, on top of a linear prior.

The score is trained by a softmax over each list, weighted by the intent's gains. The chance is trained by logistic loss
on what was bought, and then calibrated.
"""

import math
from collections.abc import Generator, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, linear

from sidecart.models.learning.objectives import work_out_gains
from sidecart.models.learning.samples import CANDIDATES, Samples
from sidecart.models.ranking.weights import feature_weights, trained_features
from sidecart.models.ranking.workspace import COMPLEMENTS
from sidecart.models.tables.layout import HIDDEN, NARROW, RANKER_LAYERS
from sidecart.models.tables.model import Model

_BATCH = 128
_LEAST_SAMPLES = 200  # With fewer, the prior is the better guess.
_HELD_OUT, _CHECKS = 2048, 6
_FEW_PASSES, _FEW_STEPS = 24, 240  # A few samples are gone over more often, or the weights would hardly move.
_DECAY = 0.5
_CALIBRATED_ON, _SHOWN, _NEWTON_STEPS = 4096, 10, 8  # The newest samples, and the places of each that a shopper sees.
# Small, so that the shared layers serve the order of a list first. Among complements, most purchases earn nothing.
_CHANCE_WEIGHT, _COMPLEMENTS_CHANCE_WEIGHT = 0.05, 0.01


Weights = tuple[np.ndarray, np.ndarray]  # The features' weights, and the layers.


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
        first, direct, to_chance, self.low, self.high = (
            features.new_tensor(self._weights[name].copy()) for name in ("hidden", "direct", "to_chance", "low", "high")
        )
        bias, second, last = (features.new_tensor(layers[name]) for name in ("bias", "second", "last"))
        self.first, self.second = nn.Linear(len(first), HIDDEN), nn.Linear(HIDDEN, NARROW)
        self.direct, self.last = nn.Parameter(direct * self.spread), nn.Parameter(last)
        self.to_chance = nn.Parameter(to_chance * self.spread)
        self.last_to_chance = nn.Parameter(features.new_tensor(layers["to_chance"]))
        self.chance_bias = nn.Parameter(float(layers["chance_bias"]) + self.mean @ to_chance)
        self.to(features.device)
        with torch.no_grad():
            if first.any():
                self.first.weight.copy_(first.T * self.spread)
                self.first.bias.copy_(bias + self.mean @ first)
                self.second.weight.copy_(second[:-1].T)
                self.second.bias.copy_(second[-1])
            else:
                # Nothing is known of a feature that has never varied, so it must not matter when it does.
                self.first.weight.mul_(features.std(0) > 1e-3)

    def set_range(self, features: Tensor) -> None:
        self.low, self.high = features.amin(0), features.amax(0)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Scores, up to a constant; and the log-odds of a purchase."""
        # Standardising the few weights comes to the same as standardising the many features, and costs far less.
        first, direct, to_chance = (each / self.spread for each in (self.first.weight, self.direct, self.to_chance))
        rows = features.flatten(0, -2)
        clipped = rows.clamp(self.low, self.high)
        hidden = self.second(linear(clipped, first, self.first.bias - first @ self.mean).relu_()).relu_()
        more_score, more_odds = torch.stack([self.last, self.last_to_chance]) @ hidden.T
        scores = rows @ direct + more_score - self.mean @ direct
        log_odds = clipped @ to_chance + more_odds + (self.chance_bias - self.mean @ to_chance)
        return scores.view(features.shape[:-1]), log_odds.view(features.shape[:-1])

    @torch.no_grad()
    def calibrate(self, scores: Tensor, log_odds: Tensor, log_weights: Tensor, weights: Tensor, bought: Tensor) -> None:
        """Platt scaling of the chance, on the candidates that would be shown. Training weighs the others as much."""
        order = scores.argsort(1, descending=True)
        counts = log_weights.exp().gather(1, order)
        counts = (counts * (counts.cumsum(1) - counts < _SHOWN) * weights[:, None]).flatten().double()
        odds, hits = log_odds.gather(1, order).flatten().double(), bought.gather(1, order).flatten().double()
        counts, odds, hits = (each[counts > 0] for each in (counts, odds, hits))
        inputs, change = torch.stack([odds, torch.ones_like(odds)], 1), odds.new_zeros(2)
        for _ in range(_NEWTON_STEPS):  # With a unit Gaussian prior on the change, and no step longer than 1.
            chance = (odds + inputs @ change).sigmoid()
            curvature = inputs.T @ (inputs * (counts * chance * (1 - chance))[:, None]) + torch.eye(2).to(odds)
            step = torch.linalg.solve(curvature, inputs.T @ (counts * (hits - chance)) - change)
            change += step / step.norm().clamp(min=1)
        for parameter in (self.to_chance, self.last_to_chance, self.chance_bias):
            parameter.mul_(1 + float(change[0]))
        self.chance_bias.add_(float(change[1]))

    @torch.no_grad()
    def export(self) -> Weights:
        weights, layers, first = self._weights.copy(), np.zeros((), RANKER_LAYERS), (self.first.weight / self.spread).T
        weights["hidden"], weights["direct"] = first.cpu(), (self.direct / self.spread).cpu()
        weights["low"], weights["high"] = self.low.cpu(), self.high.cpu()
        layers["bias"], layers["last"] = (self.first.bias - self.mean @ first).cpu(), self.last.cpu()
        weights["to_chance"], layers["to_chance"] = (self.to_chance / self.spread).cpu(), self.last_to_chance.cpu()
        layers["chance_bias"] = float(self.chance_bias - self.mean @ (self.to_chance / self.spread))
        layers["second"] = torch.cat([self.second.weight.T, self.second.bias[None]]).cpu()
        return weights, layers


def train_ranker(
    model: Model, intent: int, samples: Samples, schedule: Schedule, device: torch.device, rng: np.random.Generator
) -> Generator[None, None, Weights | None]:
    """Trains on the new samples and as many old ones, and returns the weights that do best on the newest.

    That is None if the model's own do. The held-out samples are new again next time. It yields once it is set up, and
    after each step. The steps use nothing that is shared but `rng`, so the intents can take them side by side.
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
    mask = torch.tensor(trained_features(model.settings.without), dtype=torch.float32, device=device)

    chance_weight = _COMPLEMENTS_CHANCE_WEIGHT if intent == COMPLEMENTS else _CHANCE_WEIGHT

    def tensors(numbers: np.ndarray) -> list[Tensor]:
        at = places[numbers]
        fields = samples.features[at], records["log_weights"][at], records["weight"][at], gains[numbers], hits[numbers]
        features, *rest = (torch.from_numpy(field).to(device) for field in fields)
        return [features.float().mul_(mask), *rest]

    def in_batches(numbers: np.ndarray) -> Iterator[list[Tensor]]:
        """A batch stays in the processor's cache, and needs no fresh pages of memory."""
        return (tensors(numbers[at : at + _BATCH]) for at in range(0, len(numbers), _BATCH))

    def loss(features: Tensor, log_weights: Tensor, weights: Tensor, gain: Tensor, bought: Tensor) -> Tensor:
        scores, log_odds = ranker(features)
        listwise = (gain * ((scores + log_weights).logsumexp(1, keepdim=True) - scores)).sum()
        counts = log_weights.exp() * weights[:, None]
        return listwise + chance_weight * binary_cross_entropy_with_logits(log_odds, bought, counts, reduction="sum")

    @torch.no_grad()
    def held_out_loss() -> float:
        return sum(float(loss(*batch)) for batch in in_batches(np.arange(usable, len(places))))

    usable = len(places) - held
    features, log_weights, *_ = tensors(rng.integers(usable, size=4 * _BATCH))
    seen = features[log_weights.isfinite()]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(1 << 31)))
        ranker = TrainableRanker(model, intent, seen)
    batches = (new - held) / _BATCH
    steps = max(schedule.passes * batches, min(_FEW_PASSES * batches, _FEW_STEPS), 2 * _CHECKS)
    steps = min(math.ceil(steps), schedule.most_steps)
    groups: list[dict[str, Any]] = [
        {"params": [ranker.direct, ranker.to_chance, ranker.last_to_chance, ranker.chance_bias], "weight_decay": 0},
        {"params": [*ranker.first.parameters(), *ranker.second.parameters(), ranker.last]},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=True)
    best, kept = held_out_loss(), None
    ranker.set_range(seen)
    yield
    for step in range(1, steps + 1):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate * min(10 * step / steps, 1.05 - step / steps)
        numbers = np.append(
            rng.integers(len(places) - new, usable, _BATCH // 2), rng.integers(usable, size=_BATCH // 2)
        )
        optimiser.zero_grad()
        (loss(*tensors(numbers)) / _BATCH).backward()
        optimiser.step()
        if (steps - step) % (steps // _CHECKS) == 0 and (reached := held_out_loss()) < best:  # Never true of NaN.
            best, kept = reached, deepcopy(ranker)
        yield
    if kept is None:
        return None
    with torch.no_grad():
        scored = [
            (*kept(features), log_weights, weights, bought)
            for features, log_weights, weights, _, bought in in_batches(np.arange(len(places))[-_CALIBRATED_ON:])
        ]
    kept.calibrate(*map(torch.cat, zip(*scored, strict=True)))
    return kept.export()
