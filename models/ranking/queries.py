"""Queries as kernels get them. A batch is three arrays: the queries, their items' rows and their clicks."""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.user_features import UserFeatures, habit_number
from sidecart.models.ranking.variants import note_options
from sidecart.models.ranking.workspace import ANCHORS, CLICKS, EARLIER_VIEWS, FOR_YOU, NEXT, SIMILAR, VIEW
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.layout import Arrays, record
from sidecart.models.tables.statistics import product_of

QUERY = record(
    now="i8",
    user="i8",  # The address of the shopper's `UserFeatures`.
    in_cart="i8",  # Whether the newest anchor is in the cart.
    anchors="i8",  # How many of the items are anchors,
    held="i8",  # how many with the cart, which follows,
    hashes="i8",  # and how many numbers then are the products' hashes of those that the model lacks.
    views="i8",  # How many of the clicks are views,
    cart_moves="i8",  # and how many then are carts and uncarts. Each run is oldest first.
)
CLICK = record(row="i4", kind="i4", ts="i8")

_VISIT_DAYS = 0.25  # A click this old counts half.
_LEAST_WEIGHT = 0.1
_PLACE_DECAY = 0.6  # For each later pick, though never below the next.
_LEAST_BY_PLACE = 0.2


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
    most = 0 if work.asked_intent == FOR_YOU else 1 if work.asked_intent == SIMILAR else ANCHORS
    work.anchor_count = work.held_hashes = 0
    work.any_anchor_clicked, work.anchors_unsold, work.cart_size = False, True, len(cart.anchors)
    _set_anchor(work.anchors[0], model, user, 0, -1)
    for place in range(len(cart.anchors) - 1, -1, -1):
        row = product_of(model.nodes, cart.anchors[place])
        node = model.nodes[row]
        work.any_anchor_clicked |= node.clicks > 0
        if row and not node.is_fee and work.anchor_count < most:
            _set_anchor(work.anchors[work.anchor_count], model, user, row, first_place + place)
            work.anchors_unsold &= not node.orders and not node.type and node.has_content != 0
            work.anchor_count += 1
    work.anchors_unsold &= work.anchor_count > 0
    for at in range(len(work.cart_options)):
        work.cart_options[at] = 0
    for place in range(len(cart.held)):
        work.held_hashes |= hash_bit(model.nodes[cart.held[place]].product)
        note_options(work.cart_options, model.nodes[cart.held[place]])
    for value in cart.hashes:
        work.held_hashes |= hash_bit(value)
    work.intent = work.asked_intent if work.anchor_count or work.asked_intent == SIMILAR else FOR_YOU
    # A list that may hold anything has more to choose from.
    usual = int(model.settings[0].candidates) * (2 if work.intent in (NEXT, FOR_YOU) else 1)
    work.budget = min(max(usual, work.length * 5 // 4), MOST_CANDIDATES)


@inlined
def _set_anchor(anchor: Any, model: Arrays, user: UserFeatures, row: int, place: int) -> None:
    anchor.row, anchor.place, anchor.weight = row, place, 0
    anchor.habit, anchor.category_habit = habit_number(user, row), habit_number(user, model.nodes[row].category)


@jitable
def read_clicks(model: Arrays, work: Any, now: int, views: np.ndarray, moves: np.ndarray) -> None:
    """Merges the clicks, weighs the anchors by how lately they were clicked, and finds the views that led to them."""
    view, move = len(views) - 1, len(moves) - 1
    work.click_count, work.earlier_view_count, work.views_today = min(len(views) + len(moves), CLICKS), 0, 0
    for recent in work.clicks[: work.click_count]:
        moved = view < 0 or (move >= 0 and moves[move].ts >= views[view].ts)
        click = moves[move] if moved else views[view]
        view, move = view - (not moved), move - moved
        row = product_of(model.nodes, click.row) if model.shop[0].has_variants else int64(click.row)
        recent.row, recent.kind, recent.age = row, click.kind, max(now - click.ts, 0) / DAY_MS
        work.views_today += (click.kind == VIEW) & (recent.age < 1)
        weight, is_anchor = 1 / (1 + recent.age / _VISIT_DAYS), False
        for anchor in work.anchors[: work.anchor_count]:
            if anchor.row == row:
                is_anchor, anchor.weight = True, max(anchor.weight, weight)
        if work.earlier_view_count < EARLIER_VIEWS and row and not is_anchor and click.kind == VIEW:
            earlier = work.earlier_views[work.earlier_view_count]
            earlier.row, earlier.weight = row, weight
            work.earlier_view_count += 1
    # The lines of an order may have had no clicks. A cart item has had one, though it may be too old to be here.
    undated = _LEAST_WEIGHT if work.click_count == CLICKS else 1.0
    by_place = 1.0
    for anchor in work.anchors[1 : work.anchor_count]:
        by_place = max(by_place * _PLACE_DECAY, _LEAST_BY_PLACE)
        anchor.weight = max(anchor.weight or undated, _LEAST_WEIGHT) * by_place
    work.anchors[0].weight = 1
