"""Where a candidate source collects rows before it offers them, either as they came or by weight."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.workspace import GRADES, POOL

Offer = tuple[np.ndarray, int]  # Rows, best first, and how many of them are wanted.

_HEAVIEST = int(np.float32(256).view(np.int32))


@inlined
def propose(work: Any, row: int, weight: float) -> None:
    """Row 0 is passed over, and so is anything that finds the pool full."""
    work.pool_rows[work.pooled], work.pool_weights[work.pooled] = row, weight
    work.pooled += (row != 0) & (work.pooled < POOL - 1)


@inlined
def propose_list(work: Any, best: Any, depth: int, scale: float, least: float) -> None:
    """The first `depth` of a stored list, which is heaviest first, for as long as their weights stay above `least`."""
    for at in range(min(depth, len(best.rows))):
        if scale * best.weights[at] <= least:
            break
        propose(work, best.rows[at], scale * best.weights[at])


@inlined
def as_proposed(work: Any, most: int) -> Offer:
    """Empties the pool."""
    size, work.pooled = work.pooled, 0
    return work.pool_rows[:size], most


@jitable
def by_weight(work: Any, most: int) -> Offer:
    """Empties the pool, heaviest first to within a tenth: a counting sort on the weights' leading bits."""
    size, work.pooled = work.pooled, 0
    if size < 2:
        return work.pool_rows[:size], most
    for grade in range(GRADES + 1):
        work.grades[grade] = 0
    for at in range(size):
        work.grades[_grade(work.pool_weights[at]) + 1] += 1
    total = 0
    for grade in range(GRADES):
        total += work.grades[grade]
        work.grades[grade] = total
    for at in range(size):
        grade = _grade(work.pool_weights[at])
        work.pool_order[work.grades[grade]] = work.pool_rows[at]
        work.grades[grade] += 1
    return work.pool_order[:size], most


@inlined
def _grade(weight: float) -> int:
    return min(max((_HEAVIEST - np.float32(weight).view(np.int32)) >> 20, 0), GRADES - 1)  # type: ignore[return-value]
