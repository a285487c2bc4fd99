"""One record of every kind and dialect, and ways to read them."""

import json

from typer.testing import CliRunner

from sidecart.streams.cli import app
from sidecart.streams.events.files import read_events
from sidecart.streams.events.parse import parse
from sidecart.streams.events.settings import InputSettings

T = 1_767_225_600_000  # 2026-01-01T00:00:00Z
WHO = {"user_id": "u1", "ts": T, "event_id": "e1"}
LINES = [{"item_id": "pasta", "quantity": 2, "price": 1.5}, {"item_id": "sauce"}]
OWN = {
    "view": {"type": "view", **WHO, "item_id": "pasta", "dwell": 2.5, "session_id": "s", "rec_id": "r"},
    "cart": {"type": "cart", **WHO, "item_id": "pasta"},
    "uncart": {"type": "uncart", **WHO, "item_id": "pasta"},
    "impression": {"type": "impression", **WHO, "rec_id": "r"},
    "profile": {"type": "profile", **WHO, "attributes": {"region": "north", "age": 30}},
    "merge": {"type": "merge", **WHO, "into": "u2"},
    "erase": {"type": "erase", **WHO},
    "purchase": {"type": "purchase", **WHO, "order_id": "o1", "items": LINES},
    "refund": {"type": "refund", **WHO, "order_id": "o1", "items": LINES[:1]},
    "engagement": {"type": "engagement", **WHO, "item_id": "pasta", "value": 4, "signal": "rating"},
    "item": {
        **{"type": "item", "item_id": "pasta", "title": "Penne", "category": ["Food", "Pasta"], "brand": "Acme"},
        **{"price": 1.5, "rating": 4.5, "in_stock": True, "parent_id": "penne", "attributes": {"sizes": [1, 2]}},
    },
}


def track(event, **properties):
    who = {"userId": "u1", "messageId": "m1", "timestamp": "2026-01-01T00:00:00.000Z"}
    return {"type": "track", "event": event, **who, "context": {"locale": "en-GB"}, "properties": properties}


def request(*events, **fields):
    sent = [{"name": name, "params": params} for name, params in events]
    return {"client_id": "123.456", "timestamp_micros": T * 1000, "events": sent, **fields}


def exported(name, items=(), **fields):
    """BigQuery writes 64-bit integers as strings."""
    params = [{"key": "ga_session_id", "value": {"string_value": None, "int_value": "17"}}]
    who = {"user_id": None, "user_pseudo_id": "123.456", "event_timestamp": str(T * 1000)}
    return {"event_date": "20260101", "event_name": name, "event_params": params, **who, "items": list(items), **fields}


PRODUCTS = [{"product_id": "7", "sku": "PASTA", "price": 1.5, "quantity": 2}, {"product_id": 8, "sku": "SAUCE"}]
FOREIGN = {
    "Product Added": track("Product Added", **PRODUCTS[0]),
    "Order Completed": track("Order Completed", order_id="o1", products=PRODUCTS),
    "both ids": track("Product Reviewed", product_id=7, rating=4) | {"anonymousId": "a1"},
    "alias": {"type": "alias", "previousId": "a1", "userId": "u1", "timestamp": "2026-01-01T00:00:00Z"},
    "batch": {"batch": [track("Order Refunded", order_id="o1")]},
    "request": request(("purchase", {"transaction_id": "o1", "items": LINES}), ("login", {}), user_id="u1"),
    "export": exported("refund", LINES, ecommerce={"transaction_id": "(not set)"})
    | {"event_params": [{"key": "transaction_id", "value": {"int_value": "55"}}]},
}


def parsed(record, default_ts=None, arrived=T, **settings):
    raw = record if isinstance(record, bytes) else json.dumps(record).encode()
    return parse(raw, InputSettings(**settings), arrived, default_ts)


def read(*paths, **settings):
    """The events, and what was reported without the file's name."""
    problems = []
    events = list(read_events(paths, InputSettings(**settings), problems.append))
    return events, [problem.split(": ", 1)[1] for problem in problems]


def clean(*paths, **settings):
    events, problems = read(*paths, **settings)
    assert problems == []
    return events


def sidecart(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))
