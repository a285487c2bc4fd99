"""The user encoder's forward pass, for serving. network/users.py trains it, and a test holds the two equal."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sidecart.models.arithmetic import dot
from sidecart.models.compiled import inlined, jitable
from sidecart.models.intrinsics import dense, prefetch
from sidecart.models.shop import Scalar
from sidecart.models.tables.facts import key
from sidecart.models.tables.history import HEADER, LENGTH
from sidecart.models.tables.layout import HEADS, PROFILE_BUCKETS, TOKENS, WIDTH, floats, record

ORDER_LINES = 24  # An order's token is the mean of this many of its items.
PROFILE_FIELDS = 8
VIEW_WEIGHT = 0.5  # In the visit's token, against the newest anchor's 1.
_SPAN = WIDTH // HEADS
_LINEAR, _RELU = -1e30, 0.0  # The floor of a layer's output.

ACTIVATIONS = record(
    tokens=floats(TOKENS, WIDTH),
    normed=floats(TOKENS, WIDTH),
    projected=floats(TOKENS, 3 * WIDTH),  # Queries, keys and values.
    mixed=floats(TOKENS, WIDTH),
    wide=floats(TOKENS, 2 * WIDTH),
    attention=floats(TOKENS),
)


def profile_buckets(profile: Mapping[str, Scalar]) -> list[int]:
    """Numbers are put in bands about 40% wide, so that near values share a vector."""

    def band(value: Scalar) -> Scalar:
        if isinstance(value, int | float) and 16 < abs(value) < math.inf:
            return f"{value > 0}{round(2 * math.log2(abs(value)))}"
        return round(value, 1) if isinstance(value, float) else value

    fields = sorted(name for name, value in profile.items() if value is not None)[:PROFILE_FIELDS]
    return [key(name, str(band(profile[name]))) % PROFILE_BUCKETS for name in fields]


@jitable
def add_orders(vectors: np.ndarray, past: np.ndarray, orders: int, tokens: np.ndarray) -> int:
    """Adds the nth latest of the stream's first `orders` orders to token n. Returns where they end."""
    at = 0
    for back in range(orders, 0, -1):
        if back < TOKENS:
            rows = past[at + HEADER : at + HEADER + min(past[at + LENGTH], ORDER_LINES)]
            for row in rows:
                prefetch(vectors, row)
            for row in rows:
                _add(tokens[back], vectors[row].content, 1 / len(rows))
        at += HEADER + past[at + LENGTH]
    return at


@jitable
def encode_user(weights: Any, vectors: np.ndarray, x: Any, past: np.ndarray, profile: np.ndarray, shopper: Any) -> None:
    """Fills in the shopper's `summary`. `x` is an ACTIVATIONS record."""
    length = min(int(shopper.orders) + 1, TOKENS) if weights.reads_orders else 1
    for token in range(TOKENS):
        for k in range(WIDTH):
            x.tokens[token, k] = weights.positions[token, k]
    for bucket in profile:
        _add(x.tokens[0], weights.profile[bucket], 1.0)
    if weights.reads_orders:
        add_orders(vectors, past, int(shopper.orders), x.tokens[:])
    if weights.attends:
        _normalise(x, length)
        dense(x.normed, weights.attention, x.projected, length, _LINEAR)
        _attend(x, length)
        dense(x.mixed, weights.merge, x.normed, length, _LINEAR)
        _add_residual(x, length)
        _normalise(x, length)
        dense(x.normed, weights.widen, x.wide, length, _RELU)
        dense(x.wide, weights.narrow, x.normed, length, _LINEAR)
        _add_residual(x, length)
    for token in range(1, length):
        _add(x.tokens[0], x.tokens[token], 1.0)
    _normalise(x, np.int64(1))
    for k in range(WIDTH):
        shopper.summary[k] = x.normed[0, k]


@jitable
def encode_visit(weights: Any, vectors: np.ndarray, work: Any, shopper: Any) -> None:
    """Fills in `work.emphasis` and `work.taste`, from the shopper's summary, the anchors and the views before those."""
    token, total = work.visit_token[0], 1e-6
    for k in range(WIDTH):
        token[k] = 0
    for anchor in work.anchors[: work.anchor_count]:
        _add(token, vectors[anchor.row].content, anchor.weight)
        total += anchor.weight
    for view in work.earlier_views[: work.earlier_view_count]:
        _add(token, vectors[view.row].content, VIEW_WEIGHT * view.weight)
        total += VIEW_WEIGHT * view.weight
    for k in range(WIDTH):
        token[k] /= np.float32(total)
    dense(work.visit_token, weights.visit, work.visit_summary, 1, _LINEAR)
    _add(work.visit_summary[0], shopper.summary, 1.0)
    dense(work.visit_summary, weights.head, work.head, 1, _LINEAR)
    for k in range(WIDTH):
        work.emphasis[k], work.taste[k] = (1 + work.head[0, k]) ** 2, work.head[0, WIDTH + k]


@inlined
def _add(total: np.ndarray, vector: np.ndarray, scale: float) -> None:
    for k in range(len(total)):
        total[k] += np.float32(scale) * vector[k]


@jitable
def _add_residual(x: Any, length: int) -> None:
    for token in range(length):
        _add(x.tokens[token], x.normed[token], 1.0)


@jitable
def _normalise(x: Any, length: int) -> None:
    """RMS normalisation."""
    for token in range(length):
        scale = np.float32(1 / math.sqrt(dot(x.tokens[token], x.tokens[token]) / WIDTH + 1e-5))
        for k in range(WIDTH):
            x.normed[token, k] = scale * x.tokens[token, k]


@jitable
def _attend(x: Any, length: int) -> None:
    """Scaled dot-product attention, one head and one query at a time."""
    for head in range(0, WIDTH, _SPAN):
        for token in range(length):
            query, mixed = x.projected[token, head : head + _SPAN], x.mixed[token, head : head + _SPAN]
            highest, total = np.float32(-1e30), np.float32(0)
            for other in range(length):
                x.attention[other] = dot(query, x.projected[other, WIDTH + head :]) * np.float32(_SPAN**-0.5)
                highest = max(highest, x.attention[other])
            for other in range(length):
                x.attention[other] = np.exp(x.attention[other] - highest)
                total += x.attention[other]
            for k in range(_SPAN):
                mixed[k] = 0
            for other in range(length):
                _add(mixed, x.projected[other, 2 * WIDTH + head :], x.attention[other] / total)
