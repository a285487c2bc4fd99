"""Makes the ranker's samples as events arrive, by the code that serves lists.

Where the log has clicks, a sample is the list that a click drew, and its answer is what the shopper buys within a day.
For an order with no clicks, part of the order stands as the cart. Either way the features are taken before the model
has counted the answer.
"""

from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from sidecart.models.catalogue.catalogue import Catalogue
from sidecart.models.learning.objectives import has_partner
from sidecart.models.learning.samples import Answer, Samples
from sidecart.models.ranking.ranker import Ranker, Scored
from sidecart.models.shop import DAY_MS, Click, Intent, Order, Past, Query, Visit
from sidecart.models.tables.facts import facts
from sidecart.models.tables.history import NO_ORDERS, OrderRows
from sidecart.models.tables.nearness import lines_are_in_pick_order

CAPACITIES: dict[Intent, int] = {"complements": 70_000, "next": 40_000, "for_you": 24_000, "similar": 4_000}
_MOST_OPEN, _OPEN_EACH = 8000, 24  # Lists awaiting their answers: in all, and of one shopper.
_NEW_VISIT_MS = DAY_MS // 4
# Shares of the lists that are made for another intent than complements,
_NEXT_SHARE, _FOR_YOU_SHARE, _SIMILAR_SHARE = 0.4, 0.7, 0.1
# as if for a stranger, as if repeats were never, for a view, and (without clicks) for a cart of several items.
_STRANGER_SHARE, _ONLY_NEW_SHARE, _VIEW_SHARE, _LONG_CART_SHARE = 0.15, 0.2, 0.4, 0.3
_SIMULATED_NEXT_SHARE, _FEW_SAMPLES = 0.2, 2000  # Of the made-up carts that also ask for `next`, once it has so many.
_VIEW_WEIGHT = 0.3  # A list after a view teaches less about complements than one after a cart.
_UNRELATED_SHARE = 0.25  # Of the anchors that the rest of their order has nothing to do with.


@dataclass
class _OpenList:
    """A list after a click, which has a day to be answered."""

    ts: int
    intent: Intent
    scored: Scored
    weight: float
    luck: float
    held: frozenset[str]
    bought: list[int] = field(default_factory=list)
    serial: int = 0


