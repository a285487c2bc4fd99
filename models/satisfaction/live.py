"""Satisfaction in the pipeline: lessons in, and a standing for each item out.

An item's standing is the mean satisfaction of the shoppers who gave a verdict on it: half what each said, and half
what the model then expects of them. Purchases that drew no verdict pull it towards zero, so ten refunds in a
thousand sales hardly count and ten in twenty do.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from sidecart.models.embeddings.memory import RecentNames
from sidecart.models.embeddings.table import Parts, Table
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.satisfaction.inference import Evidence
from sidecart.models.satisfaction.posterior import Posterior, SatisfactionSettings
from sidecart.models.satisfaction.signals import DWELL, PURCHASE, REFUND, Signals
from sidecart.models.shop import Click, Engagement, Lesson, Order, Refund

_SHOPPERS, _VERDICTS = 1 << 19, 1 << 18  # How many of the latest are remembered.
_BACKLOG = 32  # Earlier purchases learned when a shopper gives a first verdict.
_SILENT_SALE = 0.2  # What a purchase counts for as a verdict of zero.
_DOUBT = 2.0  # Every item starts with this many verdicts of zero.
_MOST_WEIGHT = 500.0  # Beyond this, old verdicts and sales fade, so an item can recover.


def _verdicts(lesson: Lesson) -> Iterator[tuple[str, str, float]]:
    """(item, signal, value)"""
    event = lesson.event
    if isinstance(event, Click) and event.dwell > 0:
        yield event.item_id, DWELL, event.dwell
    elif isinstance(event, Engagement):
        yield event.item_id, event.signal, event.value
    elif isinstance(event, Refund):
        whole = (item for order in lesson.before.past.orders if order.id == event.order_id for item in order.items)
        yield from ((item, REFUND, 0.0) for item in event.items or whole)


class SatisfactionLearner(Parts):
    """Models only shoppers who have given a verdict, so a shop that sends none pays just for counting its sales."""

    def __init__(self, settings: SatisfactionSettings | None = None) -> None:
        self.settings = settings or SatisfactionSettings()
        self._posterior, self._signals = Posterior(self.settings), Signals(self.settings.best_rating)
        self._shoppers, self._given = RecentNames("shoppers", _SHOPPERS), RecentNames("verdicts", _VERDICTS)
        self._repeats = Table(LEARNER_ONLY + "repeats")  # By row of `_given`.
        self._tally = Table(LEARNER_ONLY + "tally", (2,))  # By item: weight, and weighted score.
        self._parts = [
            self._posterior,
            self._signals,
            self._shoppers,
            self._given,
            self._repeats,
            self._tally,
        ]

    def learn(self, lessons: Iterable[Lesson], row_of: Callable[[str], int]) -> np.ndarray:
        """Returns the rows whose standing changed."""
        outcomes, repeats, sales = [], [], []
        for lesson in lessons:
            user, bought = self._shoppers.find(lesson.user_id), []
            if isinstance(lesson.event, Order):
                bought = [row_of(item) for item in lesson.event.items]
                sales += bought
            for item, signal, value in _verdicts(lesson):
                if user is None:
                    user = self._enrol(lesson.user_id)
                    earlier = [item for order in lesson.before.past.orders[-_BACKLOG:] for item in order.items]
                    bought = [row_of(item) for item in dict.fromkeys(earlier[-_BACKLOG:])]
                outcomes.append((user, row_of(item), signal, value))
                repeats.append(self._count(f"{lesson.user_id}\0{item}\0{signal}"))
            if user is not None:
                outcomes += [(user, item, PURCHASE, 0.0) for item in bought]
                repeats += [1.0] * len(bought)
        seen = self._signals.evidence(outcomes)
        # The weights of one shopper's repeated verdicts add up to less than two, so nobody sinks an item alone.
        seen = seen._replace(score_weight=seen.score_weight / np.square(repeats))
        self._tally.grow(max(seen.items.max(initial=-1), max(sales, default=-1)) + 1)
        self._posterior.learn(seen, len(self._tally), self.settings.update_sweeps)
        return self._restate(seen, np.array(sales, np.int64))

    def standing(self, rows: np.ndarray) -> np.ndarray:
        """Around 0, in the units of scores."""
        self._tally.grow(rows.max(initial=-1) + 1)
        weights, totals = self._tally.rows[rows].T
        return totals / (weights + _DOUBT)

    def forget_shopper(self, user_id: str) -> None:
        if (row := self._shoppers.find(user_id)) is not None:
            self._posterior.users.clear(row)

    def forget_items(self, rows: np.ndarray) -> None:
        """For rows that are about to stand for other items."""
        for table in (self._tally, self._posterior.items):
            table.clear(rows)

    def _enrol(self, user_id: str) -> int:
        row = self._shoppers.add(user_id)
        self._posterior.users.clear(row)
        return row

    def _count(self, verdict: str) -> float:
        row = self._given.find(verdict)
        if row is None:
            self._repeats.clear(row := self._given.add(verdict))
        self._repeats.rows[row] += 1
        self._repeats.touch(row)
        return float(self._repeats.rows[row])

    def _restate(self, seen: Evidence, sales: np.ndarray) -> np.ndarray:
        # The model alone expects any buyer to be pleased, so by it an item's first refund could count in its favour.
        expected = self._posterior.forecast(seen.users, seen.items).score if len(seen.users) else 0
        scores = (seen.score + expected) / 2
        rows, at = np.unique(np.append(seen.items, sales), return_inverse=True)
        weights, totals = self._tally.rows[rows].T
        weights = weights + np.bincount(at, np.append(seen.score_weight, np.full(len(sales), _SILENT_SALE)), len(rows))
        totals = totals + np.bincount(at[: len(scores)], seen.score_weight * scores, len(rows))
        self._tally.put(rows, np.column_stack([weights, totals]) / np.maximum(weights / _MOST_WEIGHT, 1)[:, None])
        return rows[totals != 0]
