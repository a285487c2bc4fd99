"""Trains on the earlier part of a log, and scores the model and two baselines on the rest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sidecart.models.metrics import ndcg
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Intent, Lesson, Order, Product
from sidecart.models.trainer import Trainer
from sidecart.streams.errors import SidecartError
from sidecart.streams.evaluation.baskets import Baselines, Complements, OrderMatrix
from sidecart.streams.evaluation.metrics import scores
from sidecart.streams.evaluation.probes import Probe, probes_of
from sidecart.streams.evaluation.replay import replay
from sidecart.streams.evaluation.report import FORMAT, METHODS, Evaluation, Slice

COMPLEMENTS, NEW_ITEMS, ANY, COLD_ITEMS, NEW_USERS = SLICES = (
    "complements",
    "new-to-user items",
    "any item",
    "cold items",
    "new users",
)
COLD_ORDERS = 5  # An item with fewer, at the time, is cold.


class EvaluationPlan(NamedTuple):
    length: int  # Of each list.
    frozen: bool  # The model learns nothing during the test.
    most_probes: int
    intent: Intent = "complements"


def _targets(
    probe: Probe, baskets: OrderMatrix, complements: Complements, owned: frozenset[str]
) -> dict[str, frozenset[str]]:
    """The right answers to a probe, for each slice. `owned` is what the shopper has bought before."""
    wanted = probe.wanted
    cold = (item for item in wanted if len(baskets.orders_of(baskets.columns[item], probe.position)) < COLD_ORDERS)
    return {
        COMPLEMENTS: complements.among(probe),
        NEW_ITEMS: wanted - owned,
        ANY: wanted,
        COLD_ITEMS: frozenset(cold),
        NEW_USERS: frozenset() if owned else wanted,
    }


def evaluate_log(
    products: Sequence[Product],
    lessons: Sequence[Lesson],
    settings: ModelSettings,
    test_share: float,
    plan: EvaluationPlan,
    progress: Callable[[str], None],
) -> Evaluation:
    """Trains a model on the log's earlier part, and scores it on the last `test_share`."""

    def train(earlier: Sequence[Lesson]) -> Trainer:
        trainer = Trainer(settings)
        trainer.fit(products, earlier, progress)
        return trainer

    return evaluate_from(products, lessons, int(len(lessons) * (1 - test_share)), train, plan, progress)


def evaluate_from(
    products: Sequence[Product],
    lessons: Sequence[Lesson],
    split: int,
    train: Callable[[Sequence[Lesson]], Trainer],
    plan: EvaluationPlan,
    progress: Callable[[str], None],
) -> Evaluation:
    """Scores, on `lessons[split:]`, the model that `train` gives for the lessons before them."""
    if not any(isinstance(lesson.event, Order) for lesson in lessons):
        raise SidecartError("there is nothing to evaluate on: the events hold no purchases")
    method, probes = probes_of(lessons, split, plan.most_probes)
    if not probes:
        raise SidecartError(
            f"there is nothing to evaluate on: the last {len(lessons) - split} events hold no order of two items "
            "and no returning shopper; test on a larger share, or use a longer log"
        )
    trainer = train(lessons[:split])
    progress(f"answering {len(probes):,} probes")
    baskets = OrderMatrix(products, lessons)
    baselines, complements = Baselines(baskets, plan.length), Complements(baskets)
    later = enumerate(lessons[split:], split)
    answers = replay(trainer.snapshot(), None if plan.frozen else trainer, later, probes, plan.length, plan.intent)

    users: dict[str, list[str]] = defaultdict(list)
    gains: dict[tuple[str, str], list[float]] = defaultdict(list)
    shown: dict[str, set[str]] = {name: set() for name in METHODS}
    for probe, ours in zip(probes, answers, strict=True):
        owned = frozenset(item for order in probe.query.visit.past.orders for item in order.items)
        usual, only_new = (
            (items, baselines.bought_together(probe, excluded), baselines.best_sellers(probe, excluded))
            for items, excluded in ((ours["auto"], frozenset[str]()), (ours["never"], owned))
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
    return Evaluation(
        FORMAT, method, plan.length, split, len(lessons) - split, lessons[split].event.ts, slices, coverage
    )
