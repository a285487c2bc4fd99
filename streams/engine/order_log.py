"""A shopper's orders in a form that takes little memory while the shopper is only clicking.

Decoded, a year of grocery orders is a thousand objects. A click needs none of them, since the ranker keeps its own
summary of the orders. So a worker, which has thousands of shoppers in mid-visit, keeps the orders as they are stored.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from sidecart.models.shop import Order

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[Order, ...]).decode


class OrderLog(Sequence[Order]):
    """Immutable, and oldest first. After `pack`, the first use of an order decodes them all again."""

    __slots__ = ("_count", "_encoded", "_orders", "event_ids", "latest_ts")

    def __init__(self, orders: tuple[Order, ...], encoded: bytes | None = None) -> None:
        self._orders: tuple[Order, ...] | None = orders
        self._encoded, self._count = encoded, len(orders)
        # What a click is compared with, to tell whether it is late or a duplicate.
        self.latest_ts = orders[-1].ts if orders else -1
        self.event_ids = frozenset([order.event_id for order in orders if order.event_id])

    @classmethod
    def decode(cls, encoded: bytes) -> "OrderLog":
        return cls(_decode(encoded), encoded)

    def encoded(self) -> bytes:
        if self._encoded is None:
            self._encoded = _encode(self._orders)
        return self._encoded

    def decoded(self) -> tuple[Order, ...]:
        if self._orders is None:
            self._orders = _decode(self.encoded())
        return self._orders

    def pack(self) -> None:
        self.encoded()
        self._orders = None

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: Any) -> Any:
        return self.decoded()[place]

    def __iter__(self) -> Iterator[Order]:
        return iter(self.decoded())
