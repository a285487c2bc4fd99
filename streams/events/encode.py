"""What was read from a table or another tracker, as the JSON that a producer would have sent."""

import msgspec

from sidecart.models.shop import Click, EngagementFact, Order, Product, RefundFact
from sidecart.streams.events import schema
from sidecart.streams.events.facts import EraseFact, Event, MergeFact
from sidecart.streams.events.stock import StockUpdate

_encode = msgspec.json.Encoder().encode


def encode(entry: Event | Product) -> bytes:
    if isinstance(entry, StockUpdate):
        in_stock, price = entry.given
        return _encode(schema.Item(entry.item_id, price=price, in_stock=in_stock))
    if isinstance(entry, Product):
        fields = {"type": "item", **msgspec.to_builtins(entry)}
        fields.setdefault("category", [])  # Or an entry with only a price would be read back as a stock update.
        return _encode(fields)
    return _encode(_message(entry))


def _message(event: Event) -> schema.UserEvent:
    user_id, fact = event.user_id, event.fact
    ts = schema.as_time(fact.ts)
    if isinstance(fact, Click):
        return schema.CLICKS[fact.kind](
            user_id=user_id,
            ts=ts,
            event_id=fact.event_id or None,
            item_id=fact.item_id,
            dwell=fact.dwell or None,
            rec_id=event.rec_id or None,
        )
    if isinstance(fact, Order):
        lines = list(map(schema.Line, fact.items, fact.quantities, fact.prices))
        return schema.Purchase(user_id=user_id, ts=ts, event_id=fact.event_id or None, order_id=fact.id, items=lines)
    if isinstance(fact, RefundFact):
        items = list(map(schema.Line, fact.items)) or None
        return schema.Refund(
            user_id=user_id, ts=ts, event_id=fact.id or None, order_id=fact.order_id or None, items=items
        )
    if isinstance(fact, MergeFact):
        return schema.Merge(user_id=user_id, ts=ts, into=fact.into, scope=fact.scope)
    if isinstance(fact, EraseFact):
        return schema.Erase(user_id=user_id, ts=ts)
    assert isinstance(fact, EngagementFact), "the other kinds come only in Sidecart's own form"
    return schema.Engagement(
        user_id=user_id,
        ts=ts,
        event_id=fact.id or None,
        item_id=fact.item_id,
        value=fact.value,
        signal=fact.signal or None,
    )
