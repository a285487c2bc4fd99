"""The ranker's stored weights, which are keyed by feature name, and the same in the order of today's features."""

import math
from typing import Any

import numpy as np

from sidecart.models.ranking.scoring import FEATURES
from sidecart.models.ranking.workspace import COMPLEMENTS
from sidecart.models.settings import Signal
from sidecart.models.tables.layout import FEATURE_WEIGHTS
from sidecart.models.tables.model import Model
from sidecart.models.tables.nearness import weight_of_nearness

_NAMES = [feature.name.encode() for feature in FEATURES]
_LEARNED = np.array([feature.learned for feature in FEATURES])
_LOG = np.array([feature.log for feature in FEATURES])
_PRIORS = np.array([feature.priors for feature in FEATURES]).T  # By intent.
_UNBOUNDED = 1e30


def enabled_features(without: tuple[Signal, ...]) -> np.ndarray:
    return np.array([set(without).isdisjoint(feature.signals) for feature in FEATURES])


def trained_features(without: tuple[Signal, ...]) -> np.ndarray:
    return enabled_features(without) & _LEARNED


def feature_weights(model: Model, intent: int) -> np.ndarray:
    """One record for each of FEATURES. A feature that is newer than the intent's ranker has weights of zero."""
    stored = model.feature_weights.rows
    stored = stored[(stored["intent"] == intent) & (stored["name"] != b"")]
    if not len(stored):
        return _untrained(model.settings.without, intent)
    row_of = {name: row for row, name in enumerate(stored["name"].tolist())}
    rows = np.array([row_of.get(name, -1) for name in _NAMES])
    weights = np.zeros(len(FEATURES), FEATURE_WEIGHTS)
    weights[rows >= 0] = stored[rows[rows >= 0]]
    weights["name"], weights["intent"] = _NAMES, intent
    return weights


def _untrained(without: tuple[Signal, ...], intent: int) -> np.ndarray:
    """The score is made of the features' priors, and the chance is the plain estimate `expected`."""
    weights = np.zeros(len(FEATURES), FEATURE_WEIGHTS)
    weights["name"], weights["intent"], weights["direct"] = _NAMES, intent, _PRIORS[intent]
    weights["low"], weights["high"] = -_UNBOUNDED, _UNBOUNDED
    expected = _NAMES.index(b"expected")
    estimate = expected if enabled_features(without)[expected] else _NAMES.index(b"cart_chance")
    weights["direct"][estimate], weights["to_chance"][estimate] = _PRIORS[intent, expected], math.log(2)
    return weights


def store_weights(model: Model, intent: int, weights: np.ndarray, layers: np.ndarray) -> None:
    table = model.feature_weights
    table.put(np.flatnonzero((table.rows["intent"] == intent) & (table.rows["name"] != b"")), 0)
    free = np.append(np.flatnonzero(table.rows["name"] == b""), len(table) + np.arange(len(weights)))
    table.upsert(free[: len(weights)], weights)
    model.ranker_layers.put(intent, layers)


def fixed_weights(intent: int) -> np.ndarray:
    """Of the features that are not learned, and zero for the rest."""
    return _PRIORS[intent] * ~_LEARNED


def learned_share(model: Model, intent: int) -> float:
    """Of the score. Among complements, the learned part makes way for `nearness_estimate`."""
    makes_way = intent == COMPLEMENTS and enabled_features(model.settings.without)[_NAMES.index(b"nearness_estimate")]
    return 1 - float(weight_of_nearness(model.shop.rows.view(np.recarray)[0])) if makes_way else 1.0


def load_network(network: Any, model: Model) -> None:
    """Fills in the weights of a NETWORK record."""
    enabled = enabled_features(model.settings.without)
    for intent, (loaded, layers) in enumerate(zip(network["weights"], model.ranker_layers.rows, strict=True)):
        weights = feature_weights(model, intent)
        loaded["first"][:-1], loaded["first"][-1] = weights["hidden"] * _LEARNED[:, None], layers["bias"]
        loaded["second"], loaded["last_to_chance"] = layers["second"], layers["to_chance"]
        share = learned_share(model, intent)
        loaded["direct"] = share * weights["direct"] * _LEARNED + fixed_weights(intent)
        loaded["last"] = share * layers["last"]
        loaded["to_chance"], loaded["chance_bias"] = weights["to_chance"], layers["chance_bias"]
        loaded["low"], loaded["high"] = weights["low"], weights["high"]
    network["log_scale"], network["scale"] = enabled & _LOG, enabled & ~_LOG
