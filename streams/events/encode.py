"""What was read from a table, as the JSON that a producer would have sent."""

import msgspec

from sidecart.models.shop import Click, Engagement, Order, Product, Refund
from sidecart.streams.events import schema
from sidecart.streams.events.facts import Event

_encode = msgspec.json.Encoder().encode


def encode(entry: Event | Product) -> bytes:
    if isinstance(entry, Product):
        return _encode({"type": "item", **msgspec.to_builtins(entry)})
    return _encode(_message(entry))


def _message(event: Event) -> schema.UserEvent:
    user_id, fact = event.user_id, event.fact
    ts = fact.ts if fact.ts >= schema.SECONDS_BELOW else fact.ts / 1000  # So small a number is read as seconds.
    if isinstance(fact, Click):
        return schema.CLICKS[fact.kind](
            user_id=user_id, ts=ts, event_id=fact.event_id or None, item_id=fact.item_id, dwell=fact.dwell or None
        )
    if isinstance(fact, Order):
        lines = list(map(schema.Line, fact.items, fact.quantities, fact.prices))
        return schema.Purchase(user_id=user_id, ts=ts, event_id=fact.event_id or None, order_id=fact.id, items=lines)
    if isinstance(fact, Refund):
        items = list(map(schema.Line, fact.items)) or None
        return schema.Refund(
            user_id=user_id, ts=ts, event_id=fact.id or None, order_id=fact.order_id or None, items=items
        )
    assert isinstance(fact, Engagement), "a table holds no other kind"
    return schema.Engagement(
        user_id=user_id,
        ts=ts,
        event_id=fact.id or None,
        item_id=fact.item_id,
        value=fact.value,
        signal=fact.signal or None,
    )
