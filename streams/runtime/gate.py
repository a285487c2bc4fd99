"""Decides whether workers may use the learner's newest model version.

Each arriving order is a test that no version has seen. Before it is learned, the newest version and an earlier one, the
baseline, are each given one of its items and asked for the rest. The scores add up, over as many versions as it takes,
until they show one of two things:

- The newest does about as well. The baseline then moves forward.
- It is clearly worse. Versions are then held back, and workers go back to the baseline, until newer orders
  show otherwise.

Until then the last decision stands. Every version records it, so a restart does not forget it.
"""

import logging
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sidecart.models.metrics import ndcg
from sidecart.models.patch import Patch
from sidecart.models.recommender import Recommender
from sidecart.models.shop import Order, Pick, Query, Visit
from sidecart.streams.store.loading import route_to, route_to_baseline
from sidecart.streams.store.versions import NOT_FINITE, DamagedVersion, ModelStore, Provenance, Version

log = logging.getLogger(__name__)

PROBES = 200  # At most so many orders are scored for one version, and so many always bring a decision.
# For a decision before that: orders, and those in which the baseline found an item.
FEWEST_PROBES, FEWEST_HITS = 20, 10
TOP = 10
DEPTH = 30  # Lists are made longer than TOP, since items that only one of the versions may list are then taken out.
# Worse means by more than both of these. Scores wander from one second to the next, and freshness has a worth too.
TOLERANCE = 0.2
STANDARD_ERRORS = 3
# Some lasting changes are meant to cost NDCG, such as sinking a best seller that buyers keep returning.
LONGEST_HOLD_SECONDS = 86_400


class GateProbe(NamedTuple):
    """One item of an order as the anchor, and the rest as the answer."""

    user_id: str
    order: Order
    query: Query
    wanted: frozenset[str]


def probe(user_id: str, order: Order, before: Visit) -> GateProbe:
    anchor = order.items[order.ts % len(order.items)]
    visit = replace(before, now=order.ts, cart=(anchor,))
    return GateProbe(user_id, order, Query((anchor,), visit), frozenset(order.items) - {anchor})


class Gate:
    """For each version: `advance`, `score` any orders at hand, `judge`, write it, and then `note_written`."""

    def __init__(self, store: ModelStore, head: Version | None) -> None:
        """`head` is the version that the learner carries on from."""
        self._store = store
        self._newest, self._baseline = Recommender(), Recommender()
        self._baseline_version: Version | None = None
        self._next_baseline: int | None = None  # The version of the last decision. All since has been tested.
        self._scores: list[tuple[float, float]] = []  # The baseline's and the newest's, since the last decision.
        self._recent_scores: deque[float] = deque(maxlen=PROBES)
        self._room = PROBES
        self._held_back: str | None = None
        self._held_since: float | None = None
        if head:
            _apply(self._newest, route_to(store, head).patches)
            held_back, held_since = head.provenance.held_back, head.provenance.held_since
            if held_since or held_back not in (None, NOT_FINITE):
                self._held_back = held_back if held_back != NOT_FINITE else "NDCG@10 on new orders fell"
                self._held_since = held_since or head.created  # Manifests of format 1 do not say since when.
            self.note_written(head)

    def advance(self, patch: Patch) -> None:
        """Makes the candidate the newest version. A whole patch's tensors are kept, and written to."""
        self._newest.apply(patch)
        self._room = PROBES

    def score(self, probes: Sequence[GateProbe]) -> None:
        """The orders must be ones that no version has learned."""
        if not self._baseline_version or not (probes := probes[: self._room]):
            return
        self._room -= len(probes)
        queries = [probe.query for probe in probes]
        lists = (recommender.recommend(queries, DEPTH) for recommender in (self._baseline, self._newest))
        for probe, old, new in zip(probes, *lists, strict=True):
            if wanted := set(self._allowed_in_both(probe.query, sorted(probe.wanted))):
                self._scores.append((self._ndcg(probe.query, old, wanted), self._ndcg(probe.query, new, wanted)))
                self._recent_scores.append(self._scores[-1][1])

    def judge(self, provenance: Provenance) -> Provenance:
        """Gives the candidate's provenance with the decision filled in."""
        baseline = self._store.baseline()
        number = baseline.number if baseline else None
        if baseline is None:  # Workers have nothing else.
            self._release()
        elif self._held_since and time.time() - self._held_since > LONGEST_HOLD_SECONDS:
            log.warning("versions have been held back for a day, and %s is out of date; releasing", baseline.name)
            self._release()
            number = None
        elif (worse := self._is_worse()) is not None:
            if worse:
                old, new = np.mean(self._scores, axis=0)
                self._held_back = f"NDCG@10 on new orders fell from {old:.3f} to {new:.3f}"
                self._held_since, self._scores = self._held_since or time.time(), []
            else:
                # Not the candidate itself, whose own changes may have met only the last few orders.
                number = None if self._held_since else self._next_baseline
                self._release()
        enough = len(self._recent_scores) >= FEWEST_PROBES
        score = round(float(np.mean(self._recent_scores)), 4) if enough else None
        return replace(provenance, score=score, held_back=self._held_back, held_since=self._held_since, baseline=number)

    def note_written(self, version: Version) -> None:
        if self._next_baseline is None:
            self._next_baseline = version.number
        with suppress(DamagedVersion):  # The learner then writes its model whole, which gives a new baseline.
            if route := route_to_baseline(self._store, self._baseline_version):
                _apply(self._baseline, route.patches)
                self._baseline_version = route.version

    def _release(self) -> None:
        self._held_back = self._held_since = self._next_baseline = None
        self._scores = []

    def _is_worse(self) -> bool | None:
        """None while the scores leave it open. Ending a hold takes evidence, just as starting one does."""
        if len(self._scores) < FEWEST_PROBES:
            return None
        old, new = np.array(self._scores).T
        loss, tolerated = (old - new).mean(), TOLERANCE * old.mean()
        margin = STANDARD_ERRORS * (old - new).std() / np.sqrt(len(old))
        if loss > max(tolerated, margin):
            return True
        if len(old) >= PROBES:
            return bool(self._held_since and loss > tolerated)
        return False if loss + margin <= tolerated and np.count_nonzero(old) >= FEWEST_HITS else None

    def _ndcg(self, query: Query, picks: list[Pick], wanted: set[str]) -> float:
        items = [pick.item_id for pick in picks]
        while items and items[-1] not in wanted:  # They can't change the score, and checking them takes time.
            items.pop()
        return ndcg(self._allowed_in_both(query, items), wanted, TOP)

    def _allowed_in_both(self, query: Query, items: list[str]) -> list[str]:
        """Workers lay today's catalogue over any version, so one must not win by listing what has since sold out.

        An item that a version does not know stays in: to have lost it, or not to have met it yet, is a real fault.
        """
        for recommender in (self._baseline, self._newest):
            admitted = set(recommender.admit(query, items, "auto"))
            items = [item for item in items if item in admitted or recommender.product(item) is None]
        return items


def _apply(recommender: Recommender, patches: Iterable[Patch]) -> None:
    for patch in patches:
        recommender.apply(patch)
