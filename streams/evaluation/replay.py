"""Puts probes to the model in time order, while it goes on learning as it would have live."""

from collections.abc import Iterable, Iterator, Sequence

from sidecart.models.patch import Patch
from sidecart.models.recommender import Recommender
from sidecart.models.shop import Intent, Lesson, Repeats
from sidecart.models.trainer import Trainer
from sidecart.streams.evaluation.probes import Probe
from sidecart.streams.offline.pace import Pace

Lists = dict[Repeats, list[str]]
MODES: tuple[Repeats, ...] = ("auto", "never")


def replay(
    model: Patch,
    trainer: Trainer | None,
    lessons: Iterable[tuple[int, Lesson]],
    probes: Sequence[Probe],
    count: int,
    intent: Intent = "complements",
) -> Iterator[Lists]:
    """Each probe's lists. `lessons` come with their positions. Without a trainer, the model is frozen."""
    recommender, pace, waiting, asked = Recommender(), Pace(), [], 0
    recommender.apply(model)
    for position, lesson in lessons:
        while asked < len(probes) and probes[asked].position <= position:
            query, asked = probes[asked].query, asked + 1
            yield {mode: [p.item_id for p in recommender.recommend([query], count, mode, intent)[0]] for mode in MODES}
        if trainer:
            waiting.append(lesson)
            if pace.due(lesson.event.ts):
                if patch := pace.refresh(trainer, waiting, []):
                    recommender.apply(patch)
                waiting = []
