"""Segment's calls, with the names and properties of its e-commerce spec (v2, and the names that v1 had)."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from sidecart.streams.events import limits, schema
from sidecart.streams.events.dialects.common import (
    NO_OBJECT,
    LooseId,
    Translation,
    amount,
    device_merge,
    each_call,
    first_id,
    first_time,
    lines_with_ids,
    loose_id,
    reader,
)
from sidecart.streams.events.schema import BadEvent, OptionalId, Time, UserEvent, as_time, milliseconds, text_id
from sidecart.streams.events.settings import InputSettings

CALLS = ("track", "alias", "identify", "page", "screen", "group")
TYPES = {  # By the event's name without case, spaces or punctuation.
    **dict.fromkeys(("productviewed", "viewedproduct"), "view"),
    **dict.fromkeys(("productadded", "addedproduct", "wishlistproductaddedtocart"), "cart"),
    **dict.fromkeys(("productremoved", "removedproduct"), "uncart"),
    **dict.fromkeys(("ordercompleted", "completedorder"), "purchase"),
    **dict.fromkeys(("orderrefunded", "refundedorder", "ordercancelled", "ordercanceled"), "refund"),
    "productreviewed": "engagement",
}


class SegmentCall(Struct, rename="camel", gc=False):
    event: str | None = None
    user_id: LooseId = None
    anonymous_id: OptionalId = None
    previous_id: OptionalId = None
    message_id: OptionalId = None
    timestamp: Time | None = None
    original_timestamp: Time | None = None
    received_at: Time | None = None
    properties: Raw = NO_OBJECT  # Unread unless the event is one of ours: others use these names as they like.

    def time(self) -> Time | None:
        if self.timestamp is not None:  # Nearly every call has it, and is spared the search.
            return as_time(milliseconds(self.timestamp, "timestamp"))
        return first_time(originalTimestamp=self.original_timestamp, receivedAt=self.received_at)


class Track(SegmentCall, tag_field="type", tag="track"):
    """Nearly every call is one, so `parse` decodes these along with Sidecart's own events."""


class AnyCall(SegmentCall, rename="camel"):
    type: str = "track"  # The HTTP API has it in the URL.


class SegmentProduct(Struct, gc=False):
    """Segment's spec allows camel case too, and v1 had other names."""

    product_id: LooseId = None
    productId: LooseId = None
    id: LooseId = None
    sku: LooseId = None
    quantity: Any = None
    price: Any = None

    def item_id(self, settings: InputSettings) -> str:
        if settings.item_key == "sku":
            return first_id(sku=self.sku)
        if product_id := loose_id(self.product_id, "product_id") or loose_id(self.productId, "productId"):
            return product_id
        return first_id(product_id=self.id) if settings.item_key else first_id(product_id=self.id, sku=self.sku)


class OfProduct(SegmentProduct):
    rec_id: OptionalId = None
    rating: Any = None


class OfOrder(Struct):
    order_id: LooseId = None
    orderId: LooseId = None
    checkout_id: LooseId = None
    checkoutId: LooseId = None
    products: Annotated[list[SegmentProduct], Meta(max_length=limits.ORDER_LINES)] | None = None


class SegmentBatch(Struct):
    batch: list[Raw]


_read_call, _read_batch, _read_batched_call = reader(AnyCall), reader(SegmentBatch), reader(AnyCall, "$.batch[]")
_read_product, _read_order = reader(OfProduct, "$.properties"), reader(OfOrder, "$.properties")


def from_call(raw: bytes, settings: InputSettings) -> Translation:
    return [_translate(raw, _read_call, settings)]


def from_batch(raw: bytes, settings: InputSettings) -> Translation:
    return each_call(_read_batch(raw).batch, lambda call: _translate(call, _read_batched_call, settings))


def from_track(call: SegmentCall, settings: InputSettings) -> list[UserEvent]:
    if not call.event:
        raise BadEvent("a track call needs `event`")
    if not (kind := _kind(call.event[: limits.ID_BYTES])):
        return []
    user_id = loose_id(call.user_id, "userId") or first_id(userId=None, anonymousId=call.anonymous_id)
    ts = call.time()
    events = _track(call, kind, user_id, ts, settings)
    if call.anonymous_id and events:
        return device_merge(text_id(call.anonymous_id, "anonymousId"), user_id, ts, "past") + events
    return events


@lru_cache(1 << 10)
def _kind(name: str) -> str | None:
    return TYPES.get(re.sub(r"[\W_]", "", name.lower()))


def _translate(raw: bytes | Raw, read: Callable[[bytes | Raw], AnyCall], settings: InputSettings) -> list[UserEvent]:
    if len(raw) > limits.RECORD_BYTES:
        raise BadEvent(f"the call is larger than {limits.RECORD_BYTES} bytes")
    call = read(raw)
    if call.type == "track":
        return from_track(call, settings)
    if call.type == "alias":
        earlier = first_id(previousId=call.previous_id, anonymousId=call.anonymous_id)
        return [schema.Merge(user_id=earlier, into=first_id(userId=call.user_id), ts=call.time())]
    # Most sites never call alias: a login is an identify that carries both ids.
    if call.type == "identify" and call.user_id and call.anonymous_id:
        return device_merge(
            first_id(anonymousId=call.anonymous_id), first_id(userId=call.user_id), call.time(), "login"
        )
    return []


def _track(call: SegmentCall, kind: str, user_id: str, ts: Time | None, settings: InputSettings) -> list[UserEvent]:
    event_id = text_id(call.message_id, "messageId") or None
    if click := schema.CLICKS.get(kind):
        told = _read_product(call.properties)
        return [click(user_id=user_id, ts=ts, event_id=event_id, item_id=told.item_id(settings), rec_id=told.rec_id)]
    if kind == "engagement":
        told = _read_product(call.properties)
        if (rating := amount(told.rating)) is None:  # A review in words only.
            return []
        item_id = told.item_id(settings)
        return [
            schema.Engagement(user_id=user_id, ts=ts, event_id=event_id, item_id=item_id, value=rating, signal="rating")
        ]
    order = _read_order(call.properties)
    order_id = first_id(
        order_id=order.order_id, orderId=order.orderId, checkout_id=order.checkout_id, checkoutId=order.checkoutId
    )
    lines = lines_with_ids(order.products or (), lambda product: product.item_id(settings))
    items = [schema.Line(item_id, amount(line.quantity), amount(line.price)) for item_id, line in lines]
    if kind == "refund":
        return [schema.Refund(user_id=user_id, ts=ts, event_id=event_id, order_id=order_id, items=items)]
    if not items:
        raise BadEvent("a completed order needs `properties.products`")
    return [schema.Purchase(user_id=user_id, ts=ts, event_id=event_id, order_id=order_id, items=items)]
