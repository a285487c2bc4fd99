"""The shop's "now", by which counts decay and items fall idle.

It is the latest time that CLOCK_QUORUM different shoppers have reached. That follows from the set of events alone, so
neither their order nor one shopper's wrong dates can move it. Until there are that many shoppers it stands at day 0.
"""

import numpy as np

from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.layout import CLOCK_QUORUM
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records

_LANDMARK_DAYS = 2400  # The landmark moves on in steps of 40 half-lives, long before a float32 would overflow.
_NOBODY, _SEVERAL = 0, 0xFFFF


class Clock:
    def __init__(self, model: Model) -> None:
        self._model = model
        # Who ordered on each day since 1970: _NOBODY, _SEVERAL, or a short hash of that day's only buyer.
        self.trading_days = Records(LEARNER_ONLY + "buyers_by_day", np.uint16)
        self.reload()

    def reload(self) -> None:
        """To be called once the model has been loaded."""
        shop = self._model.shop.rows[0]
        latest = zip(shop["latest_shoppers"].tolist(), shop["latest_days"].tolist(), strict=True)
        self._latest = {shopper: day for shopper, day in latest if shopper}
        self._origin, self._moved, self._new_trading_day = float(shop["origin"]), False, False
        self.seconds = self._in_seconds(shop["now"])  # "Now", since 1970.

    def _in_seconds(self, day: float) -> int:
        return int((day + self._origin) * DAY_MS / 1000)

    def day_of(self, ts: int) -> float:
        return ts / DAY_MS - self._origin

    def observe(self, shopper: int, ts: int) -> None:
        """`shopper` is a hash other than 0. The tables show the change after the next `store`."""
        latest, day = self._latest, self.day_of(ts)
        if shopper not in latest and len(latest) == CLOCK_QUORUM:
            earliest = min(latest, key=latest.__getitem__)
            if latest[earliest] >= day:
                return
            del latest[earliest]
        if shopper not in latest or latest[shopper] < day:
            latest[shopper], self._moved = day, True

    def observe_order(self, shopper: int, ts: int) -> None:
        self.observe(shopper, ts)
        self.trading_days.grow((date := ts // DAY_MS) + 1)
        buyer, noted = shopper % (_SEVERAL - 1) + 1, int(self.trading_days.rows[date])
        if noted not in (buyer, _SEVERAL):
            self.trading_days.put(date, buyer if noted == _NOBODY else _SEVERAL)
            self._moved = self._new_trading_day = True

    def store(self) -> None:
        if not self._moved:
            return
        shop, count = self._model.shop.rows[0], len(self._latest)
        shop["latest_shoppers"][:count], shop["latest_days"][:count] = [*self._latest], [*self._latest.values()]
        before = float(shop["now"])
        now = shop["now"] = max(before, min(self._latest.values())) if count == CLOCK_QUORUM else before
        self.seconds = self._in_seconds(now)
        if (step := (now - shop["landmark"]) // _LANDMARK_DAYS * _LANDMARK_DAYS) > 0:
            self._move_landmark(step)
        shop["landmark_decay"] = 2 ** ((shop["landmark"] - now) / 60)
        if self._new_trading_day or int(now + self._origin) != int(before + self._origin):
            traded = self._days_of_trade(until=int(now + self._origin))
            if len(traded) > (idle_days := self._model.settings.item_idle_days):
                shop["idle_before"] = traded[-idle_days - 1] - self._origin
        self._model.shop.changed[0], self._moved, self._new_trading_day = True, False, False

    def _days_of_trade(self, until: int) -> np.ndarray:
        """Idleness is counted in these days, so that a gap in the log ages nothing.

        Of the days on which a shopper was the only buyer, just the first counts. So one account can't fill a gap.
        """
        buyers = self.trading_days.rows[: until + 1]
        days = np.flatnonzero(buyers)
        _, first_of_each = np.unique(buyers[days], return_index=True)
        return np.union1d(days[first_of_each], days[buyers[days] == _SEVERAL])

    def _move_landmark(self, days: float) -> None:
        shop, links, factor = self._model.shop.rows[0], self._model.links, 2 ** (-days / 60)
        shop["landmark"] += days
        shop["recent"] *= factor
        links.changed |= links.rows["recent"] != 0
        links.rows["recent"] *= factor
