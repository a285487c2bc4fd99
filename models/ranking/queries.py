"""Queries as kernels get them. A batch is three arrays: the queries, their items' rows and their clicks."""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.user_features import UserFeatures, habit_number
from sidecart.models.ranking.workspace import ANCHORS, CLICKS, EARLIER_VIEWS, VIEW
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.layout import Arrays, record

QUERY = record(
    now="i8",
    user="i8",  # The address of the shopper's `UserFeatures`.
    anchors="i8",  # How many of the items are anchors,
    held="i8",  # how many with the cart, which follows,
    hashes="i8",  # and how many numbers then are the products and families of those that the model lacks.
    views="i8",  # How many of the clicks are views,
    cart_moves="i8",  # and how many then are carts and uncarts. Each run is oldest first.
)
CLICK = record(row="i4", kind="i4", ts="i8")

_VISIT_DAYS = 0.25  # A click this old counts half.
_LEAST_WEIGHT = 0.1


class CartRows(NamedTuple):
    """One query's items. Kernels call it `cart`."""

    anchors: np.ndarray
    held: np.ndarray  # The anchors and the cart.
    hashes: np.ndarray


@inlined
def hash_bit(value: int) -> int:
    return 1 << (value & 63)


@jitable
def read_cart(model: Arrays, work: Any, cart: CartRows, user: UserFeatures, first_place: int) -> None:
    work.budget = max(int(model.settings[0].candidates), min(work.length * 5 // 4, MOST_CANDIDATES))
    work.anchor_count = work.held_hashes = 0
    work.any_anchor_clicked, work.anchors_unsold = False, True
    _set_anchor(work.anchors[0], model, user, 0, -1)
    for place in range(len(cart.anchors) - 1, -1, -1):
        row, node = cart.anchors[place], model.nodes[cart.anchors[place]]
        work.any_anchor_clicked |= node.clicks > 0
        work.held_hashes |= hash_bit(node.family)
        if row and work.anchor_count < ANCHORS:
            _set_anchor(work.anchors[work.anchor_count], model, user, row, first_place + place)
            work.anchors_unsold &= not node.orders and not node.category and node.has_content != 0
            work.anchor_count += 1
    work.anchors_unsold &= work.anchor_count > 0
    for row in cart.held:
        work.held_hashes |= hash_bit(model.nodes[row].product)
    for value in cart.hashes:
        work.held_hashes |= hash_bit(value)


@inlined
def _set_anchor(anchor: Any, model: Arrays, user: UserFeatures, row: int, place: int) -> None:
    anchor.row, anchor.place, anchor.weight = row, place, 0
    anchor.habit, anchor.category_habit = habit_number(user, row), habit_number(user, model.nodes[row].category)


@jitable
def read_clicks(work: Any, now: int, views: np.ndarray, moves: np.ndarray) -> None:
    """Merges the clicks, weighs the anchors by how lately they were clicked, and finds the views that led to them."""
    view, move = len(views) - 1, len(moves) - 1
    work.click_count, work.earlier_view_count, work.views_today = min(len(views) + len(moves), CLICKS), 0, 0
    for recent in work.clicks[: work.click_count]:
        moved = view < 0 or (move >= 0 and moves[move].ts >= views[view].ts)
        click = moves[move] if moved else views[view]
        view, move = view - (not moved), move - moved
        recent.row, recent.kind, recent.age = click.row, click.kind, max(now - click.ts, 0) / DAY_MS
        work.views_today += (click.kind == VIEW) & (recent.age < 1)
        weight, is_anchor = 1 / (1 + recent.age / _VISIT_DAYS), False
        for anchor in work.anchors[: work.anchor_count]:
            if anchor.row == click.row:
                is_anchor, anchor.weight = True, max(anchor.weight, weight)
        if work.earlier_view_count < EARLIER_VIEWS and click.row and not is_anchor and click.kind == VIEW:
            earlier = work.earlier_views[work.earlier_view_count]
            earlier.row, earlier.weight = click.row, weight
            work.earlier_view_count += 1
    # The lines of an order may have had no clicks. A cart item has had one, though it may be too old to be here.
    undated = _LEAST_WEIGHT if work.click_count == CLICKS else 1.0
    for anchor in work.anchors[1 : work.anchor_count]:
        anchor.weight = max(anchor.weight or undated, _LEAST_WEIGHT)
    work.anchors[0].weight = 1
