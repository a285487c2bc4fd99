"""Trains the ranker: a small network over a candidate's features, on top of a linear prior, with a listwise loss."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sidecart.models.learning.samples import Samples
from sidecart.models.ranking.weights import feature_weights, store_weights, trained_features
from sidecart.models.tables.layout import HIDDEN, NARROW, RANKER_LAYERS
from sidecart.models.tables.model import Model

_BATCH = 128
_LEAST_SAMPLES = 200  # With fewer, the prior is the better guess.
_HELD_OUT, _CHECKS = 2048, 6
_FEW_PASSES, _FEW_STEPS = 24, 240  # A few samples are gone over more often, or the weights would hardly move.
_DECAY = 0.5


class Schedule(NamedTuple):
    passes: float  # Over the samples that are new.
    most_steps: int
    rate: float


class TrainableRanker(nn.Module):
    """The network of ranking/scoring.py. A test holds the two equal.

    It trains on standardised features, and stores weights for raw ones, so that serving need not standardise.
    """

    def __init__(self, model: Model, features: Tensor) -> None:
        """`features` is a sample of what it will see, a row for each candidate."""
        super().__init__()
        self._weights, layers = feature_weights(model), model.ranker_layers.rows[0]
        self.mean, self.spread = features.mean(0), features.std(0).clamp(min=0.5)
        first, direct, self.low, self.high = (
            features.new_tensor(self._weights[name].copy()) for name in ("hidden", "direct", "low", "high")
        )
        bias, second, last = (features.new_tensor(layers[name]) for name in ("bias", "second", "last"))
        self.first, self.second = nn.Linear(len(first), HIDDEN), nn.Linear(HIDDEN, NARROW)
        self.direct, self.last = nn.Parameter(direct * self.spread), nn.Parameter(last)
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

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first((features.clamp(self.low, self.high) - self.mean) / self.spread).relu_()
        return (features - self.mean) @ (self.direct / self.spread) + self.second(hidden).relu_() @ self.last

    @torch.no_grad()
    def export(self) -> tuple[np.ndarray, np.ndarray]:
        """The features' weights, and the layers."""
        weights, layers, first = self._weights.copy(), np.zeros((), RANKER_LAYERS), (self.first.weight / self.spread).T
        weights["hidden"], weights["direct"] = first.cpu(), (self.direct / self.spread).cpu()
        weights["low"], weights["high"] = self.low.cpu(), self.high.cpu()
        layers["bias"], layers["last"] = (self.first.bias - self.mean @ first).cpu(), self.last.cpu()
        layers["second"] = torch.cat([self.second.weight.T, self.second.bias[None]]).cpu()
        return weights, layers


def train_ranker(
    model: Model, samples: Samples, schedule: Schedule, device: torch.device, rng: np.random.Generator
) -> Iterator[None]:
    """Trains on the new samples and as many old ones, and keeps the weights that do best on the newest.

    Those may be the weights that it started with. The held-out samples are new again next time. Yields after each step.
    """
    places, records = samples.places(), samples.records
    held = min(len(places) // 6, _HELD_OUT)
    new = int(np.count_nonzero(records["serial"][places] > samples.trained))
    held = min(held, max(new // 3, _LEAST_SAMPLES // 6))
    if len(places) < _LEAST_SAMPLES or new <= held:
        return
    samples.trained = int(records["serial"][places[-held - 1]])
    gains, mask = (
        samples.gains(model, places),
        torch.tensor(trained_features(model.settings.without), dtype=torch.float32, device=device),
    )

    def tensors(numbers: np.ndarray) -> list[Tensor]:
        fields = samples.features[places[numbers]], records["log_weights"][places[numbers]], gains[numbers]
        features, *rest = (torch.from_numpy(field).to(device) for field in fields)
        return [features * mask, *rest]

    def loss(features: Tensor, log_weights: Tensor, gain: Tensor) -> Tensor:
        scores = ranker(features)
        return (gain * ((scores + log_weights).logsumexp(1, keepdim=True) - scores)).sum(1).mean()

    usable = len(places) - held
    test = tensors(np.arange(usable, len(places)))
    features, log_weights, _ = tensors(rng.integers(usable, size=4 * _BATCH))
    seen = features[log_weights.isfinite()]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(1 << 31)))
        ranker = TrainableRanker(model, seen)
    batches = (new - held) / _BATCH
    steps = max(schedule.passes * batches, min(_FEW_PASSES * batches, _FEW_STEPS), 2 * _CHECKS)
    steps = min(math.ceil(steps), schedule.most_steps)
    groups: list[dict[str, Any]] = [
        {"params": [ranker.direct], "weight_decay": 0},
        {"params": [p for p in ranker.parameters() if p is not ranker.direct]},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=True)
    with torch.no_grad():
        best = float(loss(*test))
    ranker.set_range(seen)
    for step in range(1, steps + 1):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate * min(10 * step / steps, 1.05 - step / steps)
        numbers = np.append(
            rng.integers(len(places) - new, usable, _BATCH // 2), rng.integers(usable, size=_BATCH // 2)
        )
        optimiser.zero_grad()
        loss(*tensors(numbers)).backward()
        optimiser.step()
        if (steps - step) % (steps // _CHECKS) == 0:
            with torch.no_grad():
                reached = float(loss(*test))
            if reached < best:  # Never true of NaN.
                best = reached
                store_weights(model, *ranker.export())
        yield
