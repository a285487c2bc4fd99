"""The ranker's training samples: lists' candidates with their features as they stood, and what was then bought.

Features are taken before the model has counted the event, so a sample never knows its own answer.
"""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sidecart.models.compiled import kernel
from sidecart.models.counting.clock import DAY
from sidecart.models.ranking.features import evidence
from sidecart.models.ranking.history import History
from sidecart.models.ranking.lister import Lister, Who
from sidecart.models.ranking.workspace import LEADS
from sidecart.models.shop import Click, Lesson, Order, Query, Visit
from sidecart.models.tables.facts import key
from sidecart.models.tables.layout import FEATURES, Arrays, floats, ints, record
from sidecart.models.tables.links import is_complement
from sidecart.models.tables.model import Model

KEPT = 80_000
KEPT_CANDIDATES, _HARD, _BOUGHT_LINES = 48, 16, 96
_OPEN_SHOPPERS, _OPEN_EACH = 2000, 12
_ONLY_NEW_SHARE, _CART_SHARE, _VIEW_SHARE = 0.25, 0.15, 0.25
_TOP = 10

SAMPLE = record(
    log_weights=floats(KEPT_CANDIDATES),  # Of how many candidates each stands for; -inf for padding.
    rows=ints(KEPT_CANDIDATES),
    leads=ints(LEADS),
    bought=ints(_BOUGHT_LINES),  # Candidates or not.
    user="i8",  # A hash, for erasure.
    serial="i8",  # 0 for an empty place.
)


class Shown(NamedTuple):
    """A query's candidates."""

    features: np.ndarray
    scores: np.ndarray
    rows: np.ndarray
    leads: np.ndarray


@dataclass
class _Open:
    """A list after a click, which has a day to be answered."""

    ts: int
    shown: Shown
    held: frozenset[str]
    bought: list[int]
    serial: int = 0


