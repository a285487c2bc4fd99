"""Runs the candidate sources, and admits what they offer if it is new and nothing excludes it."""

from typing import Any

import numpy as np

from sidecart.models.compiled import jitable
from sidecart.models.intrinsics import prefetch
from sidecart.models.ranking import sources  # noqa: F401 - Importing it declares them.
from sidecart.models.ranking.exclusions import ALLOWED, exclusion
from sidecart.models.ranking.generate import source_runner
from sidecart.models.ranking.queries import CartRows
from sidecart.models.ranking.user_features import UserFeatures, habit_number
from sidecart.models.ranking.workspace import index_place
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.tables.layout import Arrays


@jitable
def admit(model: Arrays, work: Any, cart: CartRows, user: UserFeatures, rows: np.ndarray, most: int) -> None:
    full = min(work.size + most, MOST_CANDIDATES)
    for row in rows[: max(most, 0) + 4]:
        prefetch(model.nodes, row)
    for row in rows:
        if work.size >= full:
            break
        place = index_place(work, row)
        if work.index[place] or not row:
            continue
        habit = habit_number(user, row)
        if exclusion(model, work, cart, user, row, user.habits[habit]) == ALLOWED:
            candidate = work.candidates[work.size]
            candidate.row, candidate.source, candidate.habit = row, work.source, habit
            work.index[place] = work.size = work.size + 1


_run_sources = source_runner(("model", "work", "cart", "user"), admit)


@jitable
def gather_candidates(model: Arrays, work: Any, cart: CartRows, user: UserFeatures) -> None:
    work.size = 0
    for at in range(len(work.index)):
        work.index[at] = 0
    _run_sources(model, work, cart, user)
