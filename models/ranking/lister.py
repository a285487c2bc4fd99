"""Turns queries into arrays and runs the kernels on them. The recommender and the trainer's sampler both use it."""

import math
import struct
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sidecart.models.compiled import kernel
from sidecart.models.counting.clock import DAY
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.candidates import gather
from sidecart.models.ranking.encoder import encode
from sidecart.models.ranking.features import describe
from sidecart.models.ranking.habits import MOST_BYTES, SHOPPER, digest, size_of, slots_for, who_at
from sidecart.models.ranking.history import HEADER, NO_HISTORY, History, history, returned
from sidecart.models.ranking.question import CLICK, QUESTION, Items, read_anchors, read_clicks
from sidecart.models.ranking.selection import score, select
from sidecart.models.ranking.signals import SOURCES, feature_mask
from sidecart.models.ranking.workspace import CLICKS, MOST_LINES, PICK, WORK
from sidecart.models.shop import Click, Past, Query, Scalar
from sidecart.models.tables.facts import key
from sidecart.models.tables.layout import PROFILE_BUCKETS, Arrays
from sidecart.models.tables.model import Model

PROFILE_FIELDS = 8
_KINDS = {"view": source.VIEW, "cart": source.CART, "uncart": source.UNCART}
_pack_question, _pack_click = struct.Struct("7q").pack, struct.Struct("iiq").pack
_pack_shopper = struct.Struct(f"qfi{SHOPPER.itemsize - 16}x").pack  # Its first three fields, and zeros.
_CLICK_BYTES = CLICK.itemsize
_NOTHING, _NOBODY = np.zeros(0, np.int64), repeat(0)


class Ranked(NamedTuple):
    picks: np.ndarray  # Of all the lists, end to end. `because` is a place in `items`, or -1.
    ends: np.ndarray
    items: list[str | None]


class _Memo:
    """What a lister keeps on a shopper's `Past`. Each part is checked before use against what it was made from."""

    __slots__ = (
        "address",
        "epoch",
        "history",
        "moves",
        "names",
        "packed_moves",
        "packed_views",
        "past",
        "views",
        "who",
    )

    def __init__(self, history: History = NO_HISTORY) -> None:
        self.past: tuple[object, ...] = ()
        self.history, self.who, self.address = history, array("b"), 0
        self.epoch = self.names = object()
        self.views: tuple[Click, ...] = ()
        self.moves: tuple[Click, ...] = ()
        self.packed_views = self.packed_moves = b""


@kernel
def _digest(
    tables: tuple[np.ndarray, np.ndarray, np.ndarray],
    work: np.ndarray,
    past: np.ndarray,
    refunded: np.ndarray,
    profile: np.ndarray,
    address: int,
) -> int:
    (nodes, vectors, encoder), who = tables, who_at(address)
    digest(nodes, work[0], past, refunded, who)
    encode(encoder[0], vectors, work[0], past, profile, who.shopper[0])
    return size_of(who)


@kernel
def _rank(
    model: Arrays,
    works: np.ndarray,
    questions: np.ndarray,
    rows: np.ndarray,
    clicks: np.ndarray,
    picks: np.ndarray,
    ends: np.ndarray,
) -> None:
    work, row, click, end = works[0], 0, 0, 0
    for number in range(len(questions)):
        question, who = questions[number], who_at(questions[number].who)
        keys, moves = row + question.anchors + question.cart, click + question.views
        items = Items(rows[row : row + question.anchors], rows[row:keys], rows[keys : keys + question.keys])
        work.idle = max(question.now - who.shopper[0].latest, 0) / DAY
        read_anchors(model, work, items.anchors, row)
        read_clicks(work, question.now, clicks[click:moves], clicks[moves : moves + question.moves])
        gather(model, work, items, who)
        describe(model, work, who)
        score(model, work)
        length = select(model, work, picks[end:])
        ends[number] = end = end + length
        row, click = keys + question.keys, moves + question.moves


def profile_buckets(profile: Mapping[str, Scalar]) -> list[int]:
    """Numbers are put in bands about 40% wide, so that near values share a vector."""

    def band(value: Scalar) -> Scalar:
        if isinstance(value, int | float) and 16 < abs(value) < math.inf:
            return f"{value > 0}{round(2 * math.log2(abs(value)))}"
        return round(value, 1) if isinstance(value, float) else value

    fields = sorted(name for name, value in profile.items() if value is not None)[:PROFILE_FIELDS]
    return [key(name, str(band(profile[name]))) % PROFILE_BUCKETS for name in fields]


