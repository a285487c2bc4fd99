"""Recent orders with the history before them: what the vectors are trained on. They live in memory only."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sidecart.models.compiled import inlined, kernel
from sidecart.models.ranking.encoder import VIEW_WEIGHT, add_orders
from sidecart.models.ranking.workspace import EARLIER_VIEWS
from sidecart.models.tables.affinity import affinity_of, closeness, complement_fit
from sidecart.models.tables.history import HEADER, LENGTH
from sidecart.models.tables.layout import TOKENS, WIDTH, Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.statistics import product_of
from sidecart.models.tables.substitutes import is_substitute, is_viewed_instead, may_be_substitute

_KEPT = 200_000
_WEIGHED = 24  # Lines considered as an anchor's partner.
_EARLIER_LINES, _LONG_CART_SHARE = (0.6, 0.36, 0.22), 0.5  # The weights of a made-up cart's other lines, if it has any.


class Basket(NamedTuple):
    user_id: str
    order: bytes  # As in a history stream.
    past: tuple[bytes, ...]  # Oldest first.
    profile: tuple[int, ...]
    views: tuple[int, ...] = ()  # Rows of what the shopper had just looked at.


class Baskets:
    def __init__(self) -> None:
        self.kept: deque[Basket] = deque(maxlen=_KEPT)
        self.unpaired = self.untrained = 0  # The newest so many await a refresh, and a retraining.

    def add(self, basket: Basket) -> None:
        self.kept.append(basket)
        self.unpaired += 1
        self.untrained += 1

    def forget(self, user_id: str) -> None:
        self.kept = deque((basket for basket in self.kept if basket.user_id != user_id), _KEPT)

    def drop(self, rows: np.ndarray) -> None:
        """Drops the orders that hold any of these items. In a history they are left, as a little noise."""
        dead = set(rows.tolist())
        kept = (basket for basket in self.kept if dead.isdisjoint(memoryview(basket.order).cast("q")[HEADER:]))
        self.kept = deque(kept, _KEPT)

    def newest(self, count: int) -> list[Basket]:
        return [basket for _, basket in zip(range(count), reversed(self.kept), strict=False)][::-1]


def _stream(parts: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(parts), np.int64)


@kernel
def _draw(model: Arrays, stream: np.ndarray, luck: np.ndarray, pairs: np.ndarray) -> None:
    """`stream` has two orders for each basket: the one before it, and its own.

    `luck` has three numbers for each draw.
    """
    at = 0
    for basket in range(len(pairs)):
        order = at + HEADER + stream[at + LENGTH]
        before, at = stream[at + HEADER : order], order + HEADER + stream[order + LENGTH]
        rows = stream[order + HEADER : at]
        anchors = rows if len(rows) > 1 else before
        for draw in range(min(pairs.shape[1], len(rows)) * (len(anchors) > 0)):
            anchor = product_of(model.nodes, anchors[int(luck[basket, draw, 0] * len(anchors))])
            partner = _draw_partner(model, anchor, rows, int(luck[basket, draw, 1] * len(rows)), luck[basket, draw, 2])
            pairs[basket, draw, 0], pairs[basket, draw, 1] = anchor * (partner != 0), partner


@inlined
def _draw_partner(model: Arrays, anchor: int, rows: np.ndarray, first: int, chance: float) -> int:
    """Weighted reservoir sampling of one row. What is left of the random number `chance` serves for the next line."""
    settings, shop, node, drawn, total = model.settings[0], model.shop[0], model.nodes[anchor], 0, 0.0
    for line in range(first, first + min(len(rows), _WEIGHED)):
        row = rows[line % len(rows)]
        item = model.nodes[row]
        if item.product == node.product or (may_be_substitute(node, item) and is_substitute(model, anchor, row)):
            continue
        if not is_viewed_instead(settings, link_between(model, anchor, row)):
            affinity = affinity_of(model, anchor, row)
            weight = complement_fit(settings, shop, affinity) * closeness(settings, shop, affinity) + 0.05
            total += weight
            if chance * total < weight:
                drawn, chance = row, chance * total / weight
            else:
                chance = (chance * total - weight) / max(total - weight, 1e-9)
    return drawn


def draw_pairs(model: Arrays, baskets: Sequence[Basket], each: int, rng: np.random.Generator) -> np.ndarray:
    """Edges of the complement graph, as (basket, anchor, complement) rows: bought together, and not substitutes.

    A partner is likelier the better it fits. An order of one line is paired with the order before.
    """
    nothing = bytes(HEADER * 8)
    stream = _stream(
        [part for basket in baskets for part in (basket.past[-1] if basket.past else nothing, basket.order)]
    )
    pairs = np.zeros((len(baskets), each, 2), np.int32)
    _draw(model, stream, rng.random((len(baskets), each, 3)), pairs)
    drawn = pairs[:, :, 0] > 0
    return np.column_stack([drawn.nonzero()[0], pairs[drawn]]).astype(np.int32)


@kernel
def _tokens(vectors: np.ndarray, stream: np.ndarray, lengths: np.ndarray, tokens: np.ndarray) -> None:
    at = 0
    for user in range(len(lengths)):
        at += add_orders(vectors, stream[at:], lengths[user], tokens[user])


def order_tokens(model: Arrays, baskets: Sequence[Basket]) -> tuple[np.ndarray, np.ndarray]:
    """The user encoder's input: (baskets, TOKENS - 1, WIDTH), and each history's length."""
    lengths = np.array([len(basket.past) for basket in baskets], np.int64)
    tokens = np.zeros((len(baskets), TOKENS, WIDTH), np.float32)
    _tokens(model.vectors, _stream([order for basket in baskets for order in basket.past]), lengths, tokens)
    return tokens[:, 1:], lengths


def visit_tokens(model: Arrays, baskets: Sequence[Basket], pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(pairs, WIDTH): the mean encoding of a visit that might have led to each of `draw_pairs`' pairs.

    The visit has the anchor, at times a few other lines of the order, and the shopper's views.
    """
    basket, anchor, complement = pairs.T
    stream, sizes = _stream([each.order for each in baskets]), np.array([len(each.order) // 8 for each in baskets])
    ends, lines = sizes.cumsum()[basket, None], sizes[basket, None] - HEADER
    others = stream[ends - 1 - rng.integers(lines, size=(len(pairs), len(_EARLIER_LINES)))]
    in_cart = (others != anchor[:, None]) & (others != complement[:, None])
    in_cart &= rng.random((len(pairs), 1)) < _LONG_CART_SHARE
    views = np.array([(*each.views, *[0] * EARLIER_VIEWS)[:EARLIER_VIEWS] for each in baskets])[basket]
    weights = np.column_stack([np.ones(len(pairs)), in_cart * _EARLIER_LINES, VIEW_WEIGHT * (views != 0)])
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return np.einsum("pn,pnk->pk", weights, model.vectors["content"][np.column_stack([anchor, others, views])])
