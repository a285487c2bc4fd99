"""Riemannian SGD on the loss of Nickel and Kiela, in the Poincare ball, on the hyperboloid or in flat space.

    loss(x, y) = d(x, y) + log sum over c in {y, negatives} of exp(-d(x, c))

x is the anchor, and each c is a candidate. In all three spaces the gradient of d(x, c) is a combination of x and c,
whose coefficients need only `xx` = |x|^2, `cc` = |c|^2 and `gap` = |x - c|^2. In the hyperbolic two,
exp(-d) = 1 / (cosh d + sinh d), which needs no logarithm or exponential.
"""

import numpy as np

from sidecart.models.compiled import cached, inlined
from sidecart.models.embeddings.negatives import Negatives, gather_candidates
from sidecart.models.embeddings.rows import combine, dot
from sidecart.models.embeddings.spaces import BALL_RADIUS, LORENTZ_RADIUS

POINCARE, LORENTZ, EUCLIDEAN = range(3)

# The direction between two points is noise when they nearly coincide, so below this distance the pull fades out.
_LEAST_DISTANCE = 1e-2
_FAR = 60.0  # In flat space, greater distances count as this, so that exp(-d) never rounds to zero.


@inlined
def _separation(geometry: int, xx: float, cc: float, gap: float) -> tuple[float, float, float]:
    """cosh d, sinh d and exp(-d). In flat space the first two are 1 and d."""
    if geometry == EUCLIDEAN:
        return 1.0, np.sqrt(gap), np.exp(-min(np.sqrt(gap), _FAR))
    if geometry == POINCARE:
        excess = 2 * gap / ((1 - xx) * (1 - cc))  # cosh d - 1
    else:
        rise = (xx - cc) / (np.sqrt(1 + xx) + np.sqrt(1 + cc))  # The difference of the two time coordinates.
        excess = max(0.5 * (gap - rise * rise), 0.0)
    sinh = np.sqrt(excess * (excess + 2))
    return 1 + excess, sinh, 1 / (1 + excess + sinh)


@inlined
def _direction(geometry: int, pp: float, qq: float, gap: float, cosh: float) -> tuple[float, float]:
    """(a, b) such that (b q - a p) / sinh d is the unit tangent at the point p towards the point q."""
    if geometry == POINCARE:
        return (gap + 1 - pp) / (1 - qq), (1 - pp) / (1 - qq)
    return cosh, 1.0


@inlined
def _exponential_map(squared_length: float) -> tuple[float, float]:
    """cosh |v| and sinh |v| / |v|: on the hyperboloid, the shares of p and v in the point that tangent v leads to."""
    n2 = min(max(squared_length, 0.0), 1.0)  # Up to 1, these series are within 0.1%.
    return 1 + n2 * (1 / 2 + n2 * (1 / 24)), 1 + n2 * (1 / 6 + n2 * (1 / 120))


@cached(nogil=True, fastmath=True, error_model="numpy")
def descend(
    vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float, geometry: int, anchors_only: bool
) -> None:
    """Takes one step for each (anchor, partner) pair. With `anchors_only`, the candidates stay where they are.

    A row that a step carries past the usable radius is pulled back by its next one, so `Space.confine` rows before
    anything else reads them.
    """
    limit = BALL_RADIUS**2 if geometry == POINCARE else LORENTZ_RADIUS**2
    rows = np.empty(1 + negatives.each, np.uintp)
    norms, gaps, coshes, sinhs, odds = np.empty((5, len(rows)))
    x, tangent = np.empty((1, vectors.shape[1]), np.float32), np.empty((1, vectors.shape[1]), np.float32)
    for n in range(len(pairs)):
        anchor, count = pairs[n, 0], gather_candidates(rows, pairs, negatives, n)
        xx = dot(vectors, anchor, vectors, anchor)
        for d in range(vectors.shape[1]):
            x[0, d], tangent[0, d] = vectors[anchor, d], 0
        if xx > limit:
            combine(x, 0, np.sqrt(limit / xx), tangent, 0, 0)
            xx = limit

        for k in range(count):
            norm = gap = np.float32(0)
            for d in range(vectors.shape[1]):
                c = vectors[rows[k], d]
                norm, gap = norm + c * c, gap + (c - x[0, d]) * (c - x[0, d])
            norms[k], gaps[k] = norm, gap
        all_odds = 0.0
        for k in range(count):
            coshes[k], sinhs[k], odds[k] = _separation(geometry, xx, min(norms[k], limit), gaps[k])
            all_odds += odds[k]

        along_x = 0.0  # The anchor's tangent is `tangent - along_x * x`.
        for k in range(count):
            cc = min(norms[k], limit)
            # The two move towards each other by the softmax's error, which is positive for the partner alone.
            pull = rate * ((k == 0) - odds[k] / all_odds) / max(sinhs[k], _LEAST_DISTANCE)
            a, b = _direction(geometry, xx, cc, gaps[k], coshes[k])
            along_x += pull * a
            combine(tangent, 0, 1, vectors, rows[k], pull * b)
            if not anchors_only:
                a, b = _direction(geometry, cc, xx, gaps[k], coshes[k])
                stay, go = _exponential_map((pull * sinhs[k]) ** 2) if geometry == LORENTZ else (1.0, 1.0)
                confined = np.sqrt(limit / norms[k]) if norms[k] > limit else 1.0
                combine(vectors, rows[k], (stay - go * pull * a) * confined, x, 0, go * pull * b)

        combine(tangent, 0, 1, x, 0, -along_x)
        stay = go = 1.0
        if geometry == LORENTZ:
            stay, go = _exponential_map(dot(tangent, 0, tangent, 0) - dot(tangent, 0, x, 0) ** 2 / (1 + xx))
        for d in range(vectors.shape[1]):
            vectors[anchor, d] = np.float32(stay) * x[0, d] + np.float32(go) * tangent[0, d]
