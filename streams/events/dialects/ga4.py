"""Google Analytics 4: Measurement Protocol requests, and rows of the BigQuery export."""

from typing import Annotated

from msgspec import Meta, Raw, Struct

from sidecart.streams.events import limits, schema
from sidecart.streams.events.dialects.common import NO_OBJECT, first_id, first_time, reader
from sidecart.streams.events.schema import Amount, BadEvent, Number, OptionalId, Time, UserEvent, text_id

TYPES = {
    "view_item": "view",
    "add_to_cart": "cart",
    "remove_from_cart": "uncart",
    "purchase": "purchase",
    "refund": "refund",
}
LOGINS = ("login", "sign_up")
NOT_SET = "(not set)"  # The export's way to write null.


class Item(Struct):
    item_id: OptionalId = None
    item_name: OptionalId = None  # GA4 asks for just one of the two.
    quantity: Amount | None = None
    price: Number | None = None


class Params(Struct):
    items: Annotated[list[Item], Meta(max_length=limits.ORDER_LINES)] | None = None
    transaction_id: OptionalId = None
    rec_id: OptionalId = None
    timestamp_micros: Time | None = None


class SentEvent(Struct):
    name: str
    params: Raw = NO_OBJECT
    timestamp_micros: Time | None = None


class Request(Struct):
    events: list[SentEvent]
    user_id: OptionalId = None
    client_id: OptionalId = None
    app_instance_id: OptionalId = None
    timestamp_micros: Time | None = None


class Value(Struct, gc=False):
    string_value: str | None = None
    int_value: OptionalId = None


class Parameter(Struct, gc=False):
    key: str
    value: Value | None = None


class Ecommerce(Struct):
    transaction_id: OptionalId = None


class ExportedRow(Params):
    event_timestamp: Time | None = None
    user_id: OptionalId = None
    user_pseudo_id: OptionalId = None
    ecommerce: Ecommerce | None = None
    event_params: list[Parameter] | None = None

    def parameter(self, key: str) -> OptionalId:
        for parameter in self.event_params or ():
            if parameter.key == key and parameter.value:
                return parameter.value.string_value or parameter.value.int_value
        return None


_read_request, _read_row = reader(Request), reader(ExportedRow)
_read_params = reader(Params, "$.events[].params")


def from_request(raw: bytes) -> list[UserEvent]:
    request = _read_request(raw)
    device = text_id(request.client_id, "client_id") or text_id(request.app_instance_id, "app_instance_id")
    events: list[UserEvent] = []
    for sent in request.events:
        if sent.name not in TYPES and sent.name not in LOGINS:
            continue
        params = _read_params(sent.params)
        ts = first_time(timestamp_micros=sent.timestamp_micros or params.timestamp_micros or request.timestamp_micros)
        user_id = first_id(user_id=request.user_id, client_id=device)
        events += _login(user_id, device, ts) if sent.name in LOGINS else _shopping(sent.name, user_id, ts, params)
    return events


def from_export(raw: bytes, name: str) -> list[UserEvent]:
    if name not in TYPES and name not in LOGINS:
        return []
    row = _read_row(raw)
    if not (_known(row.user_id) or row.user_pseudo_id):  # A visitor who refused analytics storage.
        return []
    user_id = first_id(user_id=_known(row.user_id), user_pseudo_id=row.user_pseudo_id)
    ts = first_time(event_timestamp=row.event_timestamp)
    if name in LOGINS:
        return _login(user_id, text_id(row.user_pseudo_id, "user_pseudo_id"), ts)
    if TYPES[name] in schema.CLICKS:
        row.rec_id = row.parameter("rec_id")
    else:
        stated = _known(row.ecommerce.transaction_id) if row.ecommerce else None
        row.transaction_id = stated or row.parameter("transaction_id")
    return _shopping(name, user_id, ts, row)


def _login(user_id: str, device: str, ts: Time | None) -> list[UserEvent]:
    return [schema.Merge(user_id=device, into=user_id, ts=ts)] if device and device != user_id else []


def _shopping(name: str, user_id: str, ts: Time | None, params: Params) -> list[UserEvent]:
    lines = [
        schema.Line(first_id(item_id=_known(item.item_id), item_name=_known(item.item_name)), item.quantity, item.price)
        for item in params.items or ()
    ]
    if not lines and name != "refund":
        raise BadEvent(f"{name} needs `items`")
    if click := schema.CLICKS.get(TYPES[name]):
        return [click(user_id=user_id, ts=ts, item_id=line.item_id, rec_id=params.rec_id) for line in lines]
    order_id = first_id(transaction_id=_known(params.transaction_id))
    if name == "refund":
        return [schema.Refund(user_id=user_id, ts=ts, order_id=order_id, items=lines)]
    return [schema.Purchase(user_id=user_id, ts=ts, order_id=order_id, items=lines)]


def _known(value: OptionalId) -> OptionalId:
    return None if value == NOT_SET else value
