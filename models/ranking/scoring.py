"""Works out each candidate's features, and from them its score and its chance of being bought.

    h = relu(second(relu(first(clip(x)))))
    score = direct . x + last . h
    chance = sigmoid(to_chance . clip(x) + last_to_chance . h + bias)

learning/ranker.py trains the same network in torch.

The hidden layers see each feature clipped to the range that training saw. Left to extrapolate, they can put an item
that is unlike any they know, such as a shop's first new product, at the top of every list.
"""

import math
from typing import Any

import numpy as np

from sidecart.models.arithmetic import dot, fast_log2
from sidecart.models.compiled import inlined, jitable
from sidecart.models.intrinsics import VECTOR, dense, dense_transposed
from sidecart.models.ranking import features, inputs  # noqa: F401 - Importing them declares them.
from sidecart.models.ranking.declare import FEATURES
from sidecart.models.ranking.generate import feature_loops
from sidecart.models.ranking.matching import match_anchors, match_clicks
from sidecart.models.ranking.prefetching import prefetch_candidates
from sidecart.models.ranking.user_features import UserFeatures
from sidecart.models.ranking.workspace import whole_vectors
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.shop import INTENTS
from sidecart.models.tables.layout import HIDDEN, NARROW, Arrays, floats, record

_CAPACITY = MOST_CANDIDATES + VECTOR  # With a power of two, all the columns would compete for the same cache lines.
_HIGHEST_SCORE = np.float32(1e6)
_look_up_inputs, _work_out_features, _TABLE = feature_loops(_CAPACITY)

# One intent's weights, in the order of FEATURES.
WEIGHTS = record(
    first=floats(len(FEATURES) + 1, HIDDEN),
    second=floats(HIDDEN + 1, NARROW),
    last=floats(NARROW),
    last_to_chance=floats(NARROW),
    direct=floats(len(FEATURES)),
    to_chance=floats(len(FEATURES)),
    low=floats(len(FEATURES)),
    high=floats(len(FEATURES)),
    chance_bias=floats(VECTOR - 4 * len(FEATURES) % VECTOR),  # The first number; the rest pads it to a cache line.
)
# The weights, and each candidate's activations. Kernels call it `network`.
NETWORK = record(
    clipped=floats(len(FEATURES), _CAPACITY),
    hidden=floats(_CAPACITY, HIDDEN),
    narrow=floats(_CAPACITY, NARROW),
    out=record(features=floats(len(FEATURES), _CAPACITY)),
    weights=(WEIGHTS, (len(INTENTS),)),
    table=_TABLE,
    # A feature enters as log_scale * log2(value) + scale * value. Both are 0 for one that is turned off.
    log_scale=floats(len(FEATURES)),
    scale=floats(len(FEATURES)),
)


@jitable
def describe_candidates(model: Arrays, work: Any, user: UserFeatures, network: Any) -> None:
    prefetch_candidates(model, work, user)
    match_anchors(model, work)
    match_clicks(model, work)
    _look_up_inputs(model, work, user, network.table, network.out)
    _work_out_features(model, work, user, network.table, network.out)
    for feature in range(len(network.scale)):
        values, log_scale, scale = network.out.features[feature], network.log_scale[feature], network.scale[feature]
        for number in range(whole_vectors(work.size)):
            values[number] = log_scale * fast_log2(values[number]) + scale * values[number]


@jitable
def score_features(network: Any, weights: Any, count: int, scores: np.ndarray) -> None:
    """Scores the first `count` columns of `network.out.features`. `scores` has room for MOST_CANDIDATES."""
    for number in range(whole_vectors(count)):
        scores[number] = 0
    for feature in range(len(network.scale)):
        values, clipped = network.out.features[feature], network.clipped[feature]
        direct, low, high = weights.direct[feature], weights.low[feature], weights.high[feature]
        for number in range(whole_vectors(count)):
            scores[number] += direct * values[number]
            clipped[number] = min(max(values[number], low), high)
    dense_transposed(network.clipped, weights.first, network.hidden, count, 0.0)
    dense(network.hidden, weights.second, network.narrow, count, 0.0)
    for number in range(count):
        score = scores[number] + dot(weights.last, network.narrow[number])
        scores[number] = min(max(score, -_HIGHEST_SCORE), _HIGHEST_SCORE)


@inlined
def chance_of(network: Any, weights: Any, number: int) -> float:
    """For a candidate that has been scored."""
    log_odds = weights.chance_bias[0] + dot(weights.last_to_chance, network.narrow[number])
    for feature in range(len(network.scale)):
        log_odds += weights.to_chance[feature] * network.clipped[feature, number]
    return 1 / (1 + math.exp(min(max(-log_odds, -5.0), 30.0)))
