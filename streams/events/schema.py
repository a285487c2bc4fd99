"""The JSON that producers send. Each class checks what its types can't, and gives the fact that it states."""

import re
from datetime import datetime
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from sidecart.models import shop
from sidecart.streams.errors import SidecartError
from sidecart.streams.events import facts, limits
from sidecart.streams.events.stock import Retired, StockUpdate

Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_BYTES)] | int
OptionalId = str | int | None  # Trackers send "" for "none".
Time = Annotated[int | float | str, Meta(description="Epoch seconds, milliseconds or microseconds, or RFC 3339")]
Text = Annotated[str, Meta(max_length=limits.TEXT_CHARACTERS)]
Category = Annotated[list[Text], Meta(max_length=limits.CATEGORY_LEVELS)]
Number = Annotated[float, Meta(ge=-limits.MAGNITUDE, le=limits.MAGNITUDE)]
Amount = Annotated[float, Meta(ge=0, le=limits.MAGNITUDE)]
_SHORT_ID = limits.ID_BYTES // 4  # So many characters fit, whatever they are.
# A time's unit follows from its size: 1e11 seconds is in the year 5138, and 1e11 milliseconds in 1973.
SECONDS_BELOW, MILLISECONDS_BELOW, MICROSECONDS_BELOW = 10**11, 10**14, 10**17
_EPOCH = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")


class BadEvent(SidecartError):
    """The message names the field at fault."""


def refusal(error: Exception, place: str = "$") -> BadEvent:
    """msgspec's complaint about the part of a record at `place`, with a long value cut and the field's path kept."""
    problem, at, path = str(error).rpartition(" - at `$")
    if not at:
        problem, path = path, "`"
    return BadEvent(problem[:300] + (f" - at `{place}{path[:200]}" if at or place != "$" else ""))


def text_id(value: OptionalId, field: str) -> str:
    if type(value) is str and len(value) <= _SHORT_ID:
        return value
    if value is None:
        return ""
    text = str(value)
    if len(text.encode()) > limits.ID_BYTES:
        raise BadEvent(f"`{field}` is longer than {limits.ID_BYTES} bytes")
    return text


def fitted_id(text: str) -> str:
    """An id made of other ids. One that is too long ends in a hash of the whole, so that it stays distinct."""
    if len(encoded := text.encode()) <= limits.ID_BYTES:
        return text
    return encoded[: limits.ID_BYTES - 16].decode(errors="ignore") + xxh3_64_hexdigest(encoded)


