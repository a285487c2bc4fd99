"""Makes the ranker's samples as events arrive, by the code that serves lists.

Features are taken before the model has counted the order, so a sample never knows its own answer.
"""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sidecart.models.compiled import kernel
from sidecart.models.learning.samples import Samples, relation
from sidecart.models.ranking.ranker import Ranker, Scored
from sidecart.models.ranking.workspace import ANCHORS
from sidecart.models.shop import DAY_MS, Click, Order, Query, Visit
from sidecart.models.tables.facts import facts
from sidecart.models.tables.history import OrderRows
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.model import Model

_OPEN_SHOPPERS, _OPEN_EACH = 1000, 16
_ONLY_NEW_SHARE, _CART_SHARE, _VIEW_SHARE = 0.25, 0.1, 0.4
_VIEW_WEIGHT = 0.3  # A list after a view teaches less about complements than one after a cart.
_UNRELATED_SHARE = 0.25  # Of the anchors that the rest of their order has nothing to do with.


@dataclass
class _OpenList:
    """A list after a click, which has a day to be answered."""

    ts: int
    scored: Scored
    weight: float
    held: frozenset[str]
    bought: list[int]
    serial: int = 0


class Sampler:
    """`allowance` is how many more lists it may make, which bounds its cost between two refreshes."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.samples, self._rng = Samples(rng), rng
        self.allowance = self.per_order = 0
        self._ranker = Ranker(model, lambda item: (0, facts(item, None).product, 0))
        self._open: OrderedDict[str, list[_OpenList]] = OrderedDict()

    def load_weights(self) -> None:
        """To be called when the ranker has been trained or loaded."""
        self._ranker.load_weights()

    def _score(self, query: Query, only_new: bool) -> Scored:
        self.allowance -= 1
        self._ranker.rank([query], 0, only_new)
        return self._ranker.last_scored()

    def wants(self, click: Click) -> bool:
        return self.allowance > 0 and (click.kind == "cart" or self._rng.random() < _VIEW_SHARE)

    def click(self, user_id: str, click: Click, before: Visit, history: OrderRows) -> None:
        """Notes the list that this click drew."""
        query = replace(before, past=self._ranker.with_own_cache(before.past, history)).after(click)
        scored, weight = self._score(query, False), _VIEW_WEIGHT if click.kind == "view" else 1.0
        waiting = [old for old in self._open.pop(user_id, ()) if click.ts - old.ts <= DAY_MS][1 - _OPEN_EACH :]
        self._open[user_id] = [
            *waiting,
            _OpenList(click.ts, scored, weight, frozenset(query.visit.cart + query.anchors), []),
        ]
        if len(self._open) > _OPEN_SHOPPERS:
            self._open.popitem(last=False)

    def order(self, user_id: str, order: Order, rows: list[int], before: Visit, history: OrderRows) -> None:
        """Answers the lists of the shopper's last day, or makes some up if they were not seen browsing."""
        for old in self._open.get(user_id, ()):
            if 0 <= order.ts - old.ts <= DAY_MS:
                old.bought += [row for item, row in zip(order.items, rows, strict=True) if item not in old.held]
                old.serial = self.samples.keep(
                    old.scored, np.array(old.bought, np.int32), hash(user_id), old.weight, old.serial
                )
        browsed = before.views and order.ts - before.views[-1].ts <= DAY_MS
        if self.allowance > 0 and len(rows) > 1 and not browsed:
            self._simulate_carts(user_id, order, np.array(rows, np.int32), before, history)

    def _simulate_carts(self, user_id: str, order: Order, rows: np.ndarray, before: Visit, history: OrderRows) -> None:
        """Puts some of the order in a cart, with the rest as the answer. Every order weighs the same in all."""
        past = self._ranker.with_own_cache(before.past, history)
        lines, turns = self._rng.permutation(len(rows)).tolist(), min(self.per_order, len(rows))
        for luck, mode, draw in self._rng.random((turns, 3)).tolist():
            lines, weight = [*lines[1:], lines[0]], (self.per_order / turns) ** 0.5
            carted = min(2 + int(luck / _CART_SHARE * (ANCHORS - 1)), len(rows) - 1) if luck < _CART_SHARE else 1
            if not _has_partner(self._ranker.arrays, rows[lines[0]], rows):
                if draw > _UNRELATED_SHARE:
                    continue
                weight /= _UNRELATED_SHARE
            cart = tuple(order.items[line] for line in lines[:carted])
            query = Query(cart, Visit(order.ts, past, cart=cart))
            self.samples.keep(self._score(query, mode < _ONLY_NEW_SHARE), rows[lines[carted:]], hash(user_id), weight)

    def forget(self, user_id: str) -> None:
        self._open.pop(user_id, None)
        self.samples.forget(hash(user_id))

    def drop(self, rows: np.ndarray) -> None:
        """These rows are about to mean other items."""
        self._open.clear()
        self.samples.drop(rows)


@kernel
def _has_partner(model: Arrays, anchor: int, rows: np.ndarray) -> bool:
    found = False
    for row in rows:
        found = found or relation(model, anchor, row)[1]
    return found
