"""What leaving a signal out takes away, and the ranker's weights before any training."""

import math
from functools import cache

import numpy as np

from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.features import F, Features
from sidecart.models.settings import Signal

SOURCES: dict[Signal, list[int]] = {
    "pairs": [source.PAIRS, source.RISING],
    "kinds": [source.KINDS],
    "history": [source.HABITS],
    "visit": [source.VIEWED, source.TRAILED],
    "poincare": [source.POINCARE],
    "graph": [source.GRAPH],
}
_FEATURE_PREFIXES: dict[Signal, tuple[str, ...]] = {
    "pairs": ("pair_",),
    "kinds": ("kind_",),
    "history": ("own_", "expected"),
    "visit": ("visit_", "anchor_clicked", "expected"),
    "trend": ("trend_", "anchor_trend"),
    "content": ("content_",),
    "poincare": ("poincare_",),
    "graph": ("graph_",),
    "encoder": ("encoder_",),
    "ranker": (),
}


@cache
def feature_mask(without: tuple[Signal, ...]) -> np.ndarray:
    """1 for each feature that is in use."""
    prefixes = tuple(prefix for signal in without for prefix in _FEATURE_PREFIXES[signal])
    return np.array([not name.startswith(prefixes) for name in Features._fields], np.float32)


def prior(without: tuple[Signal, ...]) -> np.ndarray:
    """The ranker's direct weights before any training: about chance times fit, in natural logarithms."""
    weights = np.zeros(len(F), np.float32)
    weights[F.expected if feature_mask(without)[F.expected] else F.cart_chance] = math.log(2)
    weights[F.fit] = 1.5 * math.log(2)
    weights[F.graph_distance] = -1.5
    weights[F.content_price_ratio] = -0.1  # A phone suggests a case more than a case suggests a phone.
    weights[F.own_refunded] = -2
    return weights
