"""The user encoder's forward pass, for serving. network/users.py trains it, and a test holds the two equal."""

import math
from typing import Any

import numpy as np

from sidecart.models.compiled import part
from sidecart.models.ranking.history import HEADER, LENGTH
from sidecart.models.simd.dense import dense_rows
from sidecart.models.simd.lanes import LANES, exp, highest, ranks, spread, total, where
from sidecart.models.simd.memory import dot, load, mix, prefetch, store, take
from sidecart.models.tables.layout import HEADS, TOKENS, VECTORS, WIDTH

ORDER_LINES = 24  # An order's token is the mean of this many of its items.
_CONTENT = VECTORS.fields["content"][1]  # type: ignore[index]
_SPAN = WIDTH // HEADS
assert TOKENS == _SPAN == LANES


@part
def _norm(work: Any, length: int) -> None:
    for token in range(length):
        scale = 1 / math.sqrt(dot(work.tokens, token, work.tokens, token) / WIDTH + 1e-5)
        for k in range(0, WIDTH, LANES):
            store(work.normed, token, k, scale * load(work.tokens, token, k))


@part
def _attend(work: Any, length: int) -> None:
    for token in range(TOKENS):
        for k in range(WIDTH):
            work.keys[k, token] = work.projected[token, WIDTH + k] if token < length else 0
    for head in range(0, WIDTH, _SPAN):
        for token in range(length):
            matches = spread(0)
            for k in range(head, head + _SPAN):
                matches += work.projected[token, k] * load(work.keys, k, 0)
            matches = where(ranks() < length, matches * _SPAN**-0.5, -1e30)
            odds = exp(matches - highest(matches))
            work.attention[token] = odds / total(odds)
        for token in range(length):
            mixed = spread(0)
            for other in range(length):
                mixed += work.attention[token, other] * load(work.projected, other, 2 * WIDTH + head)
            store(work.mixed, token, head, mixed)


@part
def _add(work: Any, length: int) -> None:
    for token in range(length):
        mix(work.tokens, token, work.normed, token, 1, 1)


@part
def add_orders(vectors: np.ndarray, past: np.ndarray, orders: int, tokens: np.ndarray) -> int:
    """Adds the nth latest of the stream's first `orders` orders to token n. Returns where they end."""
    at = 0
    for back in range(orders, 0, -1):
        lines = min(past[at + LENGTH], ORDER_LINES)
        for position in range(at + HEADER, at + HEADER + lines * (back < TOKENS)):
            prefetch(vectors, past[position], _CONTENT, 4 * WIDTH)
        for position in range(at + HEADER, at + HEADER + lines * (back < TOKENS)):
            for k in range(0, WIDTH, LANES):
                store(tokens, back, k, load(tokens, back, k) + take(vectors[past[position]].content, k) * (1 / lines))
        at += HEADER + past[at + LENGTH]
    return at


@part
def encode(weights: Any, vectors: np.ndarray, work: Any, past: np.ndarray, profile: np.ndarray, shopper: Any) -> None:
    """Fills in the shopper's `emphasis` and `taste`."""
    orders = int(shopper.orders)
    length = min(orders + 1, TOKENS) if weights.reads_orders else 1
    for token in range(TOKENS):
        for k in range(WIDTH):
            work.tokens[token, k] = weights.positions[token, k]
    for bucket in profile:
        for k in range(WIDTH):
            work.tokens[0, k] += weights.profile[bucket, k]
    if weights.reads_orders:
        add_orders(vectors, past, orders, work.tokens[:])

    if weights.attends:
        _norm(work, length)
        dense_rows(work.normed, weights.attention, work.projected, length, False)
        _attend(work, length)
        dense_rows(work.mixed, weights.merge, work.normed, length, False)
        _add(work, length)
        _norm(work, length)
        dense_rows(work.normed, weights.widen, work.wide, length, True)
        dense_rows(work.wide, weights.narrow, work.normed, length, False)
        _add(work, length)
    for token in range(1, length):
        for k in range(WIDTH):
            work.tokens[0, k] += work.tokens[token, k]
    _norm(work, np.int64(1))
    dense_rows(work.normed, weights.head, work.wide, 1, False)
    for k in range(WIDTH):
        shopper.emphasis[k], shopper.taste[k] = (1 + work.wide[0, k]) ** 2, work.wide[0, WIDTH + k]
