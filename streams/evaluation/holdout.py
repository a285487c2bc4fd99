"""Trains on the earlier part of a log, and scores the model and three baselines on the rest."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from sidecart.models.metrics import ndcg
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Intent, Order, Pick, Product, TrainingEvent
from sidecart.models.trainer import Trainer
from sidecart.streams.errors import SidecartError
from sidecart.streams.evaluation.baskets import Baselines, Complements, OrderMatrix
from sidecart.streams.evaluation.metrics import calibration, scores
from sidecart.streams.evaluation.probes import Probe, probes_by_intent, probes_of
from sidecart.streams.evaluation.replay import replay
from sidecart.streams.evaluation.report import FORMAT, METHODS, Evaluation, Example, Slice

COMPLEMENTS, NEW_ITEMS, ANY, COLD_ITEMS, NEW_USERS = SLICES = (
    "complements",
    "new-to-user items",
    "any item",
    "cold items",
    "new users",
)
COLD_ORDERS = 5  # An item with fewer, at the time, is cold.
_PROBES_PER_INTENT_PROBE, _EXAMPLES = 4, 6


class _Answer(NamedTuple):
    probe: Probe
    picks: list[Pick]
    lists: tuple[list[str], ...]  # The items that each of METHODS lists.


class EvaluationPlan(NamedTuple):
    length: int  # Of each list.
    frozen: bool  # The model learns nothing during the test.
    most_probes: int
    intent: Intent = "complements"  # That the slices are scored with.


def _targets(probe: Probe, baskets: OrderMatrix, complements: Complements) -> dict[str, frozenset[str]]:
    """The right answers to a probe, for each slice."""
    wanted, owned = probe.wanted, {item for order in probe.query.visit.past.orders for item in order.items}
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
    training_events: Sequence[TrainingEvent],
    settings: ModelSettings,
    test_share: float,
    plan: EvaluationPlan,
    progress: Callable[[str], None],
) -> Evaluation:
    """Trains a model on the log's earlier part, and scores it on the last `test_share`."""

    def train(earlier: Sequence[TrainingEvent]) -> Trainer:
        trainer = Trainer(settings)
        trainer.fit(products, earlier, progress)
        return trainer

    return evaluate_from(products, training_events, int(len(training_events) * (1 - test_share)), train, plan, progress)


def evaluate_from(
    products: Sequence[Product],
    training_events: Sequence[TrainingEvent],
    split: int,
    train: Callable[[Sequence[TrainingEvent]], Trainer],
    plan: EvaluationPlan,
    progress: Callable[[str], None],
) -> Evaluation:
    """Scores, on `training_events[split:]`, the model that `train` gives for the training events before them."""
    if not any(isinstance(training_event.event, Order) for training_event in training_events):
        raise SidecartError("there is nothing to evaluate on: the events hold no purchases")
    method, probes = probes_of(training_events, split, plan.most_probes)
    if not probes:
        raise SidecartError(
            f"there is nothing to evaluate on: the last {len(training_events) - split} events hold no order of two "
            "items and no returning shopper; test on a larger share, or use a longer log"
        )
    trainer = train(training_events[:split])
    probes = [probe._replace(intent=plan.intent) for probe in probes]
    most = plan.most_probes // _PROBES_PER_INTENT_PROBE + 1
    by_intent = probes_by_intent(
        training_events, split, most, {product.item_id: product.category for product in products}
    )
    groups = [probes, [probe._replace(repeats="never") for probe in probes], *by_intent.values()]
    asked = [probe for group in groups for probe in group]
    progress(f"making {len(asked):,} lists")
    baskets = OrderMatrix(products, training_events)
    baselines, complements = Baselines(baskets, plan.length), Complements(baskets)
    later = enumerate(training_events[split:], split)
    lists = replay(trainer.snapshot(), None if plan.frozen else trainer, later, asked, plan.length)
    answers = (
        _Answer(probe, picks, ([pick.item_id for pick in picks], *baselines.lists(probe)))
        for probe, picks in zip(asked, lists, strict=True)
    )
    usual, only_new, *of_intents = (list(islice(answers, len(group))) for group in groups)

    targets = [_targets(probe, baskets, complements) for probe in probes]
    slices = {
        label: _score(only_new if label == NEW_ITEMS else usual, (each[label] for each in targets), plan.length)
        for label in SLICES
    }
    intents = {
        intent: _score(
            group,
            (complements.among(a.probe) if intent == "complements" else a.probe.wanted for a in group),
            plan.length,
        )
        for intent, group in zip(by_intent, of_intents, strict=True)
    }
    shown = ({item for answer in usual for item in answer.lists[number]} for number in range(len(METHODS)))
    titles = {product.item_id: product.title for product in products}
    return Evaluation(
        format=FORMAT,
        method=method,
        count=plan.length,
        trained_on=split,
        tested_on=len(training_events) - split,
        split_ts=training_events[split].event.ts,
        slices={label: part for label, part in slices.items() if part},
        coverage={
            name: round(len(items & baskets.columns.keys()) / len(baskets.items), 4)
            for name, items in zip(METHODS, shown, strict=True)
        },
        intents={intent: part for intent, part in intents.items() if part},
        calibration=calibration([(p.chance, p.item_id in a.probe.wanted) for a in usual for p in a.picks]),
        examples=[
            Example(*([titles.get(item) or item for item in items] for items in (a.probe.query.anchors, a.lists[0])))
            for a in usual[:: len(usual) // _EXAMPLES + 1]
        ],
    )


def _score(answers: Sequence[_Answer], wanted: Iterable[frozenset[str]], length: int) -> Slice | None:
    """Over the probes that have any right answer, if there are such."""
    scored = [(answer, items) for answer, items in zip(answers, wanted, strict=True) if items]
    if not scored:
        return None
    users = [answer.probe.user_id for answer, _ in scored]
    gains = ([ndcg(answer.lists[n], items, length) for answer, items in scored] for n in range(len(METHODS)))
    return Slice(len(scored), {name: scores(each, users) for name, each in zip(METHODS, gains, strict=True)})
