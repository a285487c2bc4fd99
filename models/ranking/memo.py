"""What is worked out about a shopper once, and kept on their `Past` for the next query."""

import struct
from array import array
from collections.abc import Callable

from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.history import NO_HISTORY, History, history
from sidecart.models.ranking.question import CLICK
from sidecart.models.ranking.workspace import CLICKS
from sidecart.models.shop import Click, Past
from sidecart.models.tables.ids import IdMap

_KINDS = {"view": source.VIEW, "cart": source.CART, "uncart": source.UNCART}
_pack_click = struct.Struct("iiq").pack
_CLICK_BYTES = CLICK.itemsize


class Clicks:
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


class Memo:
    """Holds for a `Past` with these very orders, refunds and profile, while `edition` and `epoch` are current."""

    __slots__ = ("address", "edition", "epoch", "history", "moves", "orders", "profile", "refunds", "views", "who")

    def __init__(self, looked_up: History = NO_HISTORY) -> None:
        self.orders = self.refunds = self.profile = self.epoch = self.edition = object()
        self.history, self.who, self.address = looked_up, array("b"), 0
        self.views, self.moves = Clicks(), Clicks()

    def renew(self, past: Past, names: IdMap, epoch: object, digest: Callable[[Past, History], array]) -> None:
        """Remakes only what no longer holds."""
        looked_up = history(past.orders, names, self.history)
        same = self.epoch is epoch and self.refunds == past.refunds and self.profile == past.profile
        if looked_up is not self.history or not same:
            self.history, self.epoch, self.who = looked_up, epoch, digest(past, looked_up)
            self.address = self.who.buffer_info()[0]
        if self.edition is not names.edition:
            self.edition, self.views, self.moves = names.edition, Clicks(), Clicks()
        self.orders, self.refunds, self.profile = past.orders, past.refunds, past.profile
