"""A shop with field names of its own, and the envelopes that Kafka Connect and Debezium put around them."""

import json

from msgspec import to_builtins

from sidecart.streams.events.encode import encode
from sidecart.streams.events.stock import Retired
from sidecart.streams.kafka.records import SourceRecord, read_entries

TS = 1_767_225_600_000
COLUMNS = {
    "type": "meta.name",
    "event_id": "meta.id",
    "ts": "meta.at",
    "user_id": "customer.id",
    "item_id": "product.sku,order.lines.sku",
    "order_id": "order.number",
    "quantity": "order.lines.qty",
    "price": "order.lines.each",
}
TYPES = {"ProductSeen": "view", "AddedToBag": "cart", "OrderPlaced": "purchase", "Heartbeat": "skip"}
MAPPING = {"columns": COLUMNS, "types": TYPES}
WORDS = {kind: word for word, kind in TYPES.items()}


def record(name, fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


LINE = record("Line", {"sku": "string", "qty": "double", "each": ["null", "double"]})
AVRO = record(
    "Activity",
    {
        "meta": record(
            "Meta", {"name": "string", "id": "string", "at": {"type": "long", "logicalType": "timestamp-millis"}}
        ),
        "customer": record("Customer", {"id": "string"}),
        "product": ["null", record("Product", {"sku": "string"})],
        "order": ["null", record("Order", {"number": "string", "lines": {"type": "array", "items": LINE}})],
    },
)


def theirs(event):
    """A view, cart or purchase as the shop would write it."""
    meta = {"name": WORDS[event["type"]], "id": event.get("event_id", ""), "at": event["ts"]}
    written = {"meta": meta, "customer": {"id": event["user_id"]}, "product": None, "order": None}
    if event["type"] != "purchase":
        return written | {"product": {"sku": event["item_id"]}}
    lines = [{"sku": n["item_id"], "qty": n.get("quantity", 1), "each": n.get("price")} for n in event["items"]]
    return written | {"order": {"number": event["order_id"], "lines": lines}}


def change(op, row):
    before, after = (row, None) if op == "d" else (None, row)
    return {"before": before, "after": after, "source": {"table": "rows", "ts_ms": TS}, "op": op, "ts_ms": TS + 99}


def with_schema(payload, *fields):
    return {"schema": {"type": "struct", "optional": False, "fields": list(fields)}, "payload": payload}


def read(settings, value, topic="clicks", key=None):
    """What a record is read as, in Sidecart's own form."""
    raw = value if value is None or isinstance(value, bytes) else json.dumps(to_builtins(value)).encode()
    entries = read_entries(SourceRecord(topic, 0, 0, TS + 5000, key, raw), settings)
    return [{"retired": e.item_id} if isinstance(e, Retired) else json.loads(encode(e)) for e in entries]
