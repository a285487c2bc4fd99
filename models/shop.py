"""What the models are told about a shop, and what they answer. Ids are the shop's own; times are epoch milliseconds.

Everything here is immutable, so a query or a training event keeps describing its own moment while the shopper moves on.
Orders, refunds and clicks are stored in shopper state by position: add fields at the end only, with defaults.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Literal, get_args

from msgspec import Struct

DAY_MS = 86_400_000

Repeats = Literal["auto", "never"]
# What a list is for: what goes with the anchors; what the shopper adds next; their next order; or substitutes.
Intent = Literal["complements", "next", "for_you", "similar"]
INTENTS: tuple[Intent, ...] = get_args(Intent)
Scalar = str | int | float | bool | None


class Product(Struct, frozen=True, omit_defaults=True):
    item_id: str
    title: str | None = None
    category: tuple[str, ...] = ()  # The main category, broad to narrow. The model learns from this one.
    brand: str | None = None
    price: float | None = None
    rating: float | None = None
    in_stock: bool = True
    parent_id: str | None = None  # Items with one parent, and the parent itself, are variants of each other.
    attributes: dict[str, Any] = {}
    other_categories: tuple[tuple[str, ...], ...] = ()  # Where else the shop lists it. Rules match these too.
    image_url: str | None = None
    url: str | None = None  # The item's page.

    @property
    def categories(self) -> tuple[tuple[str, ...], ...]:
        """Every category that the item is in, the main one first."""
        return (self.category, *self.other_categories) if self.category else self.other_categories


class Order(Struct, frozen=True, array_like=True, order=True, gc=False):
    ts: int
    id: str
    items: tuple[str, ...]  # Distinct, in the order's own sequence.
    quantities: tuple[float, ...]
    prices: tuple[float, ...]  # Per unit; 0 where the event gave none.
    event_id: str = ""


class RefundFact(Struct, frozen=True, array_like=True, order=True, gc=False):
    ts: int
    id: str
    order_id: str  # Empty if the shop did not say.
    items: tuple[str, ...]  # Empty for the whole order.


class Click(Struct, frozen=True, array_like=True, order=True, gc=False):
    ts: int
    kind: Literal["view", "cart", "uncart"]
    item_id: str
    event_id: str = ""
    dwell: float = 0.0  # Seconds; 0 where the event gave none.


class EngagementFact(Struct, frozen=True, array_like=True, order=True, gc=False):
    ts: int
    id: str
    item_id: str
    signal: str
    value: float


class Past(Struct, frozen=True):
    """The slow-moving part of a shopper, oldest first.

    In `caches`, each model keeps what it has derived from the shopper, and checks that before using it again. So one
    dictionary serves every `Past` of one shopper.
    """

    orders: Sequence[Order] = ()  # Immutable. A worker's are decoded when first read, which is slow.
    refunds: tuple[RefundFact, ...] = ()
    profile: dict[str, Scalar] = {}
    caches: dict[object, Any] = {}
    engagements: tuple[EngagementFact, ...] = ()


class Visit(Struct, frozen=True, gc=False):
    """A shopper at one moment. Each tuple is oldest first."""

    now: int
    past: Past
    views: tuple[Click, ...] = ()
    cart_moves: tuple[Click, ...] = ()  # Into the cart and out of it.
    cart: tuple[str, ...] = ()

    def latest(self, count: int) -> list[Click]:
        return sorted(self.views[-count:] + self.cart_moves[-count:], key=attrgetter("ts"))[-count:]

    def is_until(self, ts: int) -> bool:
        """Whether it holds no click or order that is later than this."""
        return all(log[-1].ts <= ts for log in (self.views, self.cart_moves, self.past.orders) if log)

    def after(self, click: Click) -> "Query":
        """The query that a view or a cart would bring, if it came next."""
        if click.kind == "view":
            return Query((click.item_id,), Visit(click.ts, self.past, (*self.views, click), self.cart_moves, self.cart))
        cart = (*(item for item in self.cart if item != click.item_id), click.item_id)
        return Query(cart, Visit(click.ts, self.past, self.views, (*self.cart_moves, click), cart))


class Query(Struct, frozen=True, gc=False):
    """What goes with `anchors` for this shopper?"""

    anchors: tuple[str, ...]  # Empty once the last item has left the cart.
    visit: Visit


class Pick(Struct, gc=False):
    """One line of a recommendation."""

    item_id: str
    score: float
    reason: str
    because: str | None  # The anchor that it goes with; None for a filler.
    chance: float = 0.0  # The probability that this shopper buys it, which compares across lists.


class TrainingEvent(Struct, frozen=True, gc=False):
    """An event that was new to its shopper, with the shopper as they stood just before it."""

    user_id: str
    event: Order | RefundFact | Click | EngagementFact
    before: Visit
