"""Puts probes to the model in time order, while it goes on learning as it would have live."""

from collections.abc import Iterable, Sequence

from sidecart.models.patch import Patch
from sidecart.models.recommender import Recommender
from sidecart.models.shop import Pick, TrainingEvent
from sidecart.models.trainer import Trainer
from sidecart.streams.evaluation.probes import Probe
from sidecart.streams.offline.pace import Pace


def replay(
    model: Patch,
    trainer: Trainer | None,
    training_events: Iterable[tuple[int, TrainingEvent]],
    probes: Sequence[Probe],
    count: int,
) -> list[list[Pick]]:
    """Each probe's list. `training_events` come with their positions. Without a trainer, the model is frozen."""
    recommender, pace, waiting = Recommender(), Pace(), []
    recommender.apply(model)
    unasked = sorted(range(len(probes)), key=lambda number: -probes[number].position)
    lists: list[list[Pick]] = [[] for _ in probes]
    for position, training_event in training_events:
        while unasked and (probe := probes[unasked[-1]]).position <= position:
            lists[unasked.pop()] = recommender.recommend([probe.query], count, probe.repeats, probe.intent)[0]
        if trainer:
            waiting.append(training_event)
            if pace.due(training_event.event.ts):
                if patch := pace.refresh(trainer, waiting, []):
                    recommender.apply(patch)
                waiting = []
    return lists
