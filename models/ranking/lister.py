"""Turns queries into arrays and runs the kernels on them. The recommender and the trainer's sampler both use it."""

import math
from array import array
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from sidecart.models.compiled import kernel
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.candidates import gather
from sidecart.models.ranking.encoder import encode
from sidecart.models.ranking.features import F, Features, describe
from sidecart.models.ranking.habits import HABIT, MOST_LINES, SHOPPER, digest
from sidecart.models.ranking.history import HEADER, History, returned
from sidecart.models.ranking.selection import score, select
from sidecart.models.ranking.workspace import CLICKS, PICK, WORK, R
from sidecart.models.settings import MOST_CANDIDATES, Signal
from sidecart.models.shop import Past, Query, Scalar
from sidecart.models.tables.facts import key
from sidecart.models.tables.layout import PROFILE_BUCKETS, Arrays
from sidecart.models.tables.model import Model

PROFILE_FIELDS = 8
_CLICKS = {"view": source.VIEW, "cart": source.CART, "uncart": source.UNCART}

# What leaving a signal out takes away: sources of candidates, and features by prefix.
_SIGNALS: dict[Signal, tuple[list[int], tuple[str, ...]]] = {
    "pairs": ([source.PAIRS, source.RISING], ("pair_",)),
    "kinds": ([source.KINDS], ("kind_",)),
    "history": ([source.HABITS], ("own_", "expected")),
    "visit": ([source.VIEWED, source.TRAILED], ("visit_", "anchor_clicked", "expected")),
    "trend": ([], ("trend_", "anchor_trend")),
    "content": ([], ("content_",)),
    "poincare": ([source.POINCARE], ("poincare_",)),
    "graph": ([source.GRAPH], ("graph_",)),
    "encoder": ([], ("encoder_",)),
    "ranker": ([], ()),
}


class Who(NamedTuple):
    """A shopper's digested past."""

    shopper: np.ndarray
    places: np.ndarray  # By hash of key: a habit's number.
    habits: np.ndarray


@kernel
def _digest(
    nodes: np.ndarray,
    vectors: np.ndarray,
    encoder: np.ndarray,
    work: np.ndarray,
    past: np.ndarray,
    extras: tuple[np.ndarray, np.ndarray],
    who: Who,
) -> int:
    refunded, profile = extras
    digest(nodes, work[0], past, refunded, who)
    encode(encoder[0], vectors, work[0], past, profile, who.shopper[0])
    return who.shopper[0].habits


@kernel
def _rank(model: Arrays, work: np.ndarray, request: np.ndarray, who: Who, picks: np.ndarray) -> int:
    gather(model, work[0], request, who)
    describe(model, work[0], request, who)
    score(model, work[0])
    return select(model, work[0], request[R.length], picks)


def profile_buckets(profile: Mapping[str, Scalar]) -> list[int]:
    """Numbers are put in bands about 40% wide, so that near values share a vector."""

    def band(value: Scalar) -> Scalar:
        if isinstance(value, int | float) and 16 < abs(value) < math.inf:
            return f"{value > 0}{round(2 * math.log2(abs(value)))}"
        return round(value, 1) if isinstance(value, float) else value

    fields = sorted(name for name, value in profile.items() if value is not None)[:PROFILE_FIELDS]
    return [key(name, str(band(profile[name]))) % PROFILE_BUCKETS for name in fields]


@cache
def feature_mask(without: tuple[Signal, ...]) -> np.ndarray:
    """1 for each feature that is in use."""
    prefixes = tuple(prefix for signal in without for prefix in _SIGNALS[signal][1])
    return np.array([not name.startswith(prefixes) for name in Features._fields], np.float32)


def prior(without: tuple[Signal, ...]) -> np.ndarray:
    """The ranker's direct weights before any training: about chance times fit, in natural logarithms."""
    weights = np.zeros(len(F), np.float32)
    weights[F.expected if feature_mask(without)[F.expected] else F.cart_chance] = math.log(2)
    weights[F.fit] = 1.5 * math.log(2)
    weights[F.graph_distance] = -1.5
    weights[F.content_price_ratio] = -0.1  # A phone suggests a case more than a case suggests a phone.
    weights[F.own_refunded] = -2
    return weights


class Lister:
    """`stranger` gives, for an item that the model lacks, a row to stand in for it (or 0), its group and its family."""

    def __init__(self, model: Model, stranger: Callable[[str], tuple[int, int, int]]) -> None:
        self.model, self._stranger = model, stranger
        self._work = np.zeros(1, WORK)
        self.work = self._work[0]  # Holds the last query's candidates and features.
        self.picks = np.zeros(MOST_CANDIDATES, PICK)
        self.configure()

    def follow(self) -> None:
        """To be called when the model's tables may have grown."""
        self.arrays = self.model.arrays()

    def configure(self) -> None:
        """To be called when the model's settings have changed."""
        settings, work = self.model.settings, self.work
        self.follow()
        work["candidates"], work["variety"] = settings.candidates, settings.variety
        work["satisfaction"], work["uses"], work["mask"] = settings.satisfaction, True, feature_mask(settings.without)
        for signal in settings.without:
            work["uses"][_SIGNALS[signal][0]] = False

    def digest(self, past: Past, history: History) -> Who:
        packed, model = history.packed, self.model
        stream = history.stream()
        while len(stream) - HEADER * len(packed) > MOST_LINES:
            stream, packed = stream[len(packed[0]) // stream.itemsize :], packed[1:]
        lines, row_of = len(stream) - HEADER * len(packed), model.names.rows.get
        shopper = np.zeros(1, SHOPPER)
        shopper["orders"], shopper["latest"] = len(packed), past.orders[-1].ts if packed else 0
        who = Who(shopper, np.zeros(4 << lines.bit_length(), np.int16), np.zeros(3 * lines + 1, HABIT))
        refunded = [row_of(item, 0) for refund in past.refunds for item in returned(refund, past)]
        extras = np.array(refunded, np.int64), np.array(profile_buckets(past.profile) if past.profile else (), np.int64)
        habits = _digest(model.nodes.rows, model.vectors.rows, model.encoder.rows, self._work, stream, extras, who)
        who.habits.resize(habits + 1, refcheck=False)
        return who

    def rank(self, query: Query, who: Who, count: int, only_new: bool) -> int:
        """Fills `picks`, and returns how many there are."""
        visit, anchors, row_of = query.visit, query.anchors, self.model.names.rows.get
        held = anchors if visit.cart is anchors else anchors + visit.cart
        rows = [row_of(item, 0) for item in held]
        keys: list[int] = []
        if 0 in rows:
            for place, item in enumerate(held):
                if not rows[place]:
                    rows[place], group, family = self._stranger(item)
                    keys += (group, family) if family and place < len(anchors) else (group,)
        clicks = visit.clicks[-CLICKS:]
        request = [visit.now, count, only_new, len(anchors), len(held) - len(anchors), len(keys), len(clicks)]
        request += rows
        request += keys
        for click in clicks:
            request += (row_of(click.item_id, 0), _CLICKS[click.kind], click.ts)
        return _rank(self.arrays, self._work, np.frombuffer(array("q", request), np.int64), who, self.picks)
