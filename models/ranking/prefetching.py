"""Asks for memory ahead of the code that reads it, so that the waits overlap. Nothing here changes a list.

A link or a habit is found in two steps, through a hash table. The tables' entries are asked for when an item becomes a
candidate, and what they point to once all the candidates are in.
"""

from typing import Any

from sidecart.models.compiled import inlined
from sidecart.models.intrinsics import VECTOR, array_at, prefetch
from sidecart.models.ranking.user_features import SHOPPER, UserFeatures, brand_key, prefetch_habit, prefetch_slot
from sidecart.models.tables.layout import WIDTH, Arrays
from sidecart.models.tables.links import prefetch_bucket, prefetch_link
from sidecart.models.tables.statistics import finest_group


@inlined
def prefetch_members(model: Arrays, work: Any, user: UserFeatures, supports: Any) -> None:
    """Of the groups that have these numbers in `work.supports`."""
    for number in supports:
        prefetch(model.nodes, work.supports[number].row)
        prefetch_habit(user, work.supports[number].row)
    for number in supports:
        best = model.members[model.nodes[work.supports[number].row].members_row]
        prefetch(best.rows, 0)
        prefetch(best.weights, 0)


@inlined
def prefetch_offer(model: Arrays, user: UserFeatures, rows: Any) -> None:
    """What it takes to tell whether these may be candidates."""
    for row in rows:
        prefetch(model.nodes, row)
        prefetch_slot(user, row)
    for row in rows:
        prefetch_habit(user, row)
        prefetch(model.nodes, finest_group(model.nodes[row]))


@inlined
def prefetch_candidate(model: Arrays, work: Any, user: UserFeatures, row: int) -> None:
    item, newest = model.nodes[row], model.nodes[work.anchors[0].row]
    for at in range(0, WIDTH, VECTOR):
        prefetch(model.vectors[row].target, at)
    prefetch(model.poincare, row)
    prefetch_slot(user, finest_group(item))
    prefetch_slot(user, brand_key(item))
    prefetch_bucket(model, work.anchors[0].row, row)
    prefetch_bucket(model, finest_group(newest), finest_group(item))


@inlined
def prefetch_candidates(model: Arrays, work: Any, user: UserFeatures) -> None:
    newest = model.nodes[work.anchors[0].row]
    for candidate in work.candidates[: work.size]:
        item = model.nodes[candidate.row]
        prefetch_link(model, work.anchors[0].row, candidate.row)
        prefetch_link(model, finest_group(newest), finest_group(item))
        prefetch_habit(user, finest_group(item))
        prefetch_habit(user, brand_key(item))
    for candidate in work.candidates[: work.size * (newest.type != newest.category)]:
        prefetch_link(model, newest.category, finest_group(model.nodes[candidate.row]))


@inlined
def prefetch_anchors(model: Arrays, rows: Any) -> None:
    for row in rows:
        prefetch(model.nodes, row)
        prefetch(model.shortlists, row)
        prefetch(model.neighbours, row)


@inlined
def prefetch_shopper(address: int) -> None:
    prefetch(array_at(address, 1, SHOPPER), 0)
