"""Joining impressions, clicks and orders into what each shopper was shown, and what came of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sidecart.models.shop import DAY_MS, Click, Order
from sidecart.streams.events.facts import Event, ImpressionFact, MergeFact
from sidecart.streams.merchandising.rec_id import RecId, parse_rec_id

ATTRIBUTION_MS = DAY_MS  # From a click to the order that it gets the credit for.


@dataclass(slots=True)
class ListOutcome:
    """One list that one shopper saw. Seeing it again does not make it another."""

    about: RecId
    ts: int  # When they first saw it.
    clicked: set[str] = field(default_factory=set)
    revenue: dict[str, float] = field(default_factory=dict)  # Of each clicked item that was then bought.


@dataclass(slots=True)
class ShopperOutcome:
    user_id: str
    lists: list[ListOutcome]
    orders: list[Order]
    revenue: float  # Of all their orders.


@dataclass(slots=True)
class _Activity:
    shown: dict[str, int] = field(default_factory=dict)  # The first time of each rec_id.
    clicks: list[tuple[int, str, str]] = field(default_factory=list)  # The time, the rec_id and the item.
    orders: dict[str, Order] = field(default_factory=dict)

    def see(self, rec_id: str, ts: int) -> None:
        self.shown[rec_id] = min(ts, self.shown.get(rec_id, ts))


class Attribution:
    """Takes events in any order, and more than once."""

    def __init__(self) -> None:
        self._activity: dict[str, _Activity] = defaultdict(_Activity)
        self._merged: dict[str, str] = {}

    def add(self, event: Event) -> None:
        fact = event.fact
        if isinstance(fact, MergeFact):
            self._merged.setdefault(event.user_id, fact.into)
        elif isinstance(fact, ImpressionFact):
            self._activity[event.user_id].see(fact.rec_id, fact.ts)
        elif isinstance(fact, Order):
            self._activity[event.user_id].orders.setdefault(fact.id, fact)
        elif isinstance(fact, Click):
            activity = self._activity[event.user_id]  # Any click makes them a shopper.
            if event.rec_id and fact.kind != "uncart":
                activity.see(event.rec_id, fact.ts)  # A clicked list was seen, whether or not that was reported.
                activity.clicks.append((fact.ts, event.rec_id, fact.item_id))

    def outcomes(self, prices: Mapping[str, float]) -> Iterator[ShopperOutcome]:
        """For each shopper who viewed, saw or bought anything. `prices` stand in where an order's line has none."""
        for user_id, activity in self._by_person().items():
            lists = {rec_id: ListOutcome(parse_rec_id(rec_id), ts) for rec_id, ts in activity.shown.items()}
            clicks: dict[str, list[tuple[int, str]]] = defaultdict(list)
            for ts, rec_id, item_id in activity.clicks:
                lists[rec_id].clicked.add(item_id)
                clicks[item_id].append((ts, rec_id))
            orders, revenue = sorted(activity.orders.values()), 0.0
            for order in orders:
                for item_id, quantity, price in zip(order.items, order.quantities, order.prices, strict=True):
                    revenue += (value := quantity * (price or prices.get(item_id, 0.0)))
                    recent = [click for click in clicks.get(item_id, ()) if 0 <= order.ts - click[0] <= ATTRIBUTION_MS]
                    if recent:  # The last click gets all the credit, and for one order only.
                        lists[max(recent)[1]].revenue.setdefault(item_id, value)
            # An empty list was not seen. Its impression only says that the shopper was there.
            yield ShopperOutcome(
                user_id, [found for found in lists.values() if found.about.items != 0], orders, revenue
            )

    def _by_person(self) -> dict[str, _Activity]:
        """A guest who clicks, logs in and buys is one person."""
        people: dict[str, _Activity] = defaultdict(_Activity)
        for user_id, part in self._activity.items():
            path = [user_id]
            while (into := self._merged.get(path[-1])) and into not in path:
                path.append(into)
            person = people[path[-1]]
            for rec_id, ts in part.shown.items():
                person.see(rec_id, ts)
            person.clicks += part.clicks
            person.orders |= part.orders
        return people
