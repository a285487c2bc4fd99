"""The events that were news to their shoppers, for a shop's own agents."""

from dataclasses import dataclass, field

from sidecart.streams.engine.intake import Intake
from sidecart.streams.engine.shopper import Logged, Shopper
from sidecart.streams.events.facts import EraseFact, Event


@dataclass
class NewsIntake(Intake):
    """An intake that also keeps, in order, the events that the learner would learn from, and the erasures."""

    _news: list[Event] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.training_events = []

    def news(self) -> list[Event]:
        self._news += [
            Event(training_event.user_id, training_event.event) for training_event in self.training_events or ()
        ]
        self.training_events = []
        return self._news

    def _log(self, shopper: Shopper, fact: Logged, learn_as: str | None) -> bool:
        """The learner has a merged id's event under the id that it came with. Agents get it under its owner's."""
        return super()._log(shopper, fact, learn_as and shopper.user_id)

    def _erase(self, shopper: Shopper, erase: EraseFact, via: tuple[str, ...]) -> None:
        self.news().append(Event(shopper.user_id, erase))
        super()._erase(shopper, erase, via)