def milliseconds(ts: int | float | str, field: str = "ts") -> int:
    if isinstance(ts, str):
        if ":" in ts or not _EPOCH.fullmatch(ts):
            return _rfc3339(ts, field)
        ts = float(ts) if "." in ts else int(ts)
    if not 0 <= ts < MICROSECONDS_BELOW:
        raise BadEvent(f"`{field}` {str(ts)[:40]} is not epoch seconds, milliseconds or microseconds")
    return round(ts * 1000) if ts < SECONDS_BELOW else int(ts) if ts < MILLISECONDS_BELOW else int(ts // 1000)


def as_time(ms: int) -> int | float:
    """What `milliseconds` reads back as `ms`."""
    return ms if ms >= SECONDS_BELOW else ms / 1000


def _rfc3339(text: str, field: str) -> int:
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise BadEvent(f"`{field}` {text[:40]!r} is not RFC 3339, such as 2026-01-31T09:30:00Z") from None
    if moment.tzinfo is None:
        raise BadEvent(f"`{field}` {text[:40]!r} has no time zone: end it with Z or an offset")
    if (seconds := moment.timestamp()) < 0:
        raise BadEvent(f"`{field}` {text[:40]!r} is before 1970")
    return round(seconds * 1e6) // 1000


class UserEvent(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    user_id: Id
    ts: Time | None = None
    event_id: OptionalId = None

    def fact(self, ts: int, event_id: str) -> facts.Fact:
        raise NotImplementedError


class ItemClick(UserEvent, kw_only=True):
    kind: ClassVar[Any]
    item_id: Id
    session_id: OptionalId = None
    dwell: Amount | None = None
    rec_id: OptionalId = None

    def fact(self, ts: int, event_id: str) -> shop.Click:
        return shop.Click(ts, self.kind, text_id(self.item_id, "item_id"), event_id, self.dwell or 0.0)


class View(ItemClick, tag="view"):
    """The shopper opened an item's page."""

    kind = "view"


class Cart(ItemClick, tag="cart"):
    """The shopper put an item in the cart."""

    kind = "cart"


class Uncart(ItemClick, tag="uncart"):
    """The shopper took an item out of the cart."""

    kind = "uncart"


class Impression(UserEvent, tag="impression", kw_only=True):
    """A list was shown."""

    rec_id: Id

    def fact(self, ts: int, event_id: str) -> facts.ImpressionFact:
        return facts.ImpressionFact(ts, text_id(self.rec_id, "rec_id"))


class Profile(UserEvent, tag="profile", kw_only=True):
    """What the shop knows about the shopper. It replaces their earlier profile."""

    attributes: Annotated[dict[str, shop.Scalar], Meta(max_length=limits.ATTRIBUTES)]

    def fact(self, ts: int, event_id: str) -> facts.ProfileFact:
        if len(msgspec.json.encode(self.attributes)) > limits.PROFILE_BYTES:
            raise BadEvent(f"`attributes` is larger than {limits.PROFILE_BYTES} bytes")
        for name, value in self.attributes.items():
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                raise BadEvent(f"`attributes.{name}` does not fit 64 bits: send it as a string")
        return facts.ProfileFact(ts, dict(sorted(self.attributes.items())))


class Merge(UserEvent, tag="merge", kw_only=True):
    """A logged-in id takes over this anonymous one. With a `scope`, this one is a device that customers may share."""

    into: Id
    scope: facts.MergeScope = "always"

    def fact(self, ts: int, event_id: str) -> facts.MergeFact:
        return facts.MergeFact(ts, text_id(self.into, "into"), self.scope)


class Erase(UserEvent, tag="erase"):
    """Forget everything that this shopper did up to `ts`."""

    def fact(self, ts: int, event_id: str) -> facts.EraseFact:
        return facts.EraseFact(ts)


class Line(Struct, omit_defaults=True, gc=False):
    item_id: Id
    quantity: Amount | None = None
    price: Number | None = None  # Discount lines are negative.


class Purchase(UserEvent, tag="purchase", kw_only=True):
    """A completed order."""

    order_id: Id
    items: Annotated[list[Line], Meta(min_length=1, max_length=limits.ORDER_LINES)]
    session_id: OptionalId = None

    def fact(self, ts: int, event_id: str) -> shop.Order:
        items, quantities, prices = [], [], []
        for line in self.items:
            items.append(text_id(line.item_id, "items.item_id"))
            quantities.append(1.0 if line.quantity is None else line.quantity)
            prices.append(line.price if line.price and line.price > 0 else 0.0)
        order_id = text_id(self.order_id, "order_id")
        return once_each(shop.Order(ts, order_id, tuple(items), tuple(quantities), tuple(prices), event_id))


def once_each(order: shop.Order) -> shop.Order:
    """Lines of one item become one, with the quantities added and the highest price."""
    if len(set(order.items)) == len(order.items):
        return order
    quantities: dict[str, float] = {}
    prices: dict[str, float] = {}
    for item, quantity, price in zip(order.items, order.quantities, order.prices, strict=True):
        quantities[item] = min(quantities.get(item, 0.0) + quantity, limits.MAGNITUDE)
        prices[item] = max(prices.get(item, 0.0), price)
    return replace(order, items=tuple(quantities), quantities=tuple(quantities.values()), prices=tuple(prices.values()))


class Refund(UserEvent, tag="refund", kw_only=True):
    """A whole order, or some items, came back."""

    order_id: OptionalId = None
    items: Annotated[list[Line], Meta(max_length=limits.ORDER_LINES)] | None = None

    def fact(self, ts: int, event_id: str) -> shop.RefundFact:
        order_id = text_id(self.order_id, "order_id")
        items = tuple(dict.fromkeys(text_id(line.item_id, "items.item_id") for line in self.items or ()))
        if not order_id and not items:
            raise BadEvent("a refund needs `order_id`, `items` or both")
        return shop.RefundFact(ts, event_id, order_id, items)


class Engagement(UserEvent, tag="engagement", kw_only=True):
    """How much the shopper liked or used an item."""

    item_id: Id
    value: Number
    signal: str | None = None

    def fact(self, ts: int, event_id: str) -> shop.EngagementFact:
        item, signal = text_id(self.item_id, "item_id"), text_id(self.signal, "signal")
        return shop.EngagementFact(ts, event_id, item, signal, self.value)


class Item(Struct, tag_field="type", tag="item", omit_defaults=True):
    """A catalogue entry. With nothing but `in_stock`, `price` or both, it changes only those. Any other replaces it."""

    item_id: Id
    title: Text | None = None
    category: Category | None = None
    brand: Text | int | None = None
    price: Amount | None = None
    rating: Number | None = None
    in_stock: bool | None = None
    parent_id: OptionalId = None
    attributes: Annotated[dict[str, Any], Meta(max_length=limits.ATTRIBUTES)] | None = None
    other_categories: Annotated[list[Category], Meta(max_length=limits.OTHER_CATEGORIES)] | None = None
    image_url: Text | None = None
    url: Text | None = None

    def product(self) -> shop.Product:
        update = Item(self.item_id, price=self.price, in_stock=self.in_stock)
        if self == update and (self.price is not None or self.in_stock is not None):
            return StockUpdate.of(text_id(self.item_id, "item_id"), self.in_stock, self.price)
        return shop.Product(
            item_id=text_id(self.item_id, "item_id"),
            title=self.title,
            category=tuple(self.category or ()),
            brand=None if self.brand is None else str(self.brand),
            price=self.price,
            rating=self.rating,
            in_stock=self.in_stock is not False,
            parent_id=text_id(self.parent_id, "parent_id") or None,
            attributes=self.attributes or {},
            other_categories=tuple(tuple(path) for path in self.other_categories or () if path),
            image_url=self.image_url,
            url=self.url,
        )


class Deletion(Item, tag="item"):
    """A shop's record that deletes an item. As JSON it only takes the item out of stock."""

    def product(self) -> shop.Product:
        return Retired(text_id(self.item_id, "item_id"))


CLICKS: dict[str, type[ItemClick]] = {click.kind: click for click in (View, Cart, Uncart)}
Message = View | Cart | Uncart | Impression | Profile | Merge | Erase | Purchase | Refund | Engagement | Item
