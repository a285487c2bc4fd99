"""Riemannian SGD on the loss of Nickel and Kiela, in the Poincare ball, on the hyperboloid or in flat space.

    loss(x, y) = d(x, y) + log sum over c in {y, negatives} of exp(-d(x, c))

In all three, the gradient of d(x, c) at c is a combination of c and x, so a step needs only |x|^2, |c|^2 and
|x - c|^2. In the hyperbolic two, exp(-d) = 1 / (cosh d + sinh d), which needs no logarithm or exponential.
"""

import numpy as np

from sidecart.models.compiled import cached, inlined
from sidecart.models.embeddings.negatives import Negatives, line_up, look_ahead
from sidecart.models.embeddings.spaces import BALL_RADIUS, LORENTZ_RADIUS
from sidecart.models.simd.lanes import LANES, Lanes, exp, spread, sqrt, total
from sidecart.models.simd.memory import dot, load, mix, store

POINCARE, LORENTZ, EUCLIDEAN = range(3)

# The rows of the work matrix, which has a column for each candidate c. After the step, c = KEEP c + TAKE x, and the
# anchor's tangent has gained GIVE c. RANKS is 0, 1, 2... and FIRST is 1, 0, 0...
_RANKS, _FIRST, _NORM, _GAP, _COSH, _SINH, _ODDS, _KEEP, _TAKE, _GIVE = range(_FIELDS := 10)
# The direction between two points is noise when they nearly coincide, so below this distance the pull fades out.
_TOUCHING = 1e-2


@inlined
def _separation(geometry: int, xx: Lanes, cc: Lanes, gap: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """cosh d, sinh d and exp(-d). In flat space the first two are 1 and d."""
    if geometry == EUCLIDEAN:
        return spread(1), sqrt(gap), exp(0 - min(sqrt(gap), 60))
    if geometry == POINCARE:
        excess = 2 * gap / ((1 - xx) * (1 - cc))
    else:
        rise = (xx - cc) / (sqrt(1 + xx) + sqrt(1 + cc))
        excess = max(0.5 * (gap - rise * rise), 0)
    sinh = sqrt(excess * (excess + 2))
    return 1 + excess, sinh, 1 / (1 + excess + sinh)


@inlined
def _heading(geometry: int, own: Lanes, other: Lanes, gap: Lanes, cosh: Lanes) -> tuple[Lanes, Lanes]:
    """(a, b) such that b q - a p, over sinh d, is the unit tangent at p towards q. `own` is |p|^2, `other` |q|^2."""
    if geometry == POINCARE:
        scale = 1 / (1 - other)
        return (gap + (1 - own)) * scale, (1 - own) * scale
    return cosh, spread(1)


@inlined
def _geodesic(squared_length: Lanes) -> tuple[Lanes, Lanes]:
    """cosh |v| and sinh |v| / |v|: on the hyperboloid, the shares of p and v in the point that tangent v leads to."""
    n2 = min(max(squared_length, 0), 1)  # Up to 1, these series are within 0.1%.
    return 1 + n2 * (1 / 2 + n2 * (1 / 24)), 1 + n2 * (1 / 6 + n2 * (1 / 120))


@inlined
def _measure(vectors: np.ndarray, anchor: int, rows: np.ndarray, count: int, work: np.ndarray) -> None:
    for k in range(count):
        norm = gap = spread(0)
        for column in range(0, vectors.shape[1], LANES):
            c = load(vectors, rows[k], column)
            apart = c - load(vectors, anchor, column)
            norm, gap = norm + c * c, gap + apart * apart
        work[_NORM, k], work[_GAP, k] = total(norm), total(gap)


@inlined
def _weigh(work: np.ndarray, count: int, geometry: int, xx: Lanes, limit: float, rate: float) -> float:
    """Fills in KEEP, TAKE and GIVE. Returns how much of the anchor itself its tangent loses."""
    all_odds = lost = spread(0)
    for k in range(0, count, LANES):
        cosh, sinh, odds = _separation(geometry, xx, min(load(work, _NORM, k), limit), load(work, _GAP, k))
        odds = odds * min(max(count - load(work, _RANKS, k), 0), 1)
        store(work, _COSH, k, cosh)
        store(work, _SINH, k, sinh)
        store(work, _ODDS, k, odds)
        all_odds += odds
    for k in range(0, count, LANES):
        norm, gap, cosh, sinh = load(work, _NORM, k), load(work, _GAP, k), load(work, _COSH, k), load(work, _SINH, k)
        cc = min(norm, limit)
        stride = rate * (load(work, _FIRST, k) - load(work, _ODDS, k) / total(all_odds))  # Towards each other.
        pull = stride / max(sinh, _TOUCHING)
        a, b = _heading(geometry, xx, cc, gap, cosh)
        lost += pull * a
        store(work, _GIVE, k, pull * b)
        a, b = _heading(geometry, cc, xx, gap, cosh)
        keep = go = spread(1)
        if geometry == LORENTZ:
            keep, go = _geodesic(pull * sinh * pull * sinh)
        store(work, _KEEP, k, (keep - go * pull * a) * sqrt(limit / max(norm, limit)))
        store(work, _TAKE, k, go * pull * b)
    return total(lost)


@cached(nogil=True, fastmath=True, error_model="numpy")
def descend(
    vectors: np.ndarray, pairs: np.ndarray, negatives: Negatives, rate: float, geometry: int, anchors_only: bool
) -> None:
    """One step for each (anchor, partner) pair.

    A row that a step carries past the usable radius is pulled back by its next one, so `Space.confine` rows before
    anything else reads them.
    """
    limit = np.float32(BALL_RADIUS**2 if geometry == POINCARE else LORENTZ_RADIUS**2)
    rows = np.empty(1 + negatives.each, np.intp)
    work = np.zeros((_FIELDS, len(rows) + -len(rows) % LANES), np.float32)
    work[_FIRST, 0] = 1
    for k in range(work.shape[1]):
        work[_RANKS, k] = k
    tangent = np.zeros((1, vectors.shape[1]), np.float32)
    for n in range(len(pairs)):
        look_ahead(vectors, vectors, pairs, negatives, n)
        anchor, count = pairs[n, 0], line_up(rows, pairs, negatives, n)
        xx = dot(vectors, anchor, vectors, anchor)
        if xx > limit:
            mix(vectors, anchor, vectors, anchor, np.sqrt(limit / xx), 0)
            xx = limit
        _measure(vectors, anchor, rows, count, work)
        lost = _weigh(work, count, geometry, spread(xx), limit, rate)

        radial = length = spread(0)
        for column in range(0, vectors.shape[1], LANES):
            x = load(vectors, anchor, column)
            v = -lost * x
            for k in range(count):
                c = load(vectors, rows[k], column)
                v += work[_GIVE, k] * c
                if not anchors_only:
                    store(vectors, rows[k], column, work[_KEEP, k] * c + work[_TAKE, k] * x)
            if geometry == LORENTZ:
                store(tangent, 0, column, v)
                radial, length = radial + v * x, length + v * v
            else:
                store(vectors, anchor, column, x + v)
        if geometry == LORENTZ:
            keep, go = _geodesic(spread(total(length) - total(radial) ** 2 / (1 + xx)))
            mix(vectors, anchor, tangent, 0, keep, go)
