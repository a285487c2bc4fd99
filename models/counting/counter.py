"""Decides what each event adds to the counts: nothing if it has been learned, and little if its shopper has had a say.

Three ledgers keep track. `events` has every order, refund and engagement. `purchases` has how often each shopper has
bought each product and group. `clicks` has each shopper's latest view and cart of each item. The last two also have
the pairs that a shopper has been counted for, so a shopper adds at most 1 to a link's `viewed` and 2 to `after`.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import TypeVar

import numpy as np
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from sidecart.models.catalogue.catalogue import Catalogue
from sidecart.models.counting.clicks import CLICK_WEIGHTS, NEW_CLICK, NEW_PAIR, count_clicks
from sidecart.models.counting.graph import Graph
from sidecart.models.counting.ledger import Ledger
from sidecart.models.counting.orders import LINE, PERIOD_MS, count_order
from sidecart.models.guests import is_placeholder
from sidecart.models.shop import DAY_MS, Click, EngagementFact, Order, RefundFact, Visit
from sidecart.models.tables.history import NO_ORDERS, OrderRows, pack
from sidecart.models.tables.layout import CLICKED_ONLY

EVENTS, PURCHASES, CLICKS = 50_000_000, 16_000_000, 8_000_000  # The ledgers' capacities, at about 30 bytes an entry.
_LONG_LOG = 45  # Clicks. It must be below the 50 views that a shopper's state holds.
_CRAWLER_MS = 90_000  # A shopper who fills a long log in this time is no person.
# Two clicks are paired if they are this close in time. So are two short orders, line by line.
_CLICKS_PAIRED_MS, _ORDERS_PAIRED_MS, _SHORT_ORDER = 600_000, 14 * DAY_MS, 4
_LONG_ORDER = 4  # Lines, of which few are in sorted order by chance.
_MOST_PAIRED = 6  # On either side.
_WEEK_SECONDS = 7 * DAY_MS // 1000
_HABIT_SHARE = 0.25  # An item in more of a shared id's orders than this is one person's habit, or a bot's.
_BATCH = 200  # Clicks and pairs that are counted together.
_CHECKSUM = 1 << 52  # Exact as a float.
_PURCHASE, _VIEW, _CART, _VIEWED_PAIR, _SEQUENCE = range(5)

Timed = TypeVar("Timed", Click, Order)
_time = attrgetter("ts")


class EventCounter:
    def __init__(self, graph: Graph, catalogue: Catalogue) -> None:
        self._graph, self._model, self._clock, self._catalogue = graph, graph.model, graph.clock, catalogue
        self.events = Ledger("ledger", EVENTS)
        self.purchases, self.clicks = Ledger("purchases", PURCHASES), Ledger("clicks", CLICKS)
        self.ledgers = self.events, self.purchases, self.clicks
        self._model.tables += [table for ledger in self.ledgers for table in ledger.tables]
        self._line_of = np.zeros(0, np.int32)
        self._new_clicks: list[tuple[int, float, float, bool, float]] = []
        self._new_pairs: list[tuple[int, int, bool]] = []

    def admit(self, user_id: str, event: Order | RefundFact | EngagementFact) -> bool:
        """Says whether the event is new, and tallies it if so."""
        key, seconds = _event_key(user_id, event), event.ts // 1000
        if seconds <= self.events.horizon or self.events.enter([key], seconds, self._clock.seconds)[0][0]:
            return False
        shop = self._model.shop.rows[0]
        shop["refunds"] += isinstance(event, RefundFact)
        if isinstance(event, Order):
            seed = xxh32_intdigest(f"{user_id}\n{event.id}".encode(errors="replace"))
            checksum = sum(xxh32_intdigest(item.encode(errors="replace"), seed) for item in event.items)
            shop["checksum"] = (int(shop["checksum"]) + checksum) % _CHECKSUM
            shop["orders"] += 1
            shop["lines"] += len(event.items)
            if len(event.items) >= _LONG_ORDER:
                shop["long_orders"] += 1
                shop["sorted_orders"] += _is_sorted(event.items)
        self._model.shop.changed[0] = True
        return True

    def has_admitted(self, user_id: str, order: Order) -> bool:
        return order.ts // 1000 <= self.events.horizon or _event_key(user_id, order) in self.events

    def count_order(self, user_id: str, order: Order, rows: list[int], others: OrderRows) -> list[int]:
        """`rows` are the order's products, and `others` the shopper's other orders. Returns the rows that counted."""
        shopper, seconds = _shopper_hash(user_id), order.ts // 1000
        self._clock.observe_order(shopper, order.ts)
        nodes = [*rows, *self._groups(rows)]
        found = self.purchases.enter(
            [_key(shopper, _PURCHASE, row) for row in nodes], seconds, self._clock.seconds, True
        )
        learned, most = dict(zip(nodes, found, strict=True)), self._model.settings.habit_purchases
        week = seconds // _WEEK_SECONDS
        rows = [row for row in rows if learned[row][0] < most or learned[row][1] // _WEEK_SECONDS < week]
        self._count_lines(order.ts, rows, learned, others)
        if len(order.items) <= _SHORT_ORDER:
            self._pair_orders(shopper, order, others.orders)
        return rows

    def count_guest_order(self, user_id: str, order: Order, rows: list[int], others: Sequence[Order]) -> list[int]:
        """For an id that many people share: the order is counted as that of a shopper who has no other."""
        self._clock.observe_order(_shopper_hash(f"{user_id}\n{order.id}"), order.ts)
        if not is_placeholder(user_id):
            bought = Counter(item for other in others for item in other.items)
            habits = self._catalogue.products(
                [item for item in order.items if bought[item] > _HABIT_SHARE * len(others)]
            )
            rows = [row for row in rows if row not in habits]
        self._count_lines(order.ts, rows, {}, NO_ORDERS)
        return rows

    def count_click(self, user_id: str, click: Click, before: Visit) -> bool:
        """Says whether this is the shopper's latest such click on the item. Counts follow at the next `flush`."""
        seconds, viewing = click.ts // 1000, click.kind == "view"
        if click.kind == "uncart" or seconds <= self.clicks.horizon or _is_crawling(click, before):
            return False
        self._flush_if_full()
        shopper = _shopper_hash(user_id)
        log = before.views if viewing else before.cart_moves
        # A long log may have dropped this click's neighbours, so a resend would be paired with others than before.
        near = _around(log, click.ts, _CLICKS_PAIRED_MS) if len(log) < _LONG_LOG or click.ts >= log[0].ts else ()
        near = [other for other in near if other.kind == click.kind and other.item_id != click.item_id]
        row, *rows = self._catalogue.products([click.item_id, *(other.item_id for other in near)], CLICKED_ONLY)
        if not row:
            return False
        pairs = [
            (r, row) if (r < row if viewing else other < click) else (row, r)
            for other, r in zip(near, rows, strict=True)
            if r not in (0, row)
        ]
        keys = [_key(shopper, _VIEWED_PAIR if viewing else _SEQUENCE, *pair) for pair in pairs]
        keys.append(_key(shopper, _VIEW if viewing else _CART, row))
        *counted, (times, latest) = self.clicks.enter(keys, seconds, self._clock.seconds)
        self._new_pairs += [(*pair, viewing) for pair, (before, _) in zip(pairs, counted, strict=True) if not before]
        if times and latest >= seconds:
            return False
        self._clock.observe(shopper, click.ts)
        day, replaces = self._clock.day_of(1000 * seconds), self._clock.day_of(1000 * latest)
        self._new_clicks.append((row, CLICK_WEIGHTS[click.kind], day, not times, replaces))
        return True

    def flush(self) -> None:
        """Counts the clicks and pairs that have gathered."""
        if self._new_clicks or self._new_pairs:
            with self._graph.counts(2 * len(self._new_pairs)) as counts:
                count_clicks(counts, np.array(self._new_clicks, NEW_CLICK), np.array(self._new_pairs, NEW_PAIR))
            self._new_clicks, self._new_pairs = [], []

    def _flush_if_full(self) -> None:
        if len(self._new_clicks) + len(self._new_pairs) >= _BATCH:
            self.flush()

    def forget(self, user_id: str) -> None:
        """Drops the entries that could show which items a shopper had to do with."""
        shopper = _shopper_hash(user_id)
        for ledger in (self.purchases, self.clicks):
            ledger.forget(shopper << 32, (shopper + 1) << 32)

    def _groups(self, rows: list[int]) -> list[int]:
        """The products' types and categories, in the order of their lines."""
        nodes = self._model.nodes.rows
        return [*filter(None, dict.fromkeys([*nodes["type"][rows].tolist(), *nodes["category"][rows].tolist()]))]

    def _count_lines(self, ts: int, rows: list[int], learned: dict[int, list[int]], others: OrderRows) -> None:
        nodes = [*rows, *self._groups(rows)]
        lines = np.zeros(len(nodes), LINE)
        types, categories = (self._model.nodes.rows[field][rows].tolist() for field in ("type", "category"))
        finest = {*rows, *(type_ or category for type_, category in zip(types, categories, strict=True))}
        lines["row"], lines["is_finest"] = nodes, [row in finest for row in nodes]
        if learned and nodes:
            lines["learned"], seconds = np.array([learned[row] for row in nodes]).T
            lines["latest"] = seconds * 1000 // PERIOD_MS
        if len(self._line_of) < len(self._model.nodes):
            self._line_of = np.zeros(2 * len(self._model.nodes), np.int32)
        with self._graph.counts(len(nodes)) as counts:
            if nodes:
                count_order(
                    counts, np.frombuffer(pack(ts, rows), np.int64), lines, len(rows), others.stream(), self._line_of
                )

    def _pair_orders(self, shopper: int, order: Order, others: Sequence[Order]) -> None:
        """What a shopper comes back for soon after a short order goes with that order."""
        pairs: list[tuple[int, int]] = []
        own = self._catalogue.products(order.items)
        for other in _around(others, order.ts, _ORDERS_PAIRED_MS):
            if len(other.items) <= _SHORT_ORDER:
                theirs = self._catalogue.products(other.items)
                first, second = (theirs, own) if other < order else (own, theirs)
                pairs += [(a, b) for a in first for b in second if a and b and b not in first]
        if pairs:
            keys = [_key(shopper, _SEQUENCE, *pair) for pair in pairs]
            counted = self.purchases.enter(keys, order.ts // 1000, self._clock.seconds)
            self._new_pairs += [(*pair, False) for pair, (before, _) in zip(pairs, counted, strict=True) if not before]
            self._flush_if_full()


def _event_key(user_id: str, event: Order | RefundFact | EngagementFact) -> int:
    return _hash(f"{len(user_id)}:{user_id}{_identity(event)}")


def _identity(event: Order | RefundFact | EngagementFact) -> str:
    """What makes two events one: their id, or with none, what they say."""
    if isinstance(event, Order):
        return f"order:{event.id}"
    if isinstance(event, RefundFact):
        return f"refund:{event.id or (event.order_id or event.ts, sorted(event.items))}"
    return f"engagement:{event.id or (event.ts, event.item_id, event.signal, event.value)}"


def _is_sorted(items: tuple[str, ...]) -> bool:
    """As text or as numbers."""
    return list(items) in (sorted(items), sorted(items, key=lambda item: (len(item), item)))


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace")) >> 1


def _shopper_hash(user_id: str) -> int:
    return (_hash(user_id) >> 33) + 1


def _key(shopper: int, kind: int, row: int, other_row: int = 0) -> int:
    """The shopper is in the high half, so that an erasure can find their entries."""
    return shopper << 32 | (8 * row + kind + other_row * 0x9E3779B1) & 0xFFFFFFFF


def _around(log: Sequence[Timed], ts: int, within: int) -> Sequence[Timed]:
    """The events of a sorted log that are near a time, earlier or later."""
    at = bisect_left(log, ts, key=_time)
    first = bisect_left(log, ts - within, max(at - _MOST_PAIRED, 0), at, key=_time)
    return log[first : bisect_right(log, ts + within, at, min(at + _MOST_PAIRED, len(log)), key=_time)]


def _is_crawling(click: Click, before: Visit) -> bool:
    if len(before.views) + len(before.cart_moves) < _LONG_LOG:
        return False
    first, last = click.ts - _CRAWLER_MS, click.ts + _CRAWLER_MS
    near = (
        bisect_right(log, last, key=_time) - bisect_left(log, first, key=_time)
        for log in (before.views, before.cart_moves)
    )
    return sum(near) >= _LONG_LOG
