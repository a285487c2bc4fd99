"""Training a model from past events."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice

import msgspec

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Lesson, Product
from sidecart.models.trainer import Trainer
from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.engine.shopper import CART_DAYS
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.offline.lessons import MOST_LESSONS, stream_lessons
from sidecart.streams.store.versions import ModelStore, Provenance, Superseded, Version


def train(
    log: Iterable[Event | Product],
    settings: ModelSettings,
    progress: Callable[[str], None],
    cart_days: float = CART_DAYS,
    quarantines: Sequence[Quarantine] = (),
) -> Trainer:
    progress("reading events")
    trainer = Trainer(settings)
    products, lessons = stream_lessons(log, cart_days=cart_days, quarantines=quarantines)
    undescribed = iter(products)
    # The networks are fitted on the latest events. Those before are only counted, as they go by.
    latest: list[Lesson] = []
    while chunk := list(islice(lessons, MOST_LESSONS // 10)):
        latest += chunk
        if (excess := len(latest) - MOST_LESSONS) > 0:
            progress(f"counting {excess:,} older events")
            for product in undescribed:
                trainer.describe(product)
            trainer.learn(latest[:excess])
            del latest[:excess]
    if not products and not latest:
        raise SidecartError("there is nothing to learn from: the files hold no events")
    trainer.fit(products, latest, progress)
    return trainer


def save(trainer: Trainer, store: ModelStore, quarantines: Sequence[Quarantine] = ()) -> Version:
    """`quarantines` are those that it was trained under."""
    snapshot = trainer.view()
    provenance = Provenance("train", tally=trainer.tally(), quarantines=msgspec.to_builtins(list(quarantines)))
    while True:
        store.relist()
        with suppress(Superseded):  # By a running learner, which will carry on from this version.
            return store.write(snapshot, None, provenance)
