"""Riemannian SGD on the loss of Nickel and Kiela, in the Poincare ball, on the hyperboloid or in flat space.

    loss(x, y) = d(x, y) + log sum over c in {y, negatives} of exp(-d(x, c))

In all three, the gradient of d(x, c) at c is a combination of c and x, so a step needs only |x|^2, |c|^2 and
|x - c|^2. In the hyperbolic two, exp(-d) = 1 / (cosh d + sinh d), which needs no logarithm or exponential.
"""

import numpy as np
from numba import njit

from sidecart.models.embeddings.lanes import HALF, ONE, TWO, ZERO, dot, inlined, mix, single, squared_gap
from sidecart.models.embeddings.spaces import BALL_RADIUS, LORENTZ_RADIUS

POINCARE, LORENTZ, EUCLIDEAN = range(3)

_BALL_SQUARED, _LORENTZ_SQUARED = single(BALL_RADIUS**2), single(LORENTZ_RADIUS**2)
# The direction between two points is noise when they nearly coincide, so below this distance the pull fades out.
_TOUCHING = single(1e-2)


@inlined
def _separation(geometry: int, xx: float, cc: float, gap: float) -> tuple[float, float, float]:
    """cosh d, sinh d and exp(-d). In flat space the first two are 1 and d."""
    if geometry == EUCLIDEAN:
        distance = np.sqrt(gap)
        return ONE, distance, np.exp(-min(distance, single(60)))
    if geometry == POINCARE:
        excess = TWO * gap / ((ONE - xx) * (ONE - cc))
    else:
        rise = (xx - cc) / (np.sqrt(ONE + xx) + np.sqrt(ONE + cc))
        excess = max(HALF * (gap - rise * rise), ZERO)
    sinh = np.sqrt(excess * (excess + TWO))
    return ONE + excess, sinh, ONE / (ONE + excess + sinh)


@inlined
def _heading(geometry: int, own: float, other: float, gap: float, cosh: float) -> tuple[float, float]:
    """(a, b) such that a p + b q, over sinh d, is the unit tangent at p towards q. `own` is |p|^2, `other` |q|^2."""
    if geometry == POINCARE:
        return -(gap + ONE - own) / (ONE - other), (ONE - own) / (ONE - other)
    return -cosh, ONE


@inlined
def _geodesic(geometry: int, squared_length: float) -> tuple[float, float]:
    """(a, b) such that a p + b v is where the tangent v leads: cosh |v| and sinh |v| / |v| on the hyperboloid."""
    if geometry != LORENTZ:
        return ONE, ONE
    n2 = min(max(squared_length, ZERO), ONE)  # Up to 1, these series are within 0.1%.
    return ONE + n2 * (HALF + n2 * single(1 / 24)), ONE + n2 * (single(1 / 6) + n2 * single(1 / 120))


@inlined
def _squared_norm(vectors: np.ndarray, row: int, limit: float) -> float:
    """Also pulls the row back if its last step took it past the limit."""
    norm = dot(vectors, row, vectors, row)
    if norm > limit:
        mix(vectors, row, vectors, row, np.sqrt(limit / norm), ZERO)
    return min(norm, limit)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def descend(
    vectors: np.ndarray, pairs: np.ndarray, noise: np.ndarray, rate: float, geometry: int, anchors_only: bool
) -> None:
    """One step per (anchor, partner) pair, against the negatives in its row of `noise`; -1 there is skipped.

    Rows may be left just outside their space: `Space.confine` them before anything else reads them.
    """
    limit = _BALL_SQUARED if geometry == POINCARE else _LORENTZ_SQUARED
    most = 1 + noise.shape[1]
    rows = np.empty(most, np.intp)
    norms, gaps, coshes, sinhs, odds = np.empty((5, most), np.float32)
    tangent = np.zeros((1, vectors.shape[1]), np.float32)
    for n in range(len(pairs)):
        anchor, partner = pairs[n, 0], pairs[n, 1]
        rows[0], count = partner, 1
        for k in range(noise.shape[1]):
            rows[count] = row = noise[n, k]
            count += (row != anchor) & (row != partner) & (row >= 0)

        xx = _squared_norm(vectors, anchor, limit)
        for k in range(count):
            norms[k] = _squared_norm(vectors, rows[k], limit)
            gaps[k] = squared_gap(vectors, rows[k], vectors, anchor)
        total = ZERO
        for k in range(count):
            coshes[k], sinhs[k], odds[k] = _separation(geometry, xx, norms[k], gaps[k])
            total += odds[k]
        odds[0] -= total

        along_itself = ZERO
        for k in range(count):
            stride = -single(rate) * odds[k] / total  # How far the two move towards each other.
            pull = stride / max(sinhs[k], _TOUCHING)
            a, b = _heading(geometry, xx, norms[k], gaps[k], coshes[k])
            along_itself += pull * a
            mix(tangent, 0, vectors, rows[k], ONE if k else ZERO, pull * b)
            if not anchors_only:
                a, b = _heading(geometry, norms[k], xx, gaps[k], coshes[k])
                keep, go = _geodesic(geometry, (pull * sinhs[k]) ** 2)
                mix(vectors, rows[k], vectors, anchor, keep + go * pull * a, go * pull * b)

        mix(tangent, 0, vectors, anchor, ONE, along_itself)
        keep = go = ONE
        if geometry == LORENTZ:
            radial = dot(tangent, 0, vectors, anchor)
            keep, go = _geodesic(geometry, dot(tangent, 0, tangent, 0) - radial * radial / (ONE + xx))
        mix(vectors, anchor, tangent, 0, keep, go)
