"""Fits `chance`: a logistic regression of what was bought on a candidate's features and the ranker's last layer.

It is fitted after the score, and apart from it, so that the hidden layers serve the order of a list alone.
"""

import torch
from torch import Tensor

_SHOWN, _UNSHOWN_WEIGHT = 12, 0.1  # Variety brings some of the next best into a list, so those count a little.
_CONSIDERED = 32
_NEWTON_STEPS, _LONGEST_STEP = 8, 2.0  # No step changes the typical log-odds by more.
_PRIOR_PRECISION, _BIAS_PRECISION = 10.0, 0.5  # Of a Gaussian around the weights that it starts from.


def exposure(scores: Tensor, log_weights: Tensor) -> Tensor:
    """(samples, candidates): how much each matters to the fit. The chance has to be right for what shoppers see."""
    order = scores.argsort(1, descending=True)
    counts = log_weights.exp().gather(1, order)
    places = counts.cumsum(1) - counts
    counts *= torch.where(places < _SHOWN, 1, _UNSHOWN_WEIGHT * (places < _CONSIDERED))
    return torch.zeros_like(counts).scatter_(1, order, counts)


def fit_logistic(inputs: Tensor, bought: Tensor, counts: Tensor, start: Tensor) -> Tensor:
    """By Newton's method. `inputs` is (rows, weights), of about unit scale, and its last column is all ones."""
    precision = torch.full_like(start, _PRIOR_PRECISION)
    precision[-1] = _BIAS_PRECISION
    weights = start.clone()
    for _ in range(_NEWTON_STEPS):
        chance = (inputs @ weights).sigmoid()
        curvature = inputs.T @ (inputs * (counts * chance * (1 - chance))[:, None]) + precision.diag()
        slope = inputs.T @ (counts * (bought - chance)) - precision * (weights - start)
        step = torch.linalg.solve(curvature.double(), slope.double()).float()
        length = float((inputs @ step).square().mean().sqrt())
        weights += step / max(length / _LONGEST_STEP, 1)
        if length < 0.05:
            break
    return weights if weights.isfinite().all() else start
