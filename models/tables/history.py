"""A shopper's orders as row numbers: one flat int64 stream of (time, length, rows...) for each order, oldest first."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sidecart.models.shop import Order, Past, RefundFact
from sidecart.models.tables.ids import IdMap

TIME, LENGTH, HEADER = 0, 1, 2


class OrderRows(NamedTuple):
    orders: Sequence[Order]
    packed: list[bytes]  # One for each order.
    unknown: tuple[str, ...]  # Items that had no row.
    epoch: object

    def holds(self, names: IdMap) -> bool:
        return self.epoch is names.epoch and not (self.unknown and any(item in names.rows for item in self.unknown))

    def stream(self) -> np.ndarray:
        return np.frombuffer(b"".join(self.packed), np.int64)


NO_ORDERS = OrderRows((), [], (), None)


def pack(ts: int, rows: list[int]) -> bytes:
    return array("q", [ts, len(rows), *rows]).tobytes()


def order_rows(orders: Sequence[Order], names: IdMap, earlier: OrderRows = NO_ORDERS) -> OrderRows:
    """Looks up only the newest order, if `earlier` has the rest."""
    packed: list[bytes] = []
    unknown: tuple[str, ...] = ()
    if earlier.holds(names):
        if orders is earlier.orders or orders == earlier.orders:
            return earlier
        dropped = len(earlier.orders) - len(orders) + 1
        if orders and dropped >= 0 and earlier.orders[dropped:] == orders[:-1]:
            packed = earlier.packed[dropped:]
            unknown = earlier.unknown
            if unknown and dropped:
                kept = {item for order in orders[:-1] for item in order.items}
                unknown = tuple(kept.intersection(unknown))
    row_of = names.rows.get
    for order in orders[len(packed) :]:
        rows = [row_of(item, 0) for item in order.items]
        if 0 in rows:
            unknown += tuple(item for item, row in zip(order.items, rows, strict=True) if not row)
        packed.append(pack(order.ts, rows))
    return OrderRows(orders, packed, unknown, names.epoch)


def returned(refund: RefundFact, past: Past) -> tuple[str, ...]:
    return refund.items or next((order.items for order in past.orders if order.id == refund.order_id), ())
