"""Decides what each event adds to the counts, so that no shopper and no order can outweigh the rest."""

from bisect import bisect_right
from operator import attrgetter

import numpy as np
from xxhash import xxh32_intdigest

from sidecart.models.counting.catalogue import Catalogue
from sidecart.models.counting.clock import DAY
from sidecart.models.counting.counts import LINE, count_clicks, count_order
from sidecart.models.counting.ledger import Ledger
from sidecart.models.ranking.history import NO_HISTORY, History, history
from sidecart.models.shop import Click, Order, Past, Refund, Visit
from sidecart.models.tables.layout import SLOW_DAYS, Counts
from sidecart.models.tables.links import MOST_SLOTS
from sidecart.models.tables.model import Model

_BOT_ORDERS = 50  # In a day.
_BOT_CLICKS, _BOT_CLICKS_MS = 90, 180_000
_VISIT_MS, _VIEWS_PAIRED, _CARTS_PAIRED = 1_800_000, 3, 4
_CLICK_BATCH = 100  # Numbers. Each is given room for a whole table of links.
_REBASE_HALF_LIVES = 40  # Long before float32 would overflow.
_CHECKSUM = 1 << 52  # Exact as a float.
_time = attrgetter("ts")


class Intake:
    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.model, self.catalogue = model, catalogue
        self.ledger = Ledger()
        self._memo_key = object()
        self._line_of = np.zeros(0, np.int32)
        self._clicks: list[int] = []

    def counts(self, nodes: int = 0) -> Counts:
        """With room for this many nodes to grow. Call `Model.grow` after writing."""
        model = self.model
        room = len(model.links) + 2 * MOST_SLOTS * nodes
        (partners, reassigned), (links, changed) = model.partners.reserve(room), model.links.reserve(room)
        return Counts(
            model.shop.rows, model.nodes.rows, partners, links, self.catalogue.stale.rows, changed, reassigned
        )

    def history(self, past: Past) -> History:
        found = past.memos[self._memo_key] = history(
            past.orders, self.model.names, past.memos.get(self._memo_key, NO_HISTORY)
        )
        return found

    def admit(self, user_id: str, order: Order, before: Visit) -> bool:
        """Tallies the order if it is new, and says whether to learn from it."""
        shop = self.model.shop.rows[0]
        if not self.ledger.enter(user_id, "order:" + order.id, int(shop["orders"] + shop["refunds"])):
            return False
        shop["orders"] += 1
        shop["lines"] += len(order.items)
        seed = xxh32_intdigest(f"{user_id}\n{order.id}".encode(errors="replace"))
        checksum = sum(xxh32_intdigest(item.encode(errors="replace"), seed) for item in order.items)
        shop["checksum"] = (int(shop["checksum"]) + checksum) % _CHECKSUM
        self.model.shop.changed[0] = True
        orders = before.past.orders
        return bool(order.items) and not (len(orders) >= _BOT_ORDERS and order.ts - orders[-_BOT_ORDERS].ts < DAY)

    def order(self, packed: bytes, rows: list[int], paid: tuple[float, ...], past: History) -> None:
        prices = self.model.nodes.rows["price"]
        for row, price in zip(rows, paid, strict=False):
            if 0 < price < 1e12 and not prices[row]:
                prices[row] = price
        if len(self._line_of) < len(prices):
            self._line_of = np.zeros(2 * len(prices), np.int32)
        stream = np.frombuffer(packed, np.int64)
        counts = self.counts(2 * len(rows) + 8)
        count_order(counts, stream, past.stream(), np.zeros(2 * len(rows), LINE), self._line_of)
        self._settle()

    def heeds(self, click: Click, before: Visit) -> bool:
        """Only a shopper's first view and first cart of an item count, and none that come faster than a person's."""
        views, moves, kind, item = before.views, before.moves, click.kind, click.item_id
        alike = views if kind == "view" else moves
        if kind == "uncart" or [old for old in alike if old.item_id == item and old.kind == kind]:
            return False
        since = click.ts - _BOT_CLICKS_MS
        hurried = (len(log) - bisect_right(log, since, key=_time) for log in (views, moves))
        return len(views) + len(moves) < _BOT_CLICKS or sum(hurried) < _BOT_CLICKS

    def click(self, click: Click, before: Visit) -> None:
        item, viewing = click.item_id, click.kind == "view"
        if viewing:
            since = click.ts - _VISIT_MS
            earlier = [old.item_id for old in before.latest(_VIEWS_PAIRED) if old.kind == "view" and old.ts > since]
        else:
            earlier = list(before.cart[-_CARTS_PAIRED:])
        rows = self.catalogue.rows([*dict.fromkeys([item, *earlier])])
        self._clicks += click.ts, viewing, len(rows), *rows
        if len(self._clicks) >= _CLICK_BATCH:
            self.flush()

    def flush(self) -> None:
        """Counts the clicks that have gathered."""
        if self._clicks:
            count_clicks(self.counts(2 * len(self._clicks)), np.array(self._clicks, np.int64))
            self._clicks.clear()
            self._settle()

    def admit_refund(self, user_id: str, refund: Refund) -> bool:
        """Tallies the refund, and says whether it is new."""
        shop = self.model.shop.rows[0]
        new = self.ledger.enter(user_id, "refund:" + refund.id, int(shop["orders"] + shop["refunds"]))
        shop["refunds"] += new
        self.model.shop.changed[0] |= new
        return new

    def _settle(self) -> None:
        model = self.model
        shop = model.shop.rows[0]
        model.shop.changed[0] = True
        if shop["used"] > len(model.links):
            model.grow()
        if shop["clock"] - shop["landmark"] > _REBASE_HALF_LIVES * SLOW_DAYS:
            shop["landmark"] += _REBASE_HALF_LIVES * SLOW_DAYS
            shop["slow"] *= 0.5**_REBASE_HALF_LIVES
            model.links.rows["recent"] *= 0.5**_REBASE_HALF_LIVES
            model.links.changed[:] = True
