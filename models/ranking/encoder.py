"""The user encoder's forward pass, for serving. network/users.py trains it, and a test holds the two equal."""

import math
from typing import Any

import numpy as np

from sidecart.models.compiled import dense, part, prefetch
from sidecart.models.ranking.history import HEADER, LENGTH
from sidecart.models.tables.layout import HEADS, TOKENS, VECTORS, WIDTH

ORDER_LINES = 24  # An order's token is the mean of this many of its items.
_CONTENT = VECTORS.fields["content"][1]  # type: ignore[index]
_SPAN = WIDTH // HEADS


@part
def _norm(work: Any, length: int) -> None:
    for token in range(length):
        squares = np.float32(0)
        for k in range(WIDTH):
            squares += work.tokens[token, k] * work.tokens[token, k]
        scale = np.float32(1 / math.sqrt(squares / WIDTH + 1e-5))
        for k in range(WIDTH):
            work.normed[token, k] = scale * work.tokens[token, k]


@part
def _attend(work: Any, length: int) -> None:
    for token in range(length):
        for query in range(0, WIDTH, _SPAN):
            top = np.float32(-1e30)
            for other in range(length):
                match = np.float32(0)
                for k in range(_SPAN):
                    match += work.projected[token, query + k] * work.projected[other, WIDTH + query + k]
                work.attention[other], top = match, max(top, match)
            total = np.float32(0)
            for other in range(length):
                work.attention[other] = math.exp((work.attention[other] - top) * np.float32(_SPAN**-0.5))
                total += work.attention[other]
            for k in range(_SPAN):
                work.mixed[token, query + k] = 0
            for other in range(length):
                weight = work.attention[other] / total
                for k in range(_SPAN):
                    work.mixed[token, query + k] += weight * work.projected[other, 2 * WIDTH + query + k]


@part
def _add(work: Any, length: int) -> None:
    for token in range(length):
        for k in range(WIDTH):
            work.tokens[token, k] += work.normed[token, k]


@part
def add_orders(vectors: np.ndarray, past: np.ndarray, orders: int, tokens: np.ndarray) -> int:
    """Adds the nth latest of the stream's first `orders` orders to token n. Returns where they end."""
    at = 0
    for back in range(orders, 0, -1):
        lines = min(past[at + LENGTH], ORDER_LINES)
        for position in range(at + HEADER, at + HEADER + lines * (back < TOKENS)):
            prefetch(vectors, past[position], _CONTENT, 4 * WIDTH)
        for position in range(at + HEADER, at + HEADER + lines * (back < TOKENS)):
            content, share = vectors[past[position]].content, np.float32(1 / lines)
            for k in range(WIDTH):
                tokens[back, k] += share * content[k]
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
        dense(work.normed, weights.attention, work.projected, length, False)
        _attend(work, length)
        dense(work.mixed, weights.merge, work.normed, length, False)
        _add(work, length)
        _norm(work, length)
        dense(work.normed, weights.widen, work.wide, length, True)
        dense(work.wide, weights.narrow, work.normed, length, False)
        _add(work, length)
    for token in range(1, length):
        for k in range(WIDTH):
            work.tokens[0, k] += work.tokens[token, k]
    _norm(work, np.int64(1))
    dense(work.normed, weights.head, work.wide, 1, False)
    for k in range(WIDTH):
        shopper.emphasis[k], shopper.taste[k] = (1 + work.wide[0, k]) ** 2, work.wide[0, WIDTH + k]
