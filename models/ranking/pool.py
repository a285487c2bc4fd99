"""Items waiting their turn to be offered."""

from typing import Any

import numpy as np

from sidecart.models.compiled import part
from sidecart.models.ranking.workspace import GRADES, POOL
from sidecart.models.simd.lanes import LANES, bits, flags, popcount
from sidecart.models.simd.memory import put, take


@part
def pool(work: Any, rows: np.ndarray, weights: np.ndarray, scale: float, least: float) -> None:
    """Those whose scaled weight is above `least`. They come heaviest first."""
    for first in range(0, len(rows), LANES):
        scaled = scale * take(weights, first)
        put(work.pool_rows, work.pooled, take(rows, first))
        put(work.pool_weights, work.pooled, scaled)
        work.pooled = min(work.pooled + popcount(flags(scaled > least)), POOL)


@part
def drain(work: Any) -> int:
    """Empties the pool into `pool_order`, heaviest first to within a tenth, and returns how many there were."""
    size, work.pooled = work.pooled, 0
    for grade in range(GRADES + 1):
        work.grades[grade] = 0
    for first in range(0, size, LANES):
        grades = (bits(256.0) - bits(take(work.pool_weights, first))) >> 20
        put(work.pool_grades, first, min(max(grades, 0), GRADES - 1))
    for at in range(size):
        work.grades[work.pool_grades[at] + 1] += 1
    for grade in range(GRADES):
        work.grades[grade + 1] += work.grades[grade]
    for at in range(size):
        grade = work.pool_grades[at]
        work.pool_order[work.grades[grade]] = work.pool_rows[at]
        work.grades[grade] += 1
    return size