def _aligned(size: int) -> np.ndarray:
    """Zero bytes that start on a cache line."""
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class Lister:
    """`stranger` gives, for an item that the model lacks, a row to stand in for it (or 0), its group and its family."""

    def __init__(self, model: Model, stranger: Callable[[str], tuple[int, int, int]]) -> None:
        self.model, self._stranger = model, stranger
        self._work, self._scratch = _aligned(WORK.itemsize).view(WORK), _aligned(MOST_BYTES)
        self._scratch_address, self._scratch_bytes = self._scratch.ctypes.data, self._scratch.data
        self.work = self._work[0]  # Holds the last query's candidates and features.
        self._memo_key = object()
        self.forget_digests()
        self.configure()

    def forget_digests(self) -> None:
        """To be called when the encoder, or an item's vector, kind or brand, has changed."""
        self._epoch = object()

    def follow(self) -> None:
        """To be called when the model's tables may have grown."""
        self.arrays = self.model.arrays()
        self._digest_tables = self.arrays.nodes, self.arrays.vectors, self.model.encoder.rows

    def configure(self) -> None:
        """To be called when the model's settings have changed."""
        settings, work = self.model.settings, self.work
        self.follow()
        work["candidates"], work["variety"] = settings.candidates, settings.variety
        work["satisfaction"], work["uses"], work["mask"] = settings.satisfaction, True, feature_mask(settings.without)
        for signal in settings.without:
            work["uses"][SOURCES.get(signal, [])] = False

    def digest(self, past: Past, history: History) -> array:
        """The bytes of a `Who`."""
        packed, stream = history.packed, history.stream()
        while len(stream) - HEADER * len(packed) > MOST_LINES:
            stream, packed = stream[len(packed[0]) // stream.itemsize :], packed[1:]
        lines, refunded, profile = len(stream) - HEADER * len(packed), _NOTHING, _NOTHING
        self._scratch_bytes[: SHOPPER.itemsize] = _pack_shopper(
            past.orders[-1].ts if packed else 0, len(packed), slots_for(lines)
        )
        if past.refunds:
            items = (item for refund in past.refunds for item in returned(refund, past))
            refunded = np.fromiter(map(self.model.names.rows.get, items, _NOBODY), np.int64)
        if past.profile:
            profile = np.array(profile_buckets(past.profile), np.int64)
        size = _digest(self._digest_tables, self._work, stream, refunded, profile, self._scratch_address)
        who = array("b")
        who.frombytes(self._scratch_bytes[:size])
        return who

    def acquaint(self, past: Past, history: History) -> Past:
        """A copy for a few queries, whose digest goes with it. `history` spares looking its orders up again."""
        self.follow()
        return replace(past, memos={self._memo_key: _Memo(history)})

    def rank(self, queries: Sequence[Query], count: int, only_new: bool) -> Ranked:
        row_of, names, epoch, memo_key = (
            self.model.names.rows.get,
            self.model.names.edition,
            self._epoch,
            self._memo_key,
        )
        questions, whos = [], []
        clicks: list[bytes] = []
        rows: list[int] = []
        items: list[str | None] = []
        for query in queries:
            anchors, visit = query.anchors, query.visit
            past, views, moves = visit.past, visit.views, visit.moves
            if (memo := past.memos.get(memo_key)) is None:
                memo = past.memos[memo_key] = _Memo()
            if (
                memo.names is not names
                or memo.epoch is not epoch
                or memo.past != (past.orders, past.refunds, past.profile)
            ):
                self._renew(memo, past)
            if views is not memo.views:
                memo.packed_views, memo.views = self._packed(views, memo.views, memo.packed_views), views
            if moves is not memo.moves:
                memo.packed_moves, memo.moves = self._packed(moves, memo.moves, memo.packed_moves), moves
            held = anchors if visit.cart is anchors else anchors + visit.cart
            found = [*map(row_of, held, _NOBODY)]
            items += held
            if 0 in found:
                items += repeat(None, self._stand_in(found, held, len(anchors)))
            rows += found
            whos.append(memo.who)  # So that the address stays good, whatever becomes of the memo.
            clicks += memo.packed_views, memo.packed_moves
            views_packed, moves_packed = len(memo.packed_views) // _CLICK_BYTES, len(memo.packed_moves) // _CLICK_BYTES
            sizes = len(anchors), len(held) - len(anchors), len(found) - len(held), views_packed, moves_packed
            questions.append(_pack_question(visit.now, memo.address, *sizes))
        self.work["length"], self.work["only_new"] = count, only_new
        picks, ends = np.empty(count * len(queries), PICK), np.empty(len(queries), np.int64)
        batch = (
            np.frombuffer(b"".join(questions), QUESTION),
            np.array(rows, np.int64),
            np.frombuffer(b"".join(clicks), CLICK),
        )
        _rank(self.arrays, self._work, *batch, picks, ends)
        return Ranked(picks[: ends[-1] if queries else 0], ends, items)

    def _renew(self, memo: _Memo, past: Past) -> None:
        names, sources = self.model.names, (past.orders, past.refunds, past.profile)
        looked_up = history(past.orders, names, memo.history)
        if looked_up is not memo.history or memo.epoch is not self._epoch or memo.past[1:] != sources[1:]:
            memo.who = self.digest(past, looked_up)
            memo.history, memo.address, memo.epoch = looked_up, memo.who.buffer_info()[0], self._epoch
        if memo.names is not names.edition:
            memo.views = memo.moves = ()
            memo.packed_views = memo.packed_moves = b""
        memo.past, memo.names = sources, names.edition

    def _packed(self, clicks: tuple[Click, ...], earlier: tuple[Click, ...], packed: bytes) -> bytes:
        """Looks up only the newest click, if `packed`, which was made of `earlier`, has the rest."""
        row_of, rest = self.model.names.rows.get, clicks[-CLICKS:-1]
        if clicks == earlier:
            return packed
        if rest and rest == earlier[-len(rest) :]:
            new = clicks[-1]
            return packed[-len(rest) * _CLICK_BYTES :] + _pack_click(row_of(new.item_id, 0), _KINDS[new.kind], new.ts)
        return b"".join([_pack_click(row_of(c.item_id, 0), _KINDS[c.kind], c.ts) for c in clicks[-CLICKS:]])

    def _stand_in(self, rows: list[int], held: tuple[str, ...], anchors: int) -> int:
        """For the items that the model lacks. Their keys are added to `rows`, and counted."""
        for place, item in enumerate(held):
            if not rows[place]:
                rows[place], group, family = self._stranger(item)
                rows += (group, family) if family and place < anchors else (group,)
        return len(rows) - len(held)
