"""What this shopper usually picks with the things in their cart, from the order of the lines of their past orders.

It is the personal half of PerNIR (Ariannezhad et al., 2023).
"""

from typing import Any

from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.user_features import UserFeatures

_REACH = 5  # Lines on either side of an anchor.
_NEWEST_ANCHORS = 3


@jitable
def recall_routine(work: Any, user: UserFeatures) -> None:
    """Fills in `work.routines`, which has an entry for each habit."""
    shopper = user.shopper[0]
    for number in work.routine_habits[: work.routine_count]:
        routine = work.routines[number]
        routine.after = routine.before = routine.near_category = routine.with_cart = routine.is_set = 0
    work.routine_count, work.similar_orders = 0, 0.0
    first, second, third = _habit_of_anchor(work, 0), _habit_of_anchor(work, 1), _habit_of_anchor(work, 2)
    category = work.anchors[0].category_habit or -1
    for back in range(shopper.recent_orders if work.anchor_count else 0):
        overlap = 0
        for anchor in work.anchors[: work.anchor_count]:
            overlap += user.habits[anchor.habit].orders >> back & 1
        if not overlap and not user.habits[max(category, 0)].orders >> back & 1:
            continue
        start, end, recency = shopper.starts[back], shopper.starts[back + 1], 1 / (1 + back / 4)
        lines, similarity = shopper.lines_by_order[start:end], recency * overlap**2 / (end - start) ** 0.5
        work.similar_orders += similarity
        for number in lines:
            routine = work.routines[number]
            work.routine_habits[work.routine_count] = number
            work.routine_count += not routine.is_set
            routine.is_set, routine.with_cart = 1, routine.with_cart + similarity
        for place in range(len(lines)):
            number, in_category = lines[place], shopper.line_categories[start + place] == category
            if in_category | (number == first) | (number == second) | (number == third):
                weight = 0.0
                for anchor in work.anchors[: min(work.anchor_count, _NEWEST_ANCHORS)]:
                    weight += anchor.weight * (anchor.habit == number != 0)
                _credit_neighbours(work, lines, place, recency * weight, recency * in_category)
    unknown = work.routines[0]  # The lines of items that the model lacks have habit 0, as has anything never bought.
    unknown.after = unknown.before = unknown.near_category = unknown.with_cart = 0


@inlined
def _habit_of_anchor(work: Any, number: int) -> int:
    """-1, which matches no line, if there is no such anchor or the shopper has never bought it."""
    return (work.anchors[number].habit if number < work.anchor_count else 0) or -1


@inlined
def _credit_neighbours(work: Any, lines: Any, place: int, for_anchor: float, for_category: float) -> None:
    for other in range(max(place - _REACH, 0), min(place + _REACH + 1, len(lines))):
        routine, nearness = work.routines[lines[other]], 1 / max((other - place) ** 2, 1)
        routine.after += for_anchor * nearness * (other > place)
        routine.before += for_anchor * nearness * (other < place)
        routine.near_category += for_category * nearness * (other != place)
