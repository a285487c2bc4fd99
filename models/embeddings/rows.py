"""Arithmetic on the rows of float32 matrices, for the training kernels.

They take a matrix and a row number, because making a view of the row would cost more than the arithmetic.
"""

import numpy as np

from sidecart.models.compiled import inlined


@inlined
def dot(a: np.ndarray, i: int, b: np.ndarray, j: int) -> np.float32:
    """a[i] @ b[j]"""
    total = np.float32(0)
    for d in range(a.shape[1]):
        total += a[i, d] * b[j, d]
    return total


@inlined
def combine(a: np.ndarray, i: int, a_weight: float, b: np.ndarray, j: int, b_weight: float) -> None:
    """a[i] = a_weight * a[i] + b_weight * b[j]"""
    for d in range(a.shape[1]):
        a[i, d] = np.float32(a_weight) * a[i, d] + np.float32(b_weight) * b[j, d]
