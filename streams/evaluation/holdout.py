"""Trains on the earlier part of a log, and scores the model and two plain methods on the rest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from sidecart.models.metrics import ndcg
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Lesson, Order, Product
from sidecart.models.trainer import Trainer
from sidecart.streams.errors import SidecartError
from sidecart.streams.evaluation.baskets import Baselines, Baskets, Complements
from sidecart.streams.evaluation.metrics import Scores, scores
from sidecart.streams.evaluation.probes import Probe, probes_of
from sidecart.streams.evaluation.replay import replay

FORMAT = 1
METHODS = ("sidecart", "bought together", "best sellers")
COMPLEMENTS, NEW_ITEMS, ANY, COLD_ITEMS, NEW_USERS = SLICES = (
    "complements",
    "new-to-user items",
    "any item",
    "cold items",
    "new users",
)
COLD_ORDERS = 5  # An item with fewer, at the time, is cold.


class Plan(NamedTuple):
    test_share: float
    length: int
    frozen: bool
    most_probes: int


class Slice(Struct):
    probes: int
    methods: dict[str, Scores]


class Study(Struct):
    format: int
    method: str
    count: int
    trained_on: int  # Events.
    tested_on: int
    split_ts: int
    slices: dict[str, Slice]  # Those that have any probe.
    coverage: dict[str, float]  # The share of the items ever sold that each method showed.


def _targets(
    probe: Probe, baskets: Baskets, complements: Complements, owned: frozenset[str]
) -> dict[str, frozenset[str]]:
    wanted = probe.wanted
    cold = (item for item in wanted if len(baskets.orders_of(baskets.columns[item], probe.position)) < COLD_ORDERS)
    return {
        COMPLEMENTS: complements.among(probe),
        NEW_ITEMS: wanted - owned,
        ANY: wanted,
        COLD_ITEMS: frozenset(cold),
        NEW_USERS: frozenset() if owned else wanted,
    }


def study(
    products: Sequence[Product],
    lessons: Sequence[Lesson],
    settings: ModelSettings,
    plan: Plan,
    progress: Callable[[str], None],
) -> Study:
    if not any(isinstance(lesson.event, Order) for lesson in lessons):
        raise SidecartError("there is nothing to evaluate on: the files hold no purchases")
    split = int(len(lessons) * (1 - plan.test_share))
    method, probes = probes_of(lessons, split, plan.most_probes)
    if not probes:
        raise SidecartError(
            f"there is nothing to evaluate on: the last {len(lessons) - split} events hold no order of two items "
            "and no returning shopper; raise --test-share or use a longer log"
        )
    trainer = Trainer(settings)
    trainer.fit(products, lessons[:split], progress)
    progress(f"answering {len(probes):,} probes")
    baskets = Baskets(products, lessons)
    baselines, complements = Baselines(baskets, plan.length), Complements(baskets)
    answers = replay(
        trainer.snapshot(), None if plan.frozen else trainer, enumerate(lessons[split:], split), probes, plan.length
    )

    users: dict[str, list[str]] = defaultdict(list)
    gains: dict[tuple[str, str], list[float]] = defaultdict(list)
    shown: dict[str, set[str]] = {name: set() for name in METHODS}
    for probe, ours in zip(probes, answers, strict=True):
        owned = frozenset(item for order in probe.query.visit.past.orders for item in order.items)
        usual, only_new = (
            (items, baselines.bought_together(probe, barred), baselines.best_sellers(probe, barred))
            for items, barred in ((ours["auto"], frozenset[str]()), (ours["never"], owned))
        )
        for name, items in zip(METHODS, usual, strict=True):
            shown[name].update(items)
        for label, wanted in _targets(probe, baskets, complements, owned).items():
            if wanted:
                users[label].append(probe.user_id)
                for name, items in zip(METHODS, only_new if label == NEW_ITEMS else usual, strict=True):
                    gains[label, name].append(ndcg(items, wanted, plan.length))
    slices = {
        label: Slice(len(users[label]), {name: scores(gains[label, name], users[label]) for name in METHODS})
        for label in SLICES
        if users[label]
    }
    coverage = {
        name: round(len(items & baskets.columns.keys()) / len(baskets.items), 4) for name, items in shown.items()
    }
    return Study(FORMAT, method, plan.length, split, len(lessons) - split, lessons[split].event.ts, slices, coverage)
