"""Turns queries into arrays and runs the kernels on them. The recommender and the trainer's sampler both use it."""

import struct
from array import array
from collections.abc import Callable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sidecart.models.ranking.cache import UserCache
from sidecart.models.ranking.declare import SOURCES
from sidecart.models.ranking.encoder import ACTIVATIONS, profile_buckets
from sidecart.models.ranking.kernels import ASSESSMENT, rank_queries, score_columns, summarise_user
from sidecart.models.ranking.queries import CLICK, QUERY
from sidecart.models.ranking.scoring import NETWORK
from sidecart.models.ranking.selection import PICK
from sidecart.models.ranking.user_features import FEEDBACK, LARGEST, MOST_FEEDBACK, MOST_LINES, empty_block
from sidecart.models.ranking.weights import load_network
from sidecart.models.ranking.workspace import WORK, scratch
from sidecart.models.satisfaction.scores import RATING, REFUND_SCORE, rating_score
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.shop import INTENTS, Intent, Past, Query
from sidecart.models.tables.history import HEADER, TIME, OrderRows, returned
from sidecart.models.tables.model import Model

_pack_query = struct.Struct(f"{QUERY.itemsize // 8}q").pack
_NO_ITEMS, _NO_FEEDBACK = np.zeros(0, ASSESSMENT), np.zeros(0, FEEDBACK)
_NOTHING, _ROW_ZERO = np.zeros(0, np.int64), repeat(0)

# For an item that the model lacks: a row to stand in for it (or 0), and the hash of its product.
StandIn = Callable[[str], tuple[int, int]]


class Ranked(NamedTuple):
    picks: np.ndarray  # Of all the lists, end to end. `because` is a place in `items`, or -1.
    ends: np.ndarray
    items: list[str | None]


class Scored(NamedTuple):
    """One query's candidates."""

    rows: np.ndarray
    variants: np.ndarray  # The items of those products that would be listed.
    sources: np.ndarray
    features: np.ndarray  # (candidates, features), as the network sees them.
    scores: np.ndarray
    anchors: np.ndarray  # The rows of those that were weighed, newest first,
    anchor_weights: np.ndarray  # and their weights.


