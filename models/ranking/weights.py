"""The ranker's stored weights, which are keyed by feature name, and the same in the order of today's features."""

from typing import Any

import numpy as np

from sidecart.models.ranking.scoring import FEATURES
from sidecart.models.settings import Signal
from sidecart.models.tables.layout import FEATURE_WEIGHTS
from sidecart.models.tables.model import Model

_NAMES = [feature.name.encode() for feature in FEATURES]
_LEARNED = np.array([feature.learned for feature in FEATURES])
_LOG = np.array([feature.log for feature in FEATURES])
_PRIOR = np.array([feature.prior for feature in FEATURES])


def enabled_features(without: tuple[Signal, ...]) -> np.ndarray:
    return np.array([set(without).isdisjoint(feature.signals) for feature in FEATURES])


def trained_features(without: tuple[Signal, ...]) -> np.ndarray:
    return enabled_features(without) & _LEARNED


def feature_weights(model: Model) -> np.ndarray:
    """One record for each of FEATURES. A feature that the model has never met has weights of zero."""
    stored = model.feature_weights.rows
    row_of = {name: row for row, name in enumerate(stored["name"].tolist())}
    rows = np.array([row_of.get(name, -1) for name in _NAMES])
    weights = np.zeros(len(FEATURES), FEATURE_WEIGHTS)
    weights[rows >= 0] = stored[rows[rows >= 0]]
    weights["name"] = _NAMES
    return weights


def store_weights(model: Model, weights: np.ndarray, layers: np.ndarray | int) -> None:
    model.feature_weights.grow(len(weights))
    model.feature_weights.put(np.arange(len(model.feature_weights)), 0)
    model.feature_weights.put(np.arange(len(weights)), weights)
    model.ranker_layers.put(0, layers)


def reset_weights(model: Model) -> None:
    """Makes the ranker an untrained one, which scores by the features' priors."""
    weights, enabled = np.zeros(len(FEATURES), FEATURE_WEIGHTS), enabled_features(model.settings.without)
    weights["name"], weights["direct"] = _NAMES, _PRIOR
    if not enabled[expected := _NAMES.index(b"expected")]:
        weights["direct"][_NAMES.index(b"cart_chance")] = _PRIOR[expected]
    store_weights(model, weights, 0)


def load_network(network: Any, model: Model) -> None:
    """Fills in the weights of a NETWORK record."""
    weights, layers = feature_weights(model), model.ranker_layers.rows[0]
    enabled = enabled_features(model.settings.without)
    network["first"][:-1], network["first"][-1] = weights["hidden"] * _LEARNED[:, None], layers["bias"]
    network["second"], network["last"] = layers["second"], layers["last"]
    network["direct"] = np.where(_LEARNED, weights["direct"], _PRIOR)
    network["low"], network["high"] = weights["low"], weights["high"]
    network["log_scale"], network["scale"] = enabled & _LOG, enabled & ~_LOG
