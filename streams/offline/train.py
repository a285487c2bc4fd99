"""Training a model from past events."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

import msgspec
import numpy as np

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Order, Product, TrainingEvent
from sidecart.models.trainer import Trainer
from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.engine.shopper import CART_DAYS
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.offline.training_events import MOST_TRAINING_EVENTS, stream_training_events
from sidecart.streams.store.versions import ModelStore, Provenance, Superseded, Version


def train(
    log: Iterable[Event | Product],
    settings: ModelSettings,
    progress: Callable[[str], None],
    cart_days: float = CART_DAYS,
    quarantines: Sequence[Quarantine] = (),
    item_vectors: Mapping[str, np.ndarray] | None = None,
) -> Trainer:
    progress("reading events")
    trainer = Trainer(settings)
    products, training_events = stream_training_events(log, cart_days=cart_days, quarantines=quarantines)
    undescribed = iter(products)
    # The networks are fitted on the latest events. Those before are only counted, as they go by.
    latest: list[TrainingEvent] = []
    while chunk := list(islice(training_events, MOST_TRAINING_EVENTS // 10)):
        latest += chunk
        if (excess := len(latest) - MOST_TRAINING_EVENTS) > 0:
            progress(f"counting {excess:,} older events")
            for product in undescribed:
                trainer.describe(product)
            trainer.learn(latest[:excess])
            del latest[:excess]
    if not products and not latest:
        raise SidecartError("there is nothing to learn from: the files hold no events")
    if item_vectors:
        sold = {
            item
            for training_event in latest
            if isinstance(training_event.event, Order)
            for item in training_event.event.items
        }
        teach_vectors(trainer, item_vectors, sold.union(product.item_id for product in products).__contains__)
    trainer.fit(products, latest, progress)
    return trainer


def teach_vectors(trainer: Trainer, vectors: Mapping[str, np.ndarray], exists: Callable[[str], bool]) -> None:
    """Gives the trainer the shop's own vectors. One for an item that does not exist must not put it on sale."""
    if not (item_ids := list(filter(exists, vectors))):
        raise SidecartError(f"no item vector has the id of a known item: the first is {next(iter(vectors))!r}")
    trainer.set_item_vectors(item_ids, np.array([vectors[item_id] for item_id in item_ids]))


def save(trainer: Trainer, store: ModelStore, quarantines: Sequence[Quarantine] = ()) -> Version:
    """`quarantines` are those that it was trained under."""
    snapshot = trainer.view()
    provenance = Provenance("train", tally=trainer.tally(), quarantines=msgspec.to_builtins(list(quarantines)))
    while True:
        store.relist()
        with suppress(Superseded):  # By a running learner, which will carry on from this version.
            return store.write(snapshot, None, provenance)