class Sampler:
    """`allowance` is how many more lists it may make, which bounds its cost between two refreshes."""

    def __init__(self, catalogue: Catalogue, rng: np.random.Generator, room: float) -> None:
        """`room` is the share of CAPACITIES that it may fill."""
        self._catalogue, self._rng = catalogue, rng
        self.samples = {intent: Samples(int(room * capacity), rng) for intent, capacity in CAPACITIES.items()}
        self.allowance = self.per_order = 0
        self._ranker = Ranker(catalogue.model, lambda item: (0, facts(item, None).product))
        self._open: OrderedDict[str, list[_OpenList]] = OrderedDict()  # Longest idle first.
        self._open_count = 0

    def load_weights(self) -> None:
        """To be called when the ranker has been trained or loaded."""
        self._ranker.load_weights()

    def wants(self, click: Click) -> bool:
        return self.allowance > 0 and (click.kind == "cart" or self._rng.random() < _VIEW_SHARE)

    def click(self, user_id: str, click: Click, before: Visit, history: OrderRows) -> None:
        """Notes the list that this click drew, and at the start of a visit, what the home page would have shown."""
        self.close_lists(min(click.ts, self._shop_time()) - DAY_MS)
        if self._open_count >= _MOST_OPEN:
            return
        before = replace(before, past=self._ranker.with_own_cache(before.past, history))
        if before.past.orders and before.is_until(click.ts - _NEW_VISIT_MS):
            self._open_list(user_id, Query((), replace(before, now=click.ts, cart=())), "for_you", 1.0)
        viewing, draw = click.kind == "view", self._rng.random()
        intent: Intent = (
            "similar" if viewing and draw < 2 * _SIMILAR_SHARE else "next" if draw > 1 - _NEXT_SHARE else "complements"
        )
        if self._rng.random() < _STRANGER_SHARE:
            before = replace(before, past=self._ranker.with_own_cache(Past(), NO_ORDERS))
        self._open_list(user_id, before.after(click), intent, _VIEW_WEIGHT if viewing else 1.0)

    def order(self, user_id: str, order: Order, before: Visit, history: OrderRows) -> None:
        """Answers the lists of the shopper's last day, or makes some up if they were not seen picking."""
        row_of = dict(zip(order.items, self._catalogue.products(order.items), strict=True))
        carted = [move for move in before.cart_moves if move.kind == "cart" and move.item_id in row_of]
        for old in self._open.get(user_id, ()):
            if 0 <= order.ts - old.ts <= DAY_MS and not (old.bought and old.intent == "for_you"):
                picks = [move.item_id for move in carted if move.ts > old.ts]
                items = (item for item in dict.fromkeys([*picks, *order.items]) if item not in old.held)
                old.bought = [*filter(None, dict.fromkeys([*old.bought, *map(row_of.__getitem__, items)]))]
                self._keep(user_id, old, in_sequence=bool(picks))
        clicked = {click.item_id for click in (*before.views, *carted) if order.ts - click.ts <= DAY_MS}
        # The counts know of this shopper's clicks already, and would give the answer away.
        if self.allowance > 0 and len(clicked & row_of.keys()) <= 1 < len(row_of) + (not clicked):
            self._simulate_carts(user_id, order, {item: row for item, row in row_of.items() if row}, before, history)

    def close_lists(self, before: float) -> None:
        """Lists made before this time that no order has answered are misses."""
        while self._open and next(iter(self._open.values()))[-1].ts < before:
            user_id, lists = self._open.popitem(last=False)
            self._close(user_id, lists)

    def forget(self, user_id: str) -> None:
        self._open_count -= len(self._open.pop(user_id, ()))
        for samples in self.samples.values():
            samples.forget(hash(user_id))

    def drop(self, rows: np.ndarray) -> None:
        """These rows are about to mean other items."""
        self._open, self._open_count = OrderedDict(), 0
        for samples in self.samples.values():
            samples.drop(rows)

    def _shop_time(self) -> float:
        shop = self._catalogue.model.shop.rows[0]
        return float(shop["origin"] + shop["now"]) * DAY_MS

    def _score(self, query: Query, intent: Intent, only_new: bool = False) -> Scored:
        self.allowance -= 1
        self._ranker.rank([query], 0, only_new, intent)
        return self._ranker.last_scored()

    def _open_list(self, user_id: str, query: Query, intent: Intent, weight: float) -> None:
        lists, now = self._open.pop(user_id, []), query.visit.now
        stale = [old for old in lists if now - old.ts > DAY_MS]
        self._close(user_id, stale)
        lists = self._open[user_id] = lists[len(stale) :]
        if len(lists) >= _OPEN_EACH:  # One gives way at random, so that all of a long visit is sampled alike.
            del lists[int(self._rng.integers(1, len(lists)))]
            self._open_count -= 1
        scored = self._score(query, intent)
        scored = scored._replace(features=scored.features.astype(np.float16))
        lists.append(
            _OpenList(now, intent, scored, weight, self._rng.random(), frozenset(query.visit.cart + query.anchors))
        )
        self._open_count += 1

    def _close(self, user_id: str, lists: list[_OpenList]) -> None:
        self._open_count -= len(lists)
        for old in lists:
            if not old.serial and old.intent != "for_you":  # That one's chance is of being in the next order.
                self._keep(user_id, old, in_sequence=False)

    def _keep(self, user_id: str, old: _OpenList, in_sequence: bool) -> None:
        answer = Answer(old.bought, in_sequence and old.intent != "for_you")
        old.serial = self.samples[old.intent].keep(old.scored, answer, hash(user_id), old.weight, old.luck, old.serial)

    def _simulate_carts(
        self, user_id: str, order: Order, row_of: dict[str, int], before: Visit, history: OrderRows
    ) -> None:
        """Puts some of the order in a cart, with the rest as the answer. Every order weighs about the same in all."""
        own, nobody = (self._ranker.with_own_cache(*each) for each in ((before.past, history), (Past(), NO_ORDERS)))
        rng, items = self._rng, list(row_of)

        def sample(intent: Intent, query: Query, rest: list[str], weight: float, in_sequence: bool = False) -> None:
            only_new = intent == "complements" and rng.random() < _ONLY_NEW_SHARE
            answer = Answer([*dict.fromkeys(row_of[item] for item in rest)], in_sequence)
            self.samples[intent].keep(self._score(query, intent, only_new), answer, hash(user_id), weight, rng.random())

        if rng.random() < _FOR_YOU_SHARE * (1 if own.orders else _STRANGER_SHARE):
            sample("for_you", Query((), Visit(order.ts, own)), items, 1.0)
        if own.orders and rng.random() < _SIMILAR_SHARE:  # What did they buy in place of something from last time?
            earlier = own.orders[-1].items[int(rng.integers(len(own.orders[-1].items)))]
            sample("similar", Query((earlier,), Visit(order.ts, own)), items, 1.0)
        in_pick_order = bool(lines_are_in_pick_order(self._ranker.arrays.shop.view(np.recarray)[0]))
        turns = min(self.per_order, len(items)) if len(items) > 1 else 0
        next_share = _SIMULATED_NEXT_SHARE if self.samples["next"].count > _FEW_SAMPLES else 1.0
        for first in rng.permutation(len(items))[:turns].tolist():
            weight, is_long = (self.per_order / turns) ** 0.5, len(items) > 2 and rng.random() < _LONG_CART_SHARE
            lines, size = items[first:] + items[:first], 1
            if is_long:
                lines = items if in_pick_order else [items[n] for n in rng.permutation(len(items))]
                size = int(rng.integers(2, len(items)))
            cart, past = tuple(lines[:size]), nobody if rng.random() < _STRANGER_SHARE else own
            query, in_sequence = Query(cart, Visit(order.ts, past, cart=cart)), is_long and in_pick_order
            if rng.random() < next_share:
                sample("next", query, lines[size:], weight, in_sequence)
            if has_partner(self._ranker.arrays, row_of[cart[-1]], np.array([*row_of.values()])):
                sample("complements", query, lines[size:], weight, in_sequence)
            elif rng.random() < _UNRELATED_SHARE:
                sample("complements", query, lines[size:], weight / _UNRELATED_SHARE, in_sequence)
