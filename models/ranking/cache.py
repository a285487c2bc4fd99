"""What is worked out about a shopper once, and kept on their `Past` for the next query."""

import struct
from array import array
from collections.abc import Callable

from sidecart.models.ranking.queries import CLICK
from sidecart.models.ranking.workspace import CART, CLICKS, UNCART, VIEW
from sidecart.models.shop import Click, Past
from sidecart.models.tables.history import NO_ORDERS, OrderRows, order_rows
from sidecart.models.tables.ids import IdMap

_KINDS = {"view": VIEW, "cart": CART, "uncart": UNCART}
_pack_click = struct.Struct("iiq").pack
_CLICK_BYTES = CLICK.itemsize


class PackedClicks:
    """The newest of one log, as CLICK records."""

    __slots__ = ("count", "log", "packed")

    def __init__(self) -> None:
        self.log: tuple[Click, ...] = ()
        self.packed, self.count = b"", 0

    def follow(self, log: tuple[Click, ...], names: IdMap) -> None:
        """Looks up only the newest click, if the rest are held already."""
        row_of, rest = names.rows.get, log[-CLICKS:-1]
        if rest and rest == self.log[-len(rest) :]:
            kept, new = self.packed[-len(rest) * _CLICK_BYTES :], log[-1]
            self.packed = kept + _pack_click(row_of(new.item_id, 0), _KINDS[new.kind], new.ts)
        elif log != self.log:
            self.packed = b"".join([_pack_click(row_of(c.item_id, 0), _KINDS[c.kind], c.ts) for c in log[-CLICKS:]])
        self.log, self.count = log, len(self.packed) // _CLICK_BYTES


class UserCache:
    """Holds for a `Past` with these very orders, feedback and profile, while `edition` and `epoch` are current."""

    __slots__ = (
        "address",
        "edition",
        "engagements",
        "epoch",
        "features",
        "moves",
        "orders",
        "profile",
        "refunds",
        "rows",
        "views",
    )

    def __init__(self, rows: OrderRows = NO_ORDERS) -> None:
        self.orders = self.refunds = self.engagements = self.profile = self.epoch = self.edition = object()
        self.rows, self.features, self.address = rows, array("b"), 0
        self.views, self.moves = PackedClicks(), PackedClicks()

    def renew(self, past: Past, names: IdMap, epoch: object, summarise: Callable[[Past, OrderRows], array]) -> None:
        """Remakes only what no longer holds."""
        rows = order_rows(past.orders, names, self.rows)
        same_feedback = self.refunds == past.refunds and self.engagements == past.engagements
        same = self.epoch is epoch and same_feedback and self.profile == past.profile
        if rows is not self.rows or not same:
            self.rows, self.epoch, self.features = rows, epoch, summarise(past, rows)
            self.address = self.features.buffer_info()[0]
        if self.edition is not names.edition:
            self.edition, self.views, self.moves = names.edition, PackedClicks(), PackedClicks()
        self.orders, self.refunds, self.profile = past.orders, past.refunds, past.profile
        self.engagements = past.engagements