class Sampler:
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model, self._rng = model, rng
        self.lister = Lister(model, lambda item: (0, key("group", item), 0))
        self.samples = np.zeros(KEPT, SAMPLE)  # A ring. Pages take memory only once written.
        self.features = np.zeros((KEPT, KEPT_CANDIDATES, FEATURES), np.float16)
        self.count = self.trained = 0  # Serial numbers: the latest, and the latest that the ranker has seen.
        self._open: OrderedDict[str, list[_Open]] = OrderedDict()

    def _show(self, query: Query, who: Who, only_new: bool = False) -> Shown:
        self.lister.rank(query, who, 0, only_new)
        work = self.lister.work
        size = int(work["size"])
        features = work["features"][:size].astype(np.float16)
        scores, rows, leads = (
            work["scores"][:size].copy(),
            work["rows"][:size].copy(),
            work["lead_rows"][: work["leads"]],
        )
        return Shown(features, scores, rows, leads.copy())

    def click(self, user_id: str, click: Click, before: Visit, history: History) -> int:
        """Notes the list that this click drew. Returns how many lists it made."""
        if click.kind == "view" and self._rng.random() > _VIEW_SHARE:
            return 0
        cart = before.cart
        if click.kind == "cart":
            cart = (*(item for item in cart if item != click.item_id), click.item_id)
        visit = Visit(click.ts, before.past, (*before.clicks, click), cart)
        anchors = cart if click.kind == "cart" else (click.item_id,)
        self.lister.follow()
        shown = self._show(Query(anchors, visit), self.lister.digest(before.past, history))
        waiting = [old for old in self._open.pop(user_id, ()) if click.ts - old.ts <= DAY][1 - _OPEN_EACH :]
        self._open[user_id] = [*waiting, _Open(click.ts, shown, frozenset(cart + anchors), [])]
        if len(self._open) > _OPEN_SHOPPERS:
            self._open.popitem(last=False)
        return 1

    def answer(self, user_id: str, order: Order, rows: list[int]) -> None:
        """Labels the lists that the shopper's clicks drew in the day before this order."""
        for old in self._open.get(user_id, ()):
            if 0 <= order.ts - old.ts <= DAY:
                old.bought += [row for item, row in zip(order.items, rows, strict=True) if item not in old.held]
                old.serial = self._keep(user_id, old.shown, np.array(old.bought, np.int32), old.serial)

    def imagine(self, lesson: Lesson, rows: list[int], history: History, times: int) -> int:
        """Puts some of an order in a cart, with the rest as the answer. For orders that came with no browsing."""
        user_id, order, before, size = lesson.user_id, lesson.event, lesson.before, len(rows)
        assert isinstance(order, Order)
        if size < 2 or any(click.kind == "view" and order.ts - click.ts <= DAY for click in before.clicks[-8:]):
            return 0
        self.lister.follow()
        who, lines, bought = (
            self.lister.digest(before.past, history),
            self._rng.permutation(size),
            np.array(rows, np.int32),
        )
        for turn in range(min(times, size)):
            luck, mode = self._rng.random(2)
            chosen = np.roll(lines, -turn)
            carted = min(2 + int(luck / _CART_SHARE * (LEADS - 1)), size - 1) if luck < _CART_SHARE else 1
            cart = tuple(order.items[line] for line in chosen[:carted])
            shown = self._show(Query(cart, Visit(order.ts, before.past, (), cart)), who, bool(mode < _ONLY_NEW_SHARE))
            self._keep(user_id, shown, bought[chosen[carted:]], 0)
        return min(times, size)

    def _keep(self, user_id: str, shown: Shown, bought: np.ndarray, serial: int) -> int:
        """Keeps what was bought, the candidates that scored best, and a random few to stand for the rest."""
        hits = (shown.rows[:, None] == bought).any(axis=1)
        if not hits.any():
            return serial
        order = np.argsort(-shown.scores - 1000 * hits, kind="stable")
        certain = min(int(hits.sum()) + _HARD, KEPT_CANDIDATES - _HARD // 2, len(order))
        rest = self._rng.permutation(order[certain:])
        kept = np.concatenate([order[:certain], rest[: KEPT_CANDIDATES - certain]])
        if not serial or serial <= self.count - KEPT:
            serial = self.count = self.count + 1
        self.samples[(serial - 1) % KEPT] = 0
        sample = self.samples[(serial - 1) % KEPT]
        self.features[(serial - 1) % KEPT, : len(kept)], sample["rows"][: len(kept)] = (
            shown.features[kept],
            shown.rows[kept],
        )
        sample["leads"][: len(shown.leads)] = shown.leads
        sample["log_weights"][certain:] = np.log(max(len(rest) / (KEPT_CANDIDATES - certain), 1))
        sample["log_weights"][len(kept) :] = -np.inf
        sample["bought"][: len(bought)] = bought[:_BOUGHT_LINES]
        sample["user"], sample["serial"] = hash(user_id), serial
        return serial

    def forget(self, user_id: str) -> None:
        self._open.pop(user_id, None)
        theirs = np.flatnonzero(self.samples["user"][: self.count] == hash(user_id))
        self.samples[theirs] = self.features[theirs] = 0

    def drop(self, rows: np.ndarray) -> None:
        """Strikes out rows that are about to mean other items."""
        self._open.clear()
        for field in ("rows", "leads", "bought"):
            values = self.samples[: self.count][field]
            values[np.isin(values, rows)] = 0

    def places(self) -> np.ndarray:
        """Of the samples held, oldest first."""
        serials = self.samples["serial"][: self.count]
        return np.argsort(serials)[np.count_nonzero(serials == 0) :]

    def gains(self, places: np.ndarray) -> np.ndarray:
        """(samples, KEPT_CANDIDATES): what showing each candidate would have earned."""
        gains = np.zeros((len(places), KEPT_CANDIDATES), np.float32)
        _gains(self.model.arrays(), self.samples, places, self.model.settings.any_purchase, gains)
        return gains


_IDEAL = np.concatenate([[1], np.cumsum(1 / np.log2(np.arange(_TOP) + 2))])


@kernel
def _gains(model: Arrays, samples: np.ndarray, places: np.ndarray, any_purchase: float, gains: np.ndarray) -> None:
    """Each list is worth the same however much was bought, as in NDCG. Complements are judged on today's counts."""
    for number in range(len(places)):
        sample, lines, complements = samples[places[number]], 0, 0
        for row in sample.bought:
            if not row:
                continue
            fits = False
            for lead in sample.leads:
                anchor = model.nodes[lead]
                _, broad, lift, shopper_lift = evidence(model, anchor, row)
                apart = not anchor.family or anchor.family != model.nodes[row].family
                fits |= apart and is_complement(model.links[broad], lift, shopper_lift)
            lines, complements = lines + 1, complements + fits
            for at in range(KEPT_CANDIDATES):
                if sample.rows[at] == row:
                    gains[number, at] = 1 + fits
        for at in range(KEPT_CANDIDATES):
            bought, fits = gains[number, at] > 0, gains[number, at] > 1
            gains[number, at] = bought * any_purchase / _IDEAL[min(lines, _TOP)] + fits / _IDEAL[min(complements, _TOP)]
