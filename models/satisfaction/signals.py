"""Puts ratings, refunds, dwell and any other engagement on one scale, where 0 is ordinary and 1 is a usual spread."""

import math
from collections.abc import Sequence

import numpy as np

from sidecart.models.satisfaction.inference import Observations
from sidecart.models.satisfaction.scores import DWELL, EXTREME, PURCHASE, RATING, REFUND, REFUND_SCORE, rating_score
from sidecart.models.tables.groups import TableGroup
from sidecart.models.tables.ids import IdMap, hashed
from sidecart.models.tables.records import Records

_DWELL_WEIGHT = 0.2  # Time on a page says less than a rating or a refund.


class SignalScaler(TableGroup):
    """Ratings have a fixed meaning. Amounts (hours, plays, seconds) are logged, and compared with those seen so far."""

    def __init__(self, best_rating: float) -> None:
        self._best_rating = best_rating
        self._names = IdMap("signals", reserved=0)
        self._sums = Records("signal_sums", np.float64, (3,), size=0)  # Count, sum and sum of squares.
        super().__init__(self._names, self._sums)

    def scores(self, signal: str, values: np.ndarray) -> np.ndarray:
        """Raw values of a signal as scores. Amounts also count towards what is ordinary for their signal."""
        if signal == REFUND:
            return np.full(len(values), REFUND_SCORE)
        if signal == RATING:
            return rating_score(values, self._best_rating)
        count, total, squares = self._observe(signal, values)
        # The 1 keeps the first few values from looking extreme.
        standard = (_logged(values) - total / count) / math.sqrt((1 + max(squares - total**2 / count, 0)) / count)
        return np.clip(standard, -EXTREME, EXTREME)

    def observations(self, outcomes: Sequence[tuple]) -> Observations:
        """From (user row, item row, signal, value)."""
        users, items, signals, values = zip(*outcomes, strict=True) if outcomes else ((),) * 4
        amounts = np.array(values, float)
        if not np.isfinite(amounts).all():
            raise ValueError(f"values must be finite, not {amounts[~np.isfinite(amounts)][0]}")
        places: dict[str, list[int]] = {}
        for place, signal in enumerate(signals):
            places.setdefault(signal, []).append(place)
        bought, score, weight = np.zeros((3, len(amounts)))
        bought[places.pop(PURCHASE, [])] = 1
        for signal, at in places.items():
            score[at], weight[at] = self.scores(signal, amounts[at]), _DWELL_WEIGHT if signal == DWELL else 1
        return Observations(np.array(users, np.int64), np.array(items, np.int64), bought, bought, score, weight)

    def _observe(self, signal: str, values: np.ndarray) -> np.ndarray:
        """Adds the values to their signal's sums, and returns those."""
        self._sums.grow((row := self._names.row(hashed(signal))) + 1)
        self._sums.put(row, self._sums.rows[row] + np.vander(_logged(values), 3, increasing=True).sum(axis=0))
        return self._sums.rows[row]


def _logged(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.log1p(np.abs(values))
