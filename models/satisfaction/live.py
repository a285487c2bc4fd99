"""Satisfaction in the pipeline: events go in, and a score for each item comes out.

Feedback is a refund, a rating, a dwell time or any other engagement. An item's score is the mean satisfaction of the
shoppers who gave feedback on it: half what each said, and half what the model then expects of them. Purchases that
drew no feedback pull it towards zero, so ten refunds in a thousand sales hardly count and ten in twenty do.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from sidecart.models.satisfaction.inference import Observations
from sidecart.models.satisfaction.posterior import Posterior, SatisfactionSettings
from sidecart.models.satisfaction.scores import DWELL, PURCHASE, REFUND
from sidecart.models.satisfaction.signals import SignalScaler
from sidecart.models.shop import Click, EngagementFact, Order, RefundFact, TrainingEvent
from sidecart.models.tables.groups import TableGroup
from sidecart.models.tables.ids import IdMap, hashed
from sidecart.models.tables.records import Records

_SHOPPERS, _FEEDBACK = 1 << 19, 1 << 18  # How many of the latest are remembered.
_EARLIER_PURCHASES = 32  # How many are learned when a shopper first gives feedback.
_PURCHASE_WEIGHT = 0.2  # A purchase counts as feedback with a score of zero, at this weight.
_PRIOR_WEIGHT = 2.0  # Every item starts with this much feedback with a score of zero.
_MOST_WEIGHT = 500.0  # Beyond this, old feedback and sales fade, so an item can recover.


class RecentIds(TableGroup):
    """Rows for the latest `capacity` ids, kept as hashes. Once it is full, a new id takes the row of the oldest."""

    def __init__(self, name: str, capacity: int) -> None:
        self._ids, self._added, self._capacity = IdMap(name, reserved=0), Records(f"{name}_added", np.int64), capacity
        super().__init__(self._ids, self._added)

    def find(self, name: str) -> int | None:
        return self._ids.rows.get(hashed(name))

    def add(self, name: str) -> int:
        added = int(self._added.rows[0])
        self._ids.assign(row := added % self._capacity, hashed(name))
        self._added.put(0, added + 1)
        return row


def _feedback(training_event: TrainingEvent) -> Iterator[tuple[str, str, float]]:
    """The feedback that an event holds, as (item, signal, value)."""
    event = training_event.event
    if isinstance(event, Click) and event.dwell > 0:
        yield event.item_id, DWELL, event.dwell
    elif isinstance(event, EngagementFact):
        yield event.item_id, event.signal, event.value
    elif isinstance(event, RefundFact):
        whole = (
            item for order in training_event.before.past.orders if order.id == event.order_id for item in order.items
        )
        yield from ((item, REFUND, 0.0) for item in event.items or whole)


class SatisfactionLearner(TableGroup):
    """Models only shoppers who have given feedback, so a shop that sends none pays just for counting its sales."""

    def __init__(self, settings: SatisfactionSettings | None = None) -> None:
        self.settings = settings or SatisfactionSettings()
        self._posterior, self._signals = Posterior(self.settings), SignalScaler(self.settings.best_rating)
        self._shoppers = RecentIds("shoppers", _SHOPPERS)
        self._given = RecentIds("verdicts", _FEEDBACK)  # Each is a (shopper, item, signal).
        self._repeats = Records("repeats", np.float32, size=0)  # By row of `_given`: how often it was given.
        self._totals = Records("tally", np.float32, (2,), size=0)  # By item: weight, and weighted score.
        super().__init__(self._posterior, self._signals, self._shoppers, self._given, self._repeats, self._totals)

    def learn(self, training_events: Iterable[TrainingEvent], row_of: Callable[[str], int]) -> np.ndarray:
        """Returns the rows whose score changed."""
        outcomes, repeats, sales = [], [], []
        for training_event in training_events:
            user, bought = self._shoppers.find(training_event.user_id), []
            if isinstance(training_event.event, Order):
                bought = [row_of(item) for item in training_event.event.items]
                sales += bought
            for item, signal, value in _feedback(training_event):
                if user is None:
                    user = self._add_shopper(training_event.user_id)
                    orders = training_event.before.past.orders[-_EARLIER_PURCHASES:]
                    earlier = [item for order in orders for item in order.items]
                    bought = [row_of(item) for item in dict.fromkeys(earlier[-_EARLIER_PURCHASES:])]
                outcomes.append((user, row_of(item), signal, value))
                repeats.append(self._count(f"{training_event.user_id}\0{item}\0{signal}"))
            if user is not None:
                outcomes += [(user, item, PURCHASE, 0.0) for item in bought]
                repeats += [1.0] * len(bought)
        seen = self._signals.observations(outcomes)
        # The weights of one shopper's repeated feedback add up to less than two, so nobody sinks an item alone.
        seen = seen._replace(score_weight=seen.score_weight / np.square(repeats))
        self._totals.grow(max(seen.items.max(initial=-1), max(sales, default=-1)) + 1)
        self._posterior.learn(seen, len(self._totals), self.settings.update_sweeps)
        return self._accumulate(seen, np.array(sales, np.int64))

    def item_scores(self, rows: np.ndarray) -> np.ndarray:
        """Around 0, in the units of scores."""
        self._totals.grow(rows.max(initial=-1) + 1)
        weights, totals = self._totals.rows[rows].T
        return totals / (weights + _PRIOR_WEIGHT)

    def item_factors(self, rows: np.ndarray) -> np.ndarray:
        """(rows, dimensions). A shopper's score for an item rises with the dot product of these and their own."""
        return self._posterior.items.gaussians(rows).mean[: self.settings.dimensions].T

    def forget_shopper(self, user_id: str) -> None:
        if (row := self._shoppers.find(user_id)) is not None:
            self._posterior.users.upsert(row, 0)

    def forget_items(self, rows: np.ndarray) -> None:
        """Clears rows that are about to stand for other items."""
        for table in (self._totals, self._posterior.items):
            table.upsert(rows, 0)

    def _add_shopper(self, user_id: str) -> int:
        row = self._shoppers.add(user_id)
        self._posterior.users.upsert(row, 0)
        return row

    def _count(self, feedback: str) -> float:
        """How many times this feedback has now been given."""
        row = self._given.find(feedback)
        if row is None:
            self._repeats.upsert(row := self._given.add(feedback), 0)
        self._repeats.put(row, self._repeats.rows[row] + 1)
        return float(self._repeats.rows[row])

    def _accumulate(self, seen: Observations, sales: np.ndarray) -> np.ndarray:
        """Adds feedback and sales to the items' totals, and returns the rows whose score changed."""
        # The model alone expects any buyer to be pleased, so by it an item's first refund could count in its favour.
        expected = self._posterior.predict(seen.users, seen.items).score if len(seen.users) else 0
        scores = (seen.score + expected) / 2
        rows, at = np.unique(np.append(seen.items, sales), return_inverse=True)
        weights, totals = self._totals.rows[rows].T
        added = np.append(seen.score_weight, np.full(len(sales), _PURCHASE_WEIGHT))
        weights = weights + np.bincount(at, added, len(rows))
        totals = totals + np.bincount(at[: len(scores)], seen.score_weight * scores, len(rows))
        self._totals.put(rows, np.column_stack([weights, totals]) / np.maximum(weights / _MOST_WEIGHT, 1)[:, None])
        return rows[totals != 0]
