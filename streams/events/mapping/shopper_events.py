"""Clicks, orders and the other events of a shopper, from a shop's own record."""

from typing import Any

from sidecart.streams.events import limits, schema
from sidecart.streams.events.mapping.envelopes import Fields
from sidecart.streams.events.mapping.paths import KeyPath, dig, parsed, values_at
from sidecart.streams.events.mapping.shapes import RecordShape, RecordShapes
from sidecart.streams.events.mapping.values import FoundValues, checked, word_of
from sidecart.streams.events.schema import BadEvent, UserEvent
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables.names import plain
from sidecart.streams.events.words import GUEST, NEVER_PLACED, UNDONE

_UNDONE, _NEVER_PLACED = set(UNDONE.split()), set(NEVER_PLACED.split())


class ShopperEventReader:
    def __init__(self, settings: InputSettings, shapes: RecordShapes) -> None:
        self._settings, self._shapes = settings, shapes
        self._guests = {"", *(spell(str(settings.guest_id)) for spell in (str, str.title, str.upper))}

    def read(self, kind: str, found: Fields, fields: Fields, shape: RecordShape) -> list[UserEvent]:
        """`found` holds the values at `shape.event` in the record's `fields`."""
        said = FoundValues(found, shape.columns, self._settings)
        common: Fields = {"user_id": self._shopper(said), "ts": said.time(), "event_id": said.id("event_id") or None}
        if kind in ("purchase", "refund"):
            return self._order(kind, said, self._lines(fields, shape), common)
        if kind in schema.CLICKS:
            click, dwell, rec_id = schema.CLICKS[kind], said.number("dwell", 0), said.id("rec_id") or None
            if "item_id" in said.found or not (lines := self._lines(fields, shape)):
                return [click(**common, item_id=said.needed_id("item_id"), dwell=dwell, rec_id=rec_id)]
            event_id = common.pop("event_id")
            return [
                click(**common, item_id=item, event_id=event_id and _joined(event_id, item), dwell=dwell, rec_id=rec_id)
                for item in dict.fromkeys(line.needed_id("item_id") for line in lines)
            ]
        if kind == "engagement":
            rated = plain(said.columns["value"]).endswith("rating")
            signal = said.id("signal") or ("rating" if rated else None)
            common |= {"item_id": said.needed_id("item_id"), "value": said.number("value"), "signal": signal}
        elif kind == "impression":
            common["rec_id"] = said.needed_id("rec_id")
        elif kind == "merge":
            common |= self._merged_ids(said, common["user_id"]) | {"scope": said.found.get("scope", "always")}
        elif kind == "profile":
            common["attributes"] = parsed(said.found.get("attributes"))
        return [checked(common | {"type": kind})]

    def _shopper(self, said: FoundValues) -> str:
        if (user_id := said.id("user_id")) not in self._guests:
            return user_id
        if anonymous_id := said.id("anonymous_id"):
            return anonymous_id
        if visit := said.id("session_id") or said.id("order_id"):
            return schema.fitted_id(GUEST + visit)
        raise BadEvent(f"`{said.columns['user_id']}` names no shopper, and the record has no order or session")

    @staticmethod
    def _merged_ids(said: FoundValues, shopper: str) -> Fields:
        """A login may name the customer as `into`, or as `user_id` beside an `anonymous_id`."""
        if "into" not in said.found and said.id("anonymous_id") not in ("", shopper):
            return {"user_id": said.id("anonymous_id"), "into": shopper}
        return {"into": said.needed_id("into")}

    def _lines(self, fields: Fields, shape: RecordShape) -> list[FoundValues]:
        for path in shape.line_paths:
            if type(lines := parsed(dig(fields, path))) is list and lines:
                if len(lines) > limits.ORDER_LINES:
                    raise BadEvent(f"`{'.'.join(path)}` has more than {limits.ORDER_LINES} lines")
                return [self._line(path, line) for line in lines]
        return []

    def _line(self, array: KeyPath, line: Any) -> FoundValues:
        if type(line) is not dict:  # An array of item ids.
            line = {"item_id": line}
        places, columns = self._shapes.of_line(array, tuple(line))
        return FoundValues(values_at(line, places), columns, self._settings)

    def _order(self, kind: str, said: FoundValues, lines: list[FoundValues], common: Fields) -> list[UserEvent]:
        status = word_of(said.found.get("status"))
        if kind == "purchase" and status in _NEVER_PLACED:
            return []
        order_id = said.id("order_id")
        if kind == "purchase" and not (order_id := order_id or common["event_id"] or str(common["ts"] or "")):
            raise BadEvent(f"the order has no `{said.columns['order_id']}`, event id or time")
        if not lines and "item_id" in said.found:
            # The record is one line of an order. Under the order's own id, its other lines would be duplicates.
            lines, order_id = [said], order_id and _joined(order_id, said.id("item_id"))
        bought, returned = _bought_and_returned(lines)
        if lines and not (bought or returned):  # A refund of no items must not become one of the whole order.
            return []
        if kind == "refund":
            return [schema.Refund(**common, order_id=order_id or None, items=bought + returned or None)]
        if not lines:
            raise BadEvent(f"the order has no lines in `{said.columns['items']}`")
        events: list[UserEvent] = [schema.Purchase(**common, order_id=order_id, items=bought)] if bought else []
        if bought and (status in _UNDONE or said.found.get("cancelled", False) not in (False, "false")):
            events.append(schema.Refund(user_id=common["user_id"], ts=common["ts"], order_id=order_id))
        if returned:
            events.append(schema.Refund(user_id=common["user_id"], ts=common["ts"], items=returned))
        return events


def _bought_and_returned(lines: list[FoundValues]) -> tuple[list[schema.Line], list[schema.Line]]:
    """A negative quantity is a return. A line with no item, such as a tip, is left out unless all are like that."""
    bought: list[schema.Line] = []
    returned: list[schema.Line] = []
    for line in [line for line in lines if "item_id" in line.found] or lines:
        item_id, quantity, price = line.needed_id("item_id"), line.number("quantity"), line.number("price")
        if quantity == 0:
            continue
        if price is None and (total := line.number("line_total")) is not None:
            price = min(round(abs(total / (quantity or 1)), 6), limits.MAGNITUDE)
        (bought if (quantity or 1) > 0 else returned).append(schema.Line(item_id, quantity and abs(quantity), price))
    return bought, returned


def _joined(outer_id: str, item_id: str) -> str:
    return schema.fitted_id(f"{outer_id}/{item_id}")
