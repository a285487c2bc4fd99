"""Small numeric helpers for kernels. They also run as plain Python."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sidecart.models.compiled import inlined

# Tables hold rows as int32, and numba's `int` leaves them so. Rows are widened with this where they meet other
# integers, or a function would be compiled once for each mix of widths.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_MANTISSA, _BIAS = np.float32(1 << 23), np.float32(127)


@inlined
def fast_log2(value: float) -> float:
    """log2 to within 0.09: exact at powers of two and straight in between. Stored ranker weights expect this curve."""
    return np.float32(np.float32(value).view(np.int32)) / _MANTISSA - _BIAS  # type: ignore[return-value]


@inlined
def fast_exp2(power: float) -> float:
    """The inverse of `fast_log2`."""
    return np.int32((max(np.float32(power), np.float32(-100)) + _BIAS) * _MANTISSA).view(np.float32)  # type: ignore[return-value]


@inlined
def count_bits(word: int) -> int:
    """Of a word that is not negative. LLVM turns this loop into one instruction."""
    count = 0
    while word:
        word, count = word & (word - 1), count + 1
    return count


@inlined
def scatter(key: int) -> int:
    """A hash that spreads neighbouring keys over its low 17 bits. Stored link tables are laid out by it."""
    return (np.int64(key) * 0x9E3779B1) >> 15  # type: ignore[return-value]


@inlined
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total  # type: ignore[return-value]


@inlined
def squared_distance(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for k in range(len(a)):
        total += (a[k] - b[k]) * (a[k] - b[k])
    return total  # type: ignore[return-value]


@inlined
def weighted_squared_distance(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    total = np.float32(0)
    for k in range(len(a)):
        total += weights[k] * (a[k] - b[k]) * (a[k] - b[k])
    return total  # type: ignore[return-value]
