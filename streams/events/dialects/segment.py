"""Segment's calls, with the names and properties of its e-commerce spec (v2, and the names that v1 had)."""

from typing import Annotated

from msgspec import Meta, Raw, Struct

from sidecart.streams.events import limits, schema
from sidecart.streams.events.dialects.common import NO_OBJECT, first_id, first_time, reader
from sidecart.streams.events.schema import Amount, BadEvent, Number, OptionalId, Time, UserEvent, text_id
from sidecart.streams.events.settings import InputSettings

CALLS = ("track", "alias", "identify", "page", "screen", "group")
TYPES = {
    **dict.fromkeys(("product viewed", "viewed product"), "view"),
    **dict.fromkeys(("product added", "added product"), "cart"),
    **dict.fromkeys(("product removed", "removed product"), "uncart"),
    **dict.fromkeys(("order completed", "completed order"), "purchase"),
    **dict.fromkeys(("order refunded", "refunded order", "order cancelled"), "refund"),
}


class Call(Struct, rename="camel", gc=False):
    event: str = ""
    user_id: OptionalId = None
    anonymous_id: OptionalId = None
    previous_id: OptionalId = None
    message_id: OptionalId = None
    timestamp: Time | None = None
    original_timestamp: Time | None = None
    received_at: Time | None = None
    properties: Raw = NO_OBJECT  # Unread unless the event is one of ours: others use these names as they like.

    def time(self) -> Time | None:
        return first_time(
            timestamp=self.timestamp, originalTimestamp=self.original_timestamp, receivedAt=self.received_at
        )


class Track(Call, tag_field="type", tag="track"):
    """Nearly every call is one, so `parse` decodes these along with Sidecart's own events."""


class AnyCall(Call, rename="camel"):
    type: str = "track"  # The HTTP API has it in the URL.


class Product(Struct, gc=False):
    product_id: OptionalId = None
    id: OptionalId = None  # v1's name for it.
    sku: OptionalId = None
    quantity: Amount | None = None
    price: Number | None = None

    def item_id(self, settings: InputSettings) -> str:
        product_id = self.id if self.product_id is None else self.product_id
        if settings.item_key == "sku":
            return first_id(sku=self.sku)
        return first_id(product_id=product_id) if settings.item_key else first_id(product_id=product_id, sku=self.sku)


class Properties(Product):
    order_id: OptionalId = None
    orderId: OptionalId = None  # v1's name for it.
    products: Annotated[list[Product], Meta(max_length=limits.ORDER_LINES)] | None = None
    rec_id: OptionalId = None


class Batch(Struct):
    batch: list[AnyCall]


_read_call, _read_batch = reader(AnyCall), reader(Batch)
_read_properties = reader(Properties, "$.properties")


def from_call(raw: bytes, settings: InputSettings) -> list[UserEvent]:
    return _translate(_read_call(raw), settings)


def from_batch(raw: bytes, settings: InputSettings) -> list[UserEvent]:
    return [event for call in _read_batch(raw).batch for event in _translate(call, settings)]


def from_track(call: Call, settings: InputSettings) -> list[UserEvent]:
    if not call.event:
        raise BadEvent("a track call needs `event`")
    kind = TYPES.get(call.event.lower().replace("_", " ").strip())
    return [_track(call, kind, settings)] if kind else []


def _translate(call: AnyCall, settings: InputSettings) -> list[UserEvent]:
    if call.type == "track":
        return from_track(call, settings)
    # Most sites never call alias: a login is an identify that carries both ids.
    if call.type == "alias" or (call.type == "identify" and call.user_id and call.anonymous_id):
        earlier = first_id(previousId=call.previous_id, anonymousId=call.anonymous_id)
        return [schema.Merge(user_id=earlier, into=first_id(userId=call.user_id), ts=call.time())]
    return []


def _track(call: Call, kind: str, settings: InputSettings) -> UserEvent:
    user_id, ts = first_id(userId=call.user_id, anonymousId=call.anonymous_id), call.time()
    event_id = text_id(call.message_id, "messageId") or None
    told = _read_properties(call.properties)
    if click := schema.CLICKS.get(kind):
        return click(user_id=user_id, ts=ts, event_id=event_id, item_id=told.item_id(settings), rec_id=told.rec_id)
    order_id = first_id(order_id=told.orderId if told.order_id is None else told.order_id)
    items = [schema.Line(line.item_id(settings), line.quantity, line.price) for line in told.products or ()]
    if kind == "refund":
        return schema.Refund(user_id=user_id, ts=ts, event_id=event_id, order_id=order_id, items=items)
    if not items:
        raise BadEvent("a completed order needs `properties.products`")
    return schema.Purchase(user_id=user_id, ts=ts, event_id=event_id, order_id=order_id, items=items)
