"""One shopper's state: the newest events of each kind.

The state depends on which events have arrived, not on their order or on how often each arrived. Every log keeps
"the newest so many" under a total order, and the rest (the cart, the latest event) follows from the logs.

What no longer fits in a log goes to the shopper's archive, which no list is made from. It is there so that a flood of
bad events can be undone, and so that an erasure finds every merged id.
"""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from heapq import merge
from itertools import chain, islice
from math import inf
from operator import attrgetter
from typing import Any, Literal

from msgspec.structs import replace

from sidecart.models.shop import DAY_MS, Click, EngagementFact, Order, Past, RefundFact, Visit
from sidecart.streams.engine.order_log import OrderLog
from sidecart.streams.events.facts import Alias, Fact, MergeFact, ProfileFact

VIEWS = 50
CART_MOVES = 100
ORDERS, ORDER_LINES = 200, 1500
REFUNDS, REFUND_LINES = 50, 200
ENGAGEMENTS = 50
ALIASES = 100
JOURNAL = 100
CART_DAYS = 30.0

Logged = Click | Order | RefundFact | EngagementFact
Ordered = dict[Literal["order"], Order]  # Stored, the wrapping tells it from a click.
_time, _items = attrgetter("ts"), attrgetter("items")


class Shopper:
    """Logs are sorted, oldest first."""

    def __init__(self, user_id: str) -> None:
        self.user_id = user_id
        self.views: list[Click] = []
        self.cart_moves: list[Click] = []
        # The orders are in one or both of these: a list to change, and a snapshot of it that can be packed.
        self._orders: list[Order] | None = []
        self._order_log: OrderLog | None = None
        # Whether visits share the snapshot itself, so that packing it frees their orders too.
        self.packs_orders = False
        self.refunds: list[RefundFact] = []
        self.engagements: list[EngagementFact] = []
        self.profile: ProfileFact | None = None
        self.aliases: list[Alias] = []
        self.merged: MergeFact | None = None
        self.lent: MergeFact | None = None  # Of a device: its last customer, who has its events up to that time.
        self.erased = -1  # Events up to this time are refused.
        self.cart: dict[str, Click] = {}  # Each item, with the move that put it there; oldest first.
        # The clicks and orders that have changed the logs since they were saved whole. None if those are not all.
        self.journal: list[Click | Ordered] | None = []
        # The archive is in two parts: what is stored, which is read only when needed, and what has yet to be.
        self.read_archive: Callable[[], list[Fact]] | None = list  # None once the stored part has been taken out.
        self.displaced: list[Fact] = []
        self.caches: dict[object, Any] = {}  # See `Past`.
        self._by_id: dict[str, Logged] | None = None  # All but the orders.
        self._past: Past | None = None
        self._views: tuple[Click, ...] | None = None  # With the next, copies that visits share until the log changes.
        self._moves: tuple[Click, ...] | None = None

    @property
    def orders(self) -> list[Order]:
        if self._orders is None:
            self._orders = list(self.order_log)
        return self._orders

    @property
    def order_log(self) -> OrderLog:
        if self._order_log is None:
            self._order_log = OrderLog(tuple(self.orders))
        return self._order_log

    @order_log.setter
    def order_log(self, log: OrderLog) -> None:
        self._orders, self._order_log = None, log

    def pack_orders(self) -> None:
        """Free the decoded orders, until something needs them again."""
        self.order_log.pack()
        self._orders = None

    def add(self, fact: Logged) -> bool:
        """Take an event in, and say whether it is news."""
        twins = self._twins(fact)
        # Of two events with one id the earlier is the original, whichever came first.
        if any(twin.ts <= fact.ts for twin in twins):
            if fact not in twins:  # The original may turn out to be a bad producer's.
                self.archive(fact)
            return False
        log = self._log_of(fact)
        place = len(log) if not log or log[-1] < fact else bisect_left(log, fact)
        if place < len(log) and log[place] == fact:
            return False
        self._note(fact if isinstance(fact, Click) else {"order": fact} if isinstance(fact, Order) else None)
        newest = self._is_newest_in_cart(fact)
        log.insert(place, fact)
        for twin in twins:
            self._log_of(twin).remove(twin)
            self._drop(twin)
        if isinstance(fact, Order):
            self._order_log = None
        elif event_id := _event_id(fact):
            self._index()[event_id] = fact
        if newest:
            self._step_cart(fact)
        self._trim(log, fact)
        if twins or (not newest and (log is self.cart_moves or log is self.orders)):
            self._rebuild_cart()
        if twins or isinstance(fact, Click):
            self._views = self._moves = None
        if twins or not isinstance(fact, Click):
            self._past = None
        return not twins

    def follow(self, click: Click) -> bool:
        """A short cut through `add` for most events: a new click that is later than all else. Says if this was one."""
        by_id, ts, viewing = self._by_id or self._index(), click.ts, click.kind == "view"
        views, moves, orders, event_id = self.views, self.cart_moves, self.order_log, click.event_id
        if (views and views[-1].ts >= ts) or (moves and moves[-1].ts >= ts) or orders.latest_ts >= ts:
            return False
        if event_id and (event_id in orders.event_ids or by_id.setdefault(event_id, click) is not click):
            return False
        self._note(click)
        if viewing:
            self._views = None
            views.append(click)
            if len(views) > VIEWS:
                self.displaced.append(oldest := views.pop(0))
                by_id.pop(oldest.event_id, None)
        else:
            self._moves = None
            moves.append(click)
            self._step_cart(click)
            if len(moves) > CART_MOVES:
                self._drop(moves.pop(0))
        return True

    def describe(self, profile: ProfileFact) -> None:
        if self.profile is None or _rank(profile) > _rank(self.profile):
            if self.profile:
                self.archive(self.profile)
            self.profile, self._past, self.journal = profile, None, None
        elif profile != self.profile:
            self.archive(profile)

    def adopt(self, alias: Alias) -> None:
        self.aliases = sorted({*self.aliases, alias})
        if len(self.aliases) > ALIASES:
            self.archive(self.aliases.pop(0))

    def archive(self, fact: Fact) -> None:
        """Keep a fact out of the logs. The journal can't record that, so the shopper will be saved whole."""
        self.displaced.append(fact)
        self.journal = None

    def archived(self) -> list[Fact]:
        return [*(self.read_archive() if self.read_archive else ()), *self.displaced]

    def take_events(self) -> list[Fact]:
        """Empty the logs and the archive of all but aliases, and give what they held, oldest first."""
        facts = [*self.facts(), *(fact for fact in self.archived() if not isinstance(fact, Alias))]
        self._forget_logged(inf)
        self._keep_archived(lambda fact: isinstance(fact, Alias))
        return sorted(facts, key=_time)

    def all_aliases(self) -> list[Alias]:
        return [*(fact for fact in self.archived() if isinstance(fact, Alias)), *self.aliases]

    def facts(self) -> Iterator[Fact]:
        yield from self._logged()
        if self.profile:
            yield self.profile

    def erase(self, until: int) -> None:
        """Drop the events and the links to other ids up to a time, and refuse such events from now on."""
        self.erased = until
        self._forget_logged(until)
        self._keep_archived(lambda fact: fact.ts > until)
        self.aliases = [alias for alias in self.aliases if alias.ts > until]
        if self.merged and self.merged.ts <= until:
            self.merged = None
        self.lent = None

    def owner_at(self, ts: int) -> str | None:
        """The other id that this one's events of that time belong to, if there is one."""
        link = self.merged or self.lent
        return link.into if link and (self.merged or ts <= link.ts) else None

    def _keep_archived(self, wanted: Callable[[Fact], bool]) -> None:
        self.displaced, self.read_archive = list(filter(wanted, self.archived())), None

    def _forget_logged(self, until: float) -> None:
        for log in self._logs():
            log[:] = [fact for fact in log if fact.ts > until]
        if self.profile and self.profile.ts <= until:
            self.profile = None
        self._by_id = self._order_log = None
        self._rebuild_cart()
        self._past = self._views = self._moves = self.journal = None
        self.caches = {}

    def latest(self) -> Click | Order | None:
        """The event that the shopper's list answers. At one instant, a view precedes the cart, and that the order."""
        latest: Click | Order | None = None
        for log in (self.views, self.cart_moves, self.orders):
            if log and (latest is None or log[-1].ts >= latest.ts):
                latest = log[-1]
        return latest

    def latest_of(self, types: Container[str]) -> Click | Order | None:
        """As `latest`, among the events of these types."""
        events: list[Click | Order] = []
        for log in (self.views, self.cart_moves):
            events += islice((click for click in reversed(log) if click.kind in types), 1)
        events += self.orders[-1:] if "purchase" in types else ()
        return max(reversed(events), key=_time, default=None)

    def cart_at(self, now: int, cart_days: float) -> tuple[str, ...]:
        """The items carted in the days before `now`. Age is judged when the cart is read, so the logs ignore it."""
        since = now - cart_days * DAY_MS
        if self.cart and next(iter(self.cart.values())).ts < since:
            return tuple(item for item, move in self.cart.items() if move.ts >= since)
        return tuple(self.cart)

    def visit(self, now: int, cart_days: float = CART_DAYS) -> Visit:
        """The shopper as the models see them. A refund or rating dated after `now` is not known yet."""
        if (past := self._past) is None:
            profile = self.profile.attributes if self.profile else {}
            orders = self.order_log if self.packs_orders else self.order_log.decoded()
            past = self._past = Past(orders, tuple(self.refunds), profile, self.caches, tuple(self.engagements))
        if past.refunds and past.refunds[-1].ts > now:
            past = replace(past, refunds=tuple(refund for refund in past.refunds if refund.ts <= now))
        if past.engagements and past.engagements[-1].ts > now:
            past = replace(past, engagements=tuple(each for each in past.engagements if each.ts <= now))
        if self._views is None:
            self._views = tuple(self.views)
        if self._moves is None:
            self._moves = tuple(self.cart_moves)
        return Visit(now, past, self._views, self._moves, self.cart_at(now, cart_days))

    def _logged(self) -> Iterator[Logged]:
        return chain.from_iterable(self._logs())

    def _logs(self) -> tuple[list[Any], ...]:
        return self.views, self.cart_moves, self.orders, self.refunds, self.engagements

    def _index(self) -> dict[str, Logged]:
        if self._by_id is None:
            others: Iterable[RefundFact | EngagementFact] = chain(self.refunds, self.engagements)
            self._by_id = {click.event_id: click for click in chain(self.views, self.cart_moves)}
            self._by_id |= {fact.id: fact for fact in others}
            self._by_id.pop("", None)
        return self._by_id

    def _twins(self, fact: Logged) -> set[Logged]:
        """The logged events that share this one's event id or, among orders, its order id."""
        event_id, order_id = _event_id(fact) or None, fact.id if isinstance(fact, Order) else None
        twins: set[Logged] = {order for order in self.orders if order.id == order_id or order.event_id == event_id}
        if event_id and (twin := self._index().get(event_id)):
            twins.add(twin)
        return twins

    def _log_of(self, fact: Logged) -> list[Any]:
        if isinstance(fact, Click):
            return self.views if fact.kind == "view" else self.cart_moves
        if isinstance(fact, Order):
            return self.orders
        return self.refunds if isinstance(fact, RefundFact) else self.engagements

    def _note(self, entry: Click | Ordered | None) -> None:
        if entry is None or self.journal is None or len(self.journal) >= JOURNAL:
            self.journal = None
        else:
            self.journal.append(entry)

    def _trim(self, log: list[Any], added: Logged) -> None:
        if isinstance(added, Click):
            excess = len(log) - (VIEWS if log is self.views else CART_MOVES)
        elif isinstance(added, Order):
            excess = _excess(log, ORDERS, ORDER_LINES)
        else:
            excess = _excess(log, REFUNDS, REFUND_LINES) if log is self.refunds else len(log) - ENGAGEMENTS
        for _ in range(excess):
            self._drop(log.pop(0))
        if log is self.orders:
            self._expire_cart()

    def _drop(self, fact: Logged) -> None:
        self.displaced.append(fact)
        if isinstance(fact, Order):
            self._order_log = None
        else:
            self._index().pop(_event_id(fact), None)
        if isinstance(fact, Click) and self.cart.get(fact.item_id) == fact:
            del self.cart[fact.item_id]

    def _is_newest_in_cart(self, fact: Logged) -> bool:
        """Whether this event can change the cart, and comes after every stored one that can."""
        moves = self.cart_moves
        if isinstance(fact, Order):
            return not moves or moves[-1].ts <= fact.ts
        if isinstance(fact, Click) and fact.kind != "view":
            return (not moves or moves[-1] < fact) and (not self.orders or self.orders[-1].ts < fact.ts)
        return False

    def _step_cart(self, fact: Logged) -> None:
        if isinstance(fact, Order):
            for item in fact.items if self.cart else ():
                self.cart.pop(item, None)
        elif isinstance(fact, Click):
            self.cart.pop(fact.item_id, None)
            if fact.kind == "cart":
                self.cart[fact.item_id] = fact

    def _rebuild_cart(self) -> None:
        self.cart = {}
        fact: Any
        for fact in merge(self.cart_moves, self.orders, key=_time):
            self._step_cart(fact)
        self._expire_cart()

    def _expire_cart(self) -> None:
        """An item carted before the oldest of a full log of orders may have been bought by one that is gone."""
        if not self.cart or not self.orders or next(iter(self.cart.values())).ts >= (horizon := self.orders[0].ts):
            return
        if len(self.orders) >= ORDERS or sum(len(order.items) for order in self.orders) >= ORDER_LINES:
            self.cart = {item: move for item, move in self.cart.items() if move.ts >= horizon}


def _event_id(fact: Logged) -> str:
    return fact.event_id if isinstance(fact, Click | Order) else fact.id


def _excess(log: Sequence[Order | RefundFact], most: int, most_lines: int) -> int:
    """How many of the oldest must go. The one that crosses the line limit stays, so a full log stays full."""
    if len(log) <= most and sum(map(len, map(_items, log))) <= most_lines:
        return 0
    lines = 0
    for kept, fact in enumerate(reversed(log)):
        if kept >= most or lines >= most_lines:
            return len(log) - kept
        lines += len(fact.items)
    return 0


def _rank(profile: ProfileFact) -> tuple[int, str]:
    return profile.ts, repr(profile.attributes)