class Ranker:
    def __init__(self, model: Model, stand_in: StandIn) -> None:
        self._model, self._stand_in = model, stand_in
        self._work, self._network, self._activations = scratch(WORK), scratch(NETWORK), scratch(ACTIVATIONS)
        self._features = self._network["out"]["features"][0]
        self._block = scratch(LARGEST).view(np.uint8)
        self._block_address, self._block_bytes = self._block.ctypes.data, self._block.data
        self._cache_key = object()
        self.forget_users()
        self.load_weights()
        self.follow()

    def forget_users(self) -> None:
        """To be called when the encoder, or an item's vector, category or brand, has changed."""
        self._epoch = self._feedback_epoch = object()

    def forget_opinions(self) -> None:
        """To be called when items' satisfaction factors have changed. Only shoppers with feedback depend on those."""
        self._feedback_epoch = object()

    def load_weights(self) -> None:
        """To be called when the ranker's weights or the model's settings have changed."""
        load_network(self._network[0], self._model)
        without = self._model.settings.without
        enabled = [[intent in s.intents and s.signal not in without for s in SOURCES] for intent in INTENTS]
        self._work["enabled"][0, :, : len(SOURCES)] = enabled

    def follow(self) -> None:
        """To be called when the model's tables may have grown."""
        self.arrays = self._model.arrays()
        self._user_tables = self.arrays.nodes, self.arrays.vectors, self._model.encoder.rows, self.arrays.opinions

    def user_features(self, past: Past, orders: OrderRows) -> array:
        """The bytes of the shopper's `UserFeatures`."""
        packed, stream = orders.packed, orders.stream()
        while len(stream) - HEADER * len(packed) > MOST_LINES:
            stream, packed = stream[len(packed[0]) // stream.itemsize :], packed[1:]
        feedback = self._feedback(past) if past.refunds or past.engagements else _NO_FEEDBACK
        lines = len(stream) - HEADER * len(packed) + len(feedback)
        latest = int(np.frombuffer(packed[-1], np.int64)[TIME]) if packed else 0  # `past.orders` may be costly to read.
        start = empty_block(latest, len(packed), lines)
        self._block_bytes[: len(start)] = start
        profile = np.array(profile_buckets(past.profile), np.int64) if past.profile else _NOTHING
        size = summarise_user(
            self._user_tables, self._work, self._activations, stream, feedback, profile, self._block_address
        )
        features = array("b")
        features.frombytes(self._block_bytes[:size])
        return features

    def _feedback(self, past: Past) -> np.ndarray:
        settings, row_of = self._model.settings, self._model.names.rows.get
        given = [(row_of(item, 0), r.ts, REFUND_SCORE, True, True) for r in past.refunds for item in returned(r, past)]
        for rating in past.engagements:
            if rating.signal == RATING:
                score = float(rating_score(rating.value, settings.best_rating))
                is_bad = rating.value <= settings.disliked_rating_share * settings.best_rating
                given.append((row_of(rating.item_id, 0), rating.ts, score, False, is_bad))
        return np.array(sorted(given, key=itemgetter(1))[-MOST_FEEDBACK:], FEEDBACK)

    def with_own_cache(self, past: Past, orders: OrderRows) -> Past:
        """A copy for a few queries, which leaves nothing behind on the shopper.

        `orders` spares looking them up again.
        """
        self.follow()
        return replace(past, caches={self._cache_key: UserCache(orders)})

    def rank(
        self, queries: Sequence[Query], count: int, only_new: bool, intent: Intent, asked_about: np.ndarray = _NO_ITEMS
    ) -> Ranked:
        names, cache_key, row_of = self._model.names, self._cache_key, self._model.names.rows.get
        packed, users = [], []
        clicks: list[bytes] = []
        rows: list[int] = []
        items: list[str | None] = []
        for query in queries:
            anchors, visit, past = query.anchors, query.visit, query.visit.past
            cache = past.caches.get(cache_key) or past.caches.setdefault(cache_key, UserCache())
            epoch = self._feedback_epoch if past.refunds or past.engagements else self._epoch
            same = cache.orders is past.orders and cache.refunds is past.refunds and cache.profile is past.profile
            if not (
                same
                and cache.engagements is past.engagements
                and cache.epoch is epoch
                and cache.edition is names.edition
            ):
                cache.renew(past, names, epoch, self.user_features)
            views, moves = cache.views, cache.moves
            if views.log is not visit.views:
                views.follow(visit.views, names)
            if moves.log is not visit.cart_moves:
                moves.follow(visit.cart_moves, names)
            clicks += views.packed, moves.packed
            held = anchors if visit.cart is anchors else anchors + visit.cart
            found, hashes = [*map(row_of, held, _ROW_ZERO)], 0
            items += held
            if 0 in found:
                items += repeat(None, hashes := self._add_stand_ins(found, held))
            rows += found
            users.append(cache.features)  # So that the address stays good, whatever becomes of the cache.
            packed.append(
                _pack_query(
                    visit.now,
                    cache.address,
                    anchors[-1:] == visit.cart[-1:],
                    len(anchors),
                    len(held),
                    hashes,
                    views.count,
                    moves.count,
                )
            )
        self._work["length"], self._work["only_new"] = count, only_new
        self._work["asked_intent"] = INTENTS.index(intent)
        picks, ends = np.empty(count * len(queries), PICK), np.empty(len(queries), np.int64)
        asked, item_rows = np.frombuffer(b"".join(packed), QUERY), np.frombuffer(array("q", rows), np.int64)
        clicked = np.frombuffer(b"".join(clicks), CLICK)
        rank_queries(self.arrays, self._work, self._network, asked, item_rows, clicked, picks, ends, asked_about)
        return Ranked(picks[: ends[-1] if queries else 0], ends, items)

    def last_scored(self) -> Scored:
        """Copies of what the last query left in the scratch memory."""
        work = self._work[0]
        size = int(work["size"])
        candidates, features = work["candidates"][:size], self._features[:, :size].T
        anchors = work["anchors"][: work["anchor_count"]]
        fields = candidates["row"], candidates["variant"], candidates["source"], features, work["scores"][:size]
        return Scored(*map(np.copy, (*fields, anchors["row"], anchors["weight"])))

    def assess(self, query: Query, rows: Sequence[int], only_new: bool, intent: Intent) -> np.ndarray:
        """For any items, candidates or not: what would keep each one's product out of the list, and its chance."""
        assessed = np.zeros(len(rows), ASSESSMENT)
        assessed["row"] = rows
        for first in range(0, len(rows), MOST_CANDIDATES):
            self.rank([query], 0, only_new, intent, assessed[first : first + MOST_CANDIDATES])
        return assessed

    def score(self, features: np.ndarray) -> np.ndarray:
        """The scores of up to MOST_CANDIDATES rows of features."""
        self._features[:, : len(features)] = features.T
        score_columns(self._work, self._network, len(features))
        return self._work["scores"][0, : len(features)].copy()

    def _add_stand_ins(self, rows: list[int], held: tuple[str, ...]) -> int:
        """For the items that the model lacks. Their hashes are added to `rows`, and counted."""
        for place, item in enumerate(held):
            if not rows[place]:
                rows[place], product = self._stand_in(item)
                rows.append(product)
        return len(rows) - len(held)
