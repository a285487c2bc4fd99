"""The engine as a worker has it now, for a command that runs once: the released model, the catalogue and the rules."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.catalogue import read_catalogue
from sidecart.streams.kafka.client import administer
from sidecart.streams.runtime.control import current_control
from sidecart.streams.runtime.runs import live_run
from sidecart.streams.runtime.state_copy import StateCopy, scratch_db
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import route_to_released
from sidecart.streams.store.versions import ModelStore


def released_model(settings: Settings) -> ListMaker:
    """With no rules, and only the model's own catalogue. Its version is `NO_MODEL` if the store has none."""
    lists, store = ListMaker(settings.count, settings.repeats, settings.intent), ModelStore(settings.model)
    if store.exists() and (route := route_to_released(store, name=settings.version)):
        lists.upgrade(route.version.name, route.patches)
    return lists


def add_live_catalogue(lists: ListMaker, settings: Settings) -> None:
    for item_id, product in asyncio.run(read_catalogue(settings)).products():
        lists.stock(item_id, product)


@contextmanager
def live_shoppers(settings: Settings) -> Iterator[tuple[int, Iterator[Shopper]]]:
    """How many shoppers the workers hold, and each of them. They are copied to a temporary folder first."""
    with TemporaryDirectory(prefix="sidecart-") as folder, scratch_db(Path(folder, "shoppers")) as db:
        copy = StateCopy(settings, db, lambda: None)
        with administer(settings) as admin:
            run = settings.run or live_run(admin, settings, current_control(admin, settings))
            if run is None:
                raise SidecartError("Kafka holds no shoppers: run a worker first, or give their events with --history")
            copy.fill(admin, run)
        yield copy.shoppers.count(), (shopper for _, shopper in copy.shoppers.stored())
