"""Runs the candidate sources, and admits what they offer if it is new and nothing excludes it."""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking import sources  # noqa: F401 - Importing it declares them.
from sidecart.models.ranking.exclusions import ALLOWED, NOT_ON_SALE, exclusion
from sidecart.models.ranking.generate import source_runner
from sidecart.models.ranking.prefetching import prefetch_candidate, prefetch_offer
from sidecart.models.ranking.queries import CartRows
from sidecart.models.ranking.user_features import UserFeatures, habit_number
from sidecart.models.ranking.variants import choose_variant
from sidecart.models.ranking.workspace import index_place
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.tables.layout import ON_SALE, Arrays
from sidecart.models.tables.statistics import product_of


@jitable
def admit(model: Arrays, work: Any, cart: CartRows, user: UserFeatures, rows: np.ndarray, most: int) -> None:
    full = min(work.size + most, MOST_CANDIDATES)
    prefetch_offer(model, user, rows[: most + 4 if most > 0 else 0])
    for row in rows:
        if work.size >= full:
            break
        if row and not work.index[index_place(work, row)]:
            consider(model, work, cart, user, int64(row), False)


@inlined
def consider(model: Arrays, work: Any, cart: CartRows, user: UserFeatures, item: int, anyway: bool) -> int:
    """Makes the item's product a candidate unless something excludes it, or `anyway`. Returns what excludes it."""
    row = variant = product_of(model.nodes, item)
    habit, place = habit_number(user, row), index_place(work, row)
    reason = exclusion(model, work, cart, user, row, user.habits[habit])
    if reason == ALLOWED and model.nodes[row].members_row:
        variant = choose_variant(model, work, user.shopper[0], row, user.habits[habit])
    if reason == ALLOWED and model.nodes[variant].status != ON_SALE:
        reason = NOT_ON_SALE
    if (reason == ALLOWED or anyway) and not work.index[place]:
        candidate = work.candidates[work.size]
        candidate.row, candidate.variant, candidate.source, candidate.habit = row, variant, work.source, habit
        work.index[place] = work.size = work.size + 1
        prefetch_candidate(model, work, user, row)
    return reason


gather_candidates = source_runner(("model", "work", "cart", "user"), admit)


@jitable
def clear_candidates(work: Any) -> None:
    work.size = 0
    for at in range(len(work.index)):
        work.index[at] = 0
