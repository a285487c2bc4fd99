"""Training a model from past events."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Product
from sidecart.models.trainer import Trainer
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.offline.lessons import lessons_from
from sidecart.streams.store.versions import ModelStore, Provenance, Superseded, Version


def train(log: Iterable[Event | Product], settings: ModelSettings, progress: Callable[[str], None]) -> Trainer:
    progress("reading events")
    products, lessons = lessons_from(log)
    if not products and not lessons:
        raise SidecartError("there is nothing to learn from: the files hold no events")
    trainer = Trainer(settings)
    trainer.fit(products, lessons, progress)
    return trainer


def save(trainer: Trainer, store: ModelStore) -> Version:
    snapshot = trainer.snapshot()
    while True:
        store.relist()
        with suppress(Superseded):  # By a running learner, which will carry on from this version.
            return store.write(snapshot, None, Provenance("train", tally=trainer.tally()))
