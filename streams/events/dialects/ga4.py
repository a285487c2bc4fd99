"""Google Analytics 4: Measurement Protocol requests, and rows of the BigQuery export."""

from typing import Annotated, Any, TypeVar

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
    reader,
)
from sidecart.streams.events.schema import BadEvent, OptionalId, Time, UserEvent, as_time, milliseconds, text_id
from sidecart.streams.events.settings import InputSettings

T = TypeVar("T")
TYPES = {
    "view_item": "view",
    "add_to_cart": "cart",
    "remove_from_cart": "uncart",
    "purchase": "purchase",
    "refund": "refund",
}
LOGINS = ("login", "sign_up")
NOT_SET = "(not set)"  # The export's way to write null.
LONGEST_BATCH = 999


class Ga4Item(Struct):
    item_id: LooseId = None
    item_name: OptionalId = None  # GA4 asks for just one of the two.
    quantity: Any = None
    price: Any = None


class Params(Struct):
    items: Annotated[list[Ga4Item], Meta(max_length=limits.ORDER_LINES)] | None = None
    transaction_id: OptionalId = None
    rec_id: OptionalId = None
    timestamp_micros: Time | None = None


class SentEvent(Struct):
    name: str
    params: Raw = NO_OBJECT
    timestamp_micros: Time | None = None


class Ga4Request(Struct):
    events: list[Raw]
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


class Named(Struct):
    event_name: str


class ExportedRow(Params):
    batch_event_index: Any = None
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


_read_request, _read_name, _read_row = reader(Ga4Request), reader(Named), reader(ExportedRow)
_read_event, _read_params = reader(SentEvent, "$.events[]"), reader(Params, "$.events[].params")


def from_request(raw: bytes, settings: InputSettings) -> Translation:
    request = _read_request(raw)
    device = text_id(request.client_id, "client_id") or text_id(request.app_instance_id, "app_instance_id")

    def translate(raw_event: Raw) -> list[UserEvent]:
        sent = _read_event(raw_event)
        if sent.name not in TYPES and sent.name not in LOGINS:
            return []
        params = _read_params(sent.params)
        ts = first_time(timestamp_micros=sent.timestamp_micros or params.timestamp_micros or request.timestamp_micros)
        return _events(sent.name, first_id(user_id=request.user_id, client_id=device), device, ts, params)

    return each_call(request.events, translate)


def from_export(raw: bytes, settings: InputSettings) -> Translation:
    name = _read_name(raw).event_name
    if name not in TYPES and name not in LOGINS:
        return []
    row = _read_row(raw)
    if not (_known(row.user_id) or row.user_pseudo_id):  # A visitor who refused analytics storage.
        return []
    user_id = first_id(user_id=_known(row.user_id), user_pseudo_id=row.user_pseudo_id)
    ts = first_time(event_timestamp=row.event_timestamp)
    # The events that a browser sent together have one time, and their order only in this index.
    if ts is not None and (index := amount(row.batch_event_index)):
        ts = as_time(milliseconds(ts) + min(int(index), LONGEST_BATCH))
    if TYPES.get(name) in schema.CLICKS:
        row.rec_id = row.parameter("rec_id")
    else:
        stated = _known(row.ecommerce.transaction_id) if row.ecommerce else None
        row.transaction_id = stated or row.parameter("transaction_id")
    return [_events(name, user_id, text_id(row.user_pseudo_id, "user_pseudo_id"), ts, row)]


def _events(name: str, user_id: str, device: str, ts: Time | None, params: Params) -> list[UserEvent]:
    if name in LOGINS:
        return device_merge(device, user_id, ts, "login")
    return device_merge(device, user_id, ts, "past") + _shopping(name, user_id, ts, params)


def _shopping(name: str, user_id: str, ts: Time | None, params: Params) -> list[UserEvent]:
    named = lines_with_ids(
        params.items or (), lambda item: first_id(item_id=_known(item.item_id), item_name=_known(item.item_name))
    )
    lines = [schema.Line(item_id, amount(item.quantity), amount(item.price)) for item_id, item in named]
    if not lines and name != "refund":
        raise BadEvent(f"{name} needs `items`")
    if click := schema.CLICKS.get(TYPES[name]):
        return [click(user_id=user_id, ts=ts, item_id=line.item_id, rec_id=params.rec_id) for line in lines]
    order_id = first_id(transaction_id=_known(params.transaction_id))
    if name == "refund":
        return [schema.Refund(user_id=user_id, ts=ts, order_id=order_id, items=lines)]
    return [schema.Purchase(user_id=user_id, ts=ts, order_id=order_id, items=lines)]


def _known(value: T) -> T | None:
    return None if value == NOT_SET else value
