"""The workers' engine, run over a file."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec

from sidecart.models.patch import Patch
from sidecart.models.shop import Product, TrainingEvent
from sidecart.streams.engine.intake import Intake, Request
from sidecart.streams.engine.items import teach_item
from sidecart.streams.engine.lists import NO_MODEL, ListMaker
from sidecart.streams.engine.recommendation import Recommendation, tombstone_line
from sidecart.streams.engine.shopper import CART_DAYS
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import Report, to_stderr
from sidecart.streams.merchandising.rules import AnyRule, read_rules
from sidecart.streams.offline.pace import Pace
from sidecart.streams.offline.spill import StoredShoppers
from sidecart.streams.offline.training_events import take_in
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import route_to_released, routes_for_arms
from sidecart.streams.store.versions import ModelStore

if TYPE_CHECKING:
    from sidecart.models.trainer import Trainer

Answer = tuple[str, Recommendation | None]


class Simulation:
    """Without a trainer, the model is frozen."""

    def __init__(
        self, lists: ListMaker, trainer: "Trainer | None", report: Report = to_stderr, cart_days: float = CART_DAYS
    ) -> None:
        self.lists, self.trainer, self.report = lists, trainer, report
        self.shoppers = StoredShoppers()
        self._requests: list[Request] = []
        self._training_events: list[TrainingEvent] = []
        self._intake = Intake(
            self.shoppers.find, self._requests, self._training_events if trainer else None, cart_days=cart_days
        )
        self._first_version = lists.version
        self._placement: str | None = None
        self._refreshes = 0
        self._pace = Pace()

    @classmethod
    def from_store(cls, settings: Settings) -> "Simulation":
        store = ModelStore(settings.model)
        if not store.exists():
            raise SidecartError("there is no model store at --model: run `sidecart train`, or name an empty folder")
        learning = not (settings.frozen or settings.version)
        route = route_to_released(store, name=settings.version, learning=learning)
        trainer = None
        if learning:
            from sidecart.models.trainer import Trainer  # It brings torch, which a frozen run does not need.

            trainer = Trainer.restore(deepcopy(route.patches)) if route else Trainer(settings.learning)
        return cls.from_patches(
            settings, route.version.name if route else NO_MODEL, route.patches if route else [], trainer
        )

    @classmethod
    def from_patches(
        cls, settings: Settings, version: str, patches: Sequence[Patch], trainer: "Trainer | None"
    ) -> "Simulation":
        lists = ListMaker(settings.count, settings.repeats, settings.intent)
        lists.upgrade(version, patches)
        set_rules(lists, read_rules(Path(settings.rules)) if settings.rules else (), settings.model)
        return cls(lists, trainer, cart_days=settings.cart_days)

    def follow_placement(self, name: str) -> None:
        """Give this placement's lists in place of the main ones: after its `on` events, or all if it has none."""
        self._placement, self._intake.streamed = name, {name: self.lists.answered_events(name)}

    def recall(self, history: Iterable[Event | Product]) -> None:
        """Load shoppers and the catalogue, learning and recommending nothing."""
        intake = Intake(self.shoppers.find)
        for entry in history:
            if isinstance(entry, Product):
                self.lists.stock(entry.item_id, entry)
            else:
                take_in(intake, self.shoppers, entry, self.report)

    def run(self, log: Iterable[Event | Product]) -> Iterator[Answer]:
        for entry in log:
            if isinstance(entry, Product):
                yield from self._answer()
                self.lists.stock(entry.item_id, entry)
                if self.trainer:
                    teach_item(self.trainer, entry.item_id, self.lists.catalogue.get(entry.item_id, entry))
            else:
                take_in(self._intake, self.shoppers, entry, self.report)
            if self._pace.due(None if isinstance(entry, Product) else entry.fact.ts):
                yield from self._answer()
                self._learn()
        yield from self._answer()

    def learn(self, log: Iterable[Event | Product]) -> None:
        """As `run` with a trainer, but it makes no lists, and by the end the model has learned every event."""
        self._intake.requests, self._intake.training_events = None, self._training_events
        try:
            list(self.run(log))
        finally:
            self._intake.requests = self._requests
        self._learn()

    def _answer(self) -> Iterator[Answer]:
        requests = [request for request in self._requests if request.placement == self._placement]
        yield from zip((request.user_id for request in requests), self.lists.answer(requests), strict=True)
        self._requests.clear()

    def _learn(self) -> None:
        if not self.trainer:
            return
        patch = self._pace.refresh(
            self.trainer, self._training_events, [shopper.user_id for shopper in self._intake.erased]
        )
        self._training_events.clear()
        self._intake.erased.clear()
        if patch:
            self._refreshes += 1
            self.lists.upgrade(f"{self._first_version}+{self._refreshes}", [patch])


def set_rules(lists: ListMaker, rules: Iterable[AnyRule], store: str) -> None:
    """Also loads the versions that an experiment's arms name."""
    lists.set_rules(rules)
    for fixed in routes_for_arms(store, lists.experiment):
        lists.fix(fixed.version.name, fixed.patches)


def write_answers(answers: Iterable[Answer], out: IO[bytes]) -> int:
    written = 0
    for user_id, recommendation in answers:
        out.write((msgspec.json.encode(recommendation) if recommendation else tombstone_line(user_id)) + b"\n")
        written += 1
    return written
