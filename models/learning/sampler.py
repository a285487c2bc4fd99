"""Makes the ranker's samples as events arrive, by the code that serves lists.

Features are taken before the model has counted the order, so a sample never knows its own answer.
"""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sidecart.models.compiled import kernel
from sidecart.models.counting.clock import DAY
from sidecart.models.learning.samples import Samples, Shown, judge
from sidecart.models.ranking.history import History
from sidecart.models.ranking.lister import Lister
from sidecart.models.ranking.workspace import LEADS
from sidecart.models.shop import Click, Order, Query, Visit
from sidecart.models.simd.lanes import LANES
from sidecart.models.tables.facts import key
from sidecart.models.tables.layout import FEATURES, Arrays
from sidecart.models.tables.model import Model

_OPEN_SHOPPERS, _OPEN_EACH = 1000, 16
_ONLY_NEW_SHARE, _CART_SHARE, _VIEW_SHARE = 0.25, 0.1, 0.4
_VIEW_WEIGHT = 0.3  # A list after a view teaches less about complements than one after a cart.
_BARREN_SHARE = 0.25  # Of the anchors that the rest of their order has nothing to do with.


@dataclass
class _Open:
    """A list after a click, which has a day to be answered."""

    ts: int
    shown: Shown
    held: frozenset[str]
    bought: list[int]
    serial: int = 0


class Sampler:
    """`allowance` is how many more lists it may make, which bounds its cost between two refreshes."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.samples, self._rng = Samples(rng), rng
        self.allowance = self.per_order = 0
        self._lister = Lister(model, lambda item: (0, key("group", item), 0))
        self._open: OrderedDict[str, list[_Open]] = OrderedDict()

    def _show(self, user_id: str, query: Query, only_new: bool, weight: float) -> Shown:
        self.allowance -= 1
        self._lister.rank([query], 0, only_new)
        work = self._lister.work
        size = int(work["size"])
        features = work["features"][: size // LANES + 1].swapaxes(1, 2).copy().reshape(-1, FEATURES)[:size]
        scores, rows = work["scores"][:size].copy(), work["rows"][:size].copy()
        return Shown(features, scores, rows, work["lead_rows"][: work["leads"]].copy(), hash(user_id), weight)

    def wants(self, click: Click) -> bool:
        return self.allowance > 0 and (click.kind == "cart" or self._rng.random() < _VIEW_SHARE)

    def click(self, user_id: str, click: Click, before: Visit, history: History) -> None:
        """Notes the list that this click drew."""
        query = replace(before, past=self._lister.acquaint(before.past, history)).after(click)
        shown = self._show(user_id, query, False, _VIEW_WEIGHT if click.kind == "view" else 1.0)
        waiting = [old for old in self._open.pop(user_id, ()) if click.ts - old.ts <= DAY][1 - _OPEN_EACH :]
        self._open[user_id] = [*waiting, _Open(click.ts, shown, frozenset(query.visit.cart + query.anchors), [])]
        if len(self._open) > _OPEN_SHOPPERS:
            self._open.popitem(last=False)

    def order(self, user_id: str, order: Order, rows: list[int], before: Visit, history: History) -> None:
        """Answers the lists of the shopper's last day, or makes some up if they were not seen browsing."""
        for old in self._open.get(user_id, ()):
            if 0 <= order.ts - old.ts <= DAY:
                old.bought += [row for item, row in zip(order.items, rows, strict=True) if item not in old.held]
                old.serial = self.samples.keep(old.shown, np.array(old.bought, np.int32), old.serial)
        browsed = before.views and order.ts - before.views[-1].ts <= DAY
        if self.allowance > 0 and len(rows) > 1 and not browsed:
            self._imagine(user_id, order, np.array(rows, np.int32), before, history)

    def _imagine(self, user_id: str, order: Order, rows: np.ndarray, before: Visit, history: History) -> None:
        """Puts some of the order in a cart, with the rest as the answer. Every order weighs the same in all."""
        past = self._lister.acquaint(before.past, history)
        lines, turns = self._rng.permutation(len(rows)).tolist(), min(self.per_order, len(rows))
        for luck, mode, draw in self._rng.random((turns, 3)).tolist():
            lines, weight = [*lines[1:], lines[0]], (self.per_order / turns) ** 0.5
            carted = min(2 + int(luck / _CART_SHARE * (LEADS - 1)), len(rows) - 1) if luck < _CART_SHARE else 1
            if not _has_partner(self._lister.arrays, rows[lines[0]], rows):
                if draw > _BARREN_SHARE:
                    continue
                weight /= _BARREN_SHARE
            cart = tuple(order.items[line] for line in lines[:carted])
            query = Query(cart, Visit(order.ts, past, cart=cart))
            self.samples.keep(self._show(user_id, query, mode < _ONLY_NEW_SHARE, weight), rows[lines[carted:]])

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
        found = found or judge(model, anchor, row)[1]
    return found
