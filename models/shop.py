"""What the models are told about a shop, and what they answer. Ids are the shop's own; times are epoch milliseconds.

Everything here is immutable, so a query or a lesson keeps describing its own moment while the shopper moves on.
`Order`, `Refund` and `Click` are stored in shopper state by position: add fields at the end only, with defaults.
"""

from typing import Any, Literal

from msgspec import Struct

Repeats = Literal["auto", "never"]
Scalar = str | int | float | bool | None


class Product(Struct, frozen=True, omit_defaults=True):
    item_id: str
    title: str | None = None
    category: tuple[str, ...] = ()  # Broad to narrow.
    brand: str | None = None
    price: float | None = None
    rating: float | None = None
    in_stock: bool = True
    parent_id: str | None = None  # Items with one parent, and the parent itself, are variants of each other.
    attributes: dict[str, Any] = {}


class Order(Struct, frozen=True, array_like=True, order=True, gc=False):
    ts: int
    id: str
    items: tuple[str, ...]  # Distinct, in the order's own sequence.
    quantities: tuple[float, ...]
    prices: tuple[float, ...]  # Per unit; 0 where the event gave none.
    event_id: str = ""


class Refund(Struct, frozen=True, array_like=True, order=True, gc=False):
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


class Engagement(Struct, frozen=True, array_like=True, order=True, gc=False):
    ts: int
    id: str
    item_id: str
    signal: str
    value: float


class Past(Struct):
    """The slow-moving part of a shopper, oldest first. It is replaced when it changes, never edited.

    `memo` is the one exception: a recommender parks there whatever it derived from the other fields.
    """

    orders: tuple[Order, ...] = ()
    refunds: tuple[Refund, ...] = ()
    profile: dict[str, Scalar] = {}
    memo: Any = None


class Visit(Struct, frozen=True):
    """A shopper at one moment."""

    now: int
    past: Past
    clicks: tuple[Click, ...] = ()  # Oldest first.
    cart: tuple[str, ...] = ()  # Oldest first.


class Query(Struct, frozen=True):
    """What goes with `anchors` for this shopper?"""

    anchors: tuple[str, ...]  # Empty once the last item has left the cart.
    visit: Visit


class Pick(Struct, gc=False):
    """One line of a recommendation."""

    item_id: str
    score: float
    reason: str
    because: str | None  # The anchor that it goes with; None for a filler.


class Lesson(Struct, frozen=True):
    """An event that was new to its shopper, with the shopper as they stood just before it."""

    user_id: str
    event: Order | Refund | Click | Engagement
    before: Visit
