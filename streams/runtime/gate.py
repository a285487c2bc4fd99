"""The check that a new model version must pass before workers use it."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sidecart.models.metrics import ndcg
from sidecart.models.patch import Patch
from sidecart.models.recommender import Recommender
from sidecart.models.shop import Order, Query, Visit
from sidecart.streams.store.versions import NOT_FINITE

PROBES = 200
FEWEST_PROBES = 20
TOP = 10
# Worse means by more than both of these. Scores wander from one second to the next, and freshness has a worth too.
TOLERANCE = 0.2
STANDARD_ERRORS = 3


class Probe(NamedTuple):
    """One item of an order as the anchor, and the rest as the answer."""

    user_id: str
    query: Query
    wanted: frozenset[str]


class Verdict(NamedTuple):
    score: float | None
    held_back: str | None


def probe(user_id: str, order: Order, before: Visit) -> Probe:
    anchor = order.items[order.ts % len(order.items)]
    visit = replace(before, now=order.ts, cart=(anchor,))
    return Probe(user_id, Query((anchor,), visit), frozenset(order.items) - {anchor})


def _finite(patch: Patch) -> bool:
    return all(np.isfinite(tensor).all() for tensor in patch.tensors.values() if tensor.dtype.kind == "f")


class Gate:
    """Compares each candidate with the last version that passed, on orders that the candidate has not learned.

    Where those are few, they are made up with orders that both versions have learned.
    """

    def __init__(self, newest: Iterable[Patch], released: Callable[[], Iterable[Patch]], held_back: bool) -> None:
        """`released` leads to the last version that passed, and `held_back` says that `newest` is not that one."""
        self._newest, self._read_released = _recommender(newest), released
        self._released = _recommender(released()) if held_back else self._newest
        self._familiar: deque[Probe] = deque(maxlen=PROBES)

    def judge(self, patch: Patch, unseen: Sequence[Probe], learned: Sequence[Probe]) -> Verdict:
        """`learned` went into this patch."""
        if not _finite(patch):
            return Verdict(None, NOT_FINITE)
        probes = [*self._familiar, *unseen][-PROBES:]
        # First, since `_released` is usually the very recommender that the patch is about to change.
        old = _gains(self._released, probes) if len(probes) >= FEWEST_PROBES else None
        self._newest.apply(patch)
        score = None
        if old is not None:
            new = _gains(self._newest, probes)
            score, loss = round(float(new.mean()), 4), old - new
            if loss.mean() > max(TOLERANCE * old.mean(), STANDARD_ERRORS * loss.std() / np.sqrt(len(probes))):
                if self._released is self._newest:  # Only now is a second copy of the model needed.
                    self._released = _recommender(self._read_released())
                return Verdict(score, f"NDCG@10 on recent orders fell from {old.mean():.3f} to {score:.3f}")
        self._released = self._newest
        self._familiar.extend(learned)
        return Verdict(score, None)

    def forget(self, user_id: str) -> None:
        self._familiar = deque((probe for probe in self._familiar if probe.user_id != user_id), maxlen=PROBES)


def _recommender(patches: Iterable[Patch]) -> Recommender:
    recommender = Recommender()
    for patch in patches:
        recommender.apply(patch)
    return recommender


def _gains(recommender: Recommender, probes: Sequence[Probe]) -> np.ndarray:
    lists = recommender.recommend([probe.query for probe in probes], TOP)
    ranked = ([pick.item_id for pick in picks] for picks in lists)
    return np.array([ndcg(items, probe.wanted, TOP) for probe, items in zip(probes, ranked, strict=True)])
