"""The query for a list that somebody asks for, in the gateway or in Python, as opposed to one that an event brings."""

from collections.abc import Iterable

from msgspec.structs import replace

from sidecart.models.shop import Click, Query, Visit
from sidecart.streams.engine.shopper import CART_DAYS, Shopper


def view_query(shopper: Shopper, now: int, item_id: str, cart_days: float = CART_DAYS) -> Query:
    """The query that a view of this item would bring."""
    visit = _visit(shopper, now, cart_days)
    return visit.after(Click(visit.now, "view", item_id))


def cart_query(shopper: Shopper, now: int, item_ids: Iterable[str] | None, cart_days: float = CART_DAYS) -> Query:
    """The query for this cart, or with None for the shopper's own. Items that theirs lacks count as added just now."""
    visit = _visit(shopper, now, cart_days)
    cart = visit.cart if item_ids is None else tuple(dict.fromkeys(item_ids))
    added = (Click(visit.now, "cart", item_id) for item_id in cart if item_id not in visit.cart)
    return Query(cart, replace(visit, cart_moves=(*visit.cart_moves, *added), cart=cart))


def _visit(shopper: Shopper, now: int, cart_days: float) -> Visit:
    """A shopper's state can't be wound back, so a time before their latest event is moved up to it."""
    latest = shopper.latest()
    return shopper.visit(max(now, latest.ts) if latest else now, cart_days)
