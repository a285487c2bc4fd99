"""Lets the counting kernels write to a model's tables, which they can't grow for themselves."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sidecart.models.counting.clock import Clock
from sidecart.models.counting.decay import LEAD_DAYS, MOST_DEFERRED, add_due
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables.layout import DEFERRED, Counts
from sidecart.models.tables.links import MOST_SLOTS
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records


class Graph:
    """The co-purchase graph, as the learner holds it."""

    def __init__(self, model: Model) -> None:
        self.model, self.clock = model, Clock(model)
        self.stale = Records(LEARNER_ONLY + "stale", np.bool_)  # By node: changed since the last refresh.
        self.deferred = Records(LEARNER_ONLY + "deferred", DEFERRED, size=0)
        model.by_node.append(self.stale)
        model.tables += [self.stale, self.deferred, self.clock.trading_days]
        self._next_due = -np.inf  # No deferred weight is due before this day.

    @contextmanager
    def counts(self, nodes: int) -> Iterator[Counts]:
        """The arrays, with the clock up to date and room for this many nodes to gain links."""
        model = self.model
        self.clock.store()
        room = len(model.links) + 2 * MOST_SLOTS * nodes
        (partners, reassigned), (links, changed) = model.partners.reserve(room), model.links.reserve(room)
        deferred, shop = self.deferred.reserve(MOST_DEFERRED)[0][:MOST_DEFERRED], model.shop.rows[0]
        counts = Counts(
            model.shop.rows, model.nodes.rows, partners, links, deferred, self.stale.rows, changed, reassigned
        )
        unchanged = int(shop["deferred"])
        if unchanged and shop["now"] >= self._next_due:
            add_due(counts)
            unchanged, self._next_due = 0, np.inf
        yield counts
        model.shop.changed[0] = True
        if shop["used_slots"] > len(model.links):
            model.grow()
        if (waiting := int(shop["deferred"])) > unchanged:
            self.deferred.grow(waiting)
            self.deferred.changed[unchanged:waiting] = True
            self._next_due = min(self._next_due, deferred["day"][unchanged:waiting].min() - LEAD_DAYS)
