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
from sidecart.models.ranking.candidates import gather
from sidecart.models.ranking.encoder import encode
from sidecart.models.ranking.features import describe
from sidecart.models.ranking.habits import MOST_BYTES, SHOPPER, digest, size_of, slots_for, who_at
from sidecart.models.ranking.history import HEADER, History, returned
from sidecart.models.ranking.memo import Memo
from sidecart.models.ranking.question import CLICK, QUESTION, Items, foresee, read_anchors, read_clicks
from sidecart.models.ranking.selection import score, select
from sidecart.models.ranking.signals import SOURCES, feature_mask
from sidecart.models.ranking.workspace import MOST_LINES, PICK, WORK
from sidecart.models.shop import Past, Query, Scalar
from sidecart.models.tables.facts import key
from sidecart.models.tables.layout import PROFILE_BUCKETS, Arrays
from sidecart.models.tables.model import Model

PROFILE_FIELDS = 8
_pack_question = struct.Struct(f"{QUESTION.itemsize // 8}q").pack
_pack_shopper = struct.Struct(f"qfi{SHOPPER.itemsize - 16}x").pack  # Its first three fields, and zeros.
_NOTHING, _NOBODY = np.zeros(0, np.int64), repeat(0)


class Ranked(NamedTuple):
    picks: np.ndarray  # Of all the lists, end to end. `because` is a place in `items`, or -1.
    ends: np.ndarray
    items: list[str | None]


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
        keys, moves = row + question.held, click + question.views
        items = Items(rows[row : row + question.anchors], rows[row:keys], rows[keys : keys + question.keys])
        work.idle = max(question.now - who.shopper[0].latest, 0) / DAY
        read_anchors(model, work, items.anchors, row)
        read_clicks(work, question.now, clicks[click:moves], clicks[moves : moves + question.moves])
        gather(model, work, items, who)
        describe(model, work, who)
        row, click = keys + question.keys, moves + question.moves
        if number + 1 < len(questions):
            foresee(model, questions[number + 1], rows[row:])
        score(model, work)
        length = select(model, work, picks[end:])
        ends[number] = end = end + length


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
        return replace(past, memos={self._memo_key: Memo(history)})

    def rank(self, queries: Sequence[Query], count: int, only_new: bool) -> Ranked:
        names, epoch, memo_key, row_of = self.model.names, self._epoch, self._memo_key, self.model.names.rows.get
        questions, whos = [], []
        clicks: list[bytes] = []
        rows: list[int] = []
        items: list[str | None] = []
        for query in queries:
            anchors, visit, past = query.anchors, query.visit, query.visit.past
            memo = past.memos.get(memo_key) or past.memos.setdefault(memo_key, Memo())
            same = memo.orders is past.orders and memo.refunds is past.refunds and memo.profile is past.profile
            if not (same and memo.epoch is epoch and memo.edition is names.edition):
                memo.renew(past, names, epoch, self.digest)
            views, moves = memo.views, memo.moves
            if views.log is not visit.views:
                views.follow(visit.views, names)
            if moves.log is not visit.moves:
                moves.follow(visit.moves, names)
            clicks += views.packed, moves.packed
            held = anchors if visit.cart is anchors else anchors + visit.cart
            found, keys = [*map(row_of, held, _NOBODY)], 0
            items += held
            if 0 in found:
                items += repeat(None, keys := self._stand_in(found, held, len(anchors)))
            rows += found
            whos.append(memo.who)  # So that the address stays good, whatever becomes of the memo.
            questions.append(
                _pack_question(visit.now, memo.address, len(anchors), len(held), keys, views.count, moves.count)
            )
        self.work["length"], self.work["only_new"] = count, only_new
        picks, ends = np.empty(count * len(queries), PICK), np.empty(len(queries), np.int64)
        asked, clicked = np.frombuffer(b"".join(questions), QUESTION), np.frombuffer(b"".join(clicks), CLICK)
        _rank(self.arrays, self._work, asked, np.frombuffer(array("q", rows), np.int64), clicked, picks, ends)
        return Ranked(picks[: ends[-1] if queries else 0], ends, items)

    def _stand_in(self, rows: list[int], held: tuple[str, ...], anchors: int) -> int:
        """For the items that the model lacks. Their keys are added to `rows`, and counted."""
        for place, item in enumerate(held):
            if not rows[place]:
                rows[place], group, family = self._stranger(item)
                rows += (group, family) if family and place < anchors else (group,)
        return len(rows) - len(held)
