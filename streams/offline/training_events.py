"""From a log of events to what a model learns from."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from sidecart.models.shop import Product, TrainingEvent
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.engine.shopper import CART_DAYS
from sidecart.streams.events.facts import EraseFact, Event, MergeFact
from sidecart.streams.events.files import Report, to_stderr
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.stock import updated
from sidecart.streams.offline.spill import StoredShoppers, Timeline

MOST_TRAINING_EVENTS = 1_000_000  # Held in memory at once.


def take_in(intake: Intake, shoppers: StoredShoppers, event: Event, report: Report) -> None:
    try:
        intake.apply(event)
    except BadEvent as error:
        report(f"user {event.user_id!r}: {error}")
    shoppers.between_events()


def stream_training_events(
    log: Iterable[Event | Product],
    report: Report = to_stderr,
    cart_days: float = CART_DAYS,
    quarantines: Sequence[Quarantine] = (),
) -> tuple[list[Product], Iterator[TrainingEvent]]:
    """The catalogue, and in time order the events that are not duplicates, erased or quarantined."""
    products: dict[str, Product] = {}
    timeline, identities = Timeline(), Timeline()
    anyone_erased = False
    for entry in log:
        if isinstance(entry, Product):
            products[entry.item_id] = updated(products.get(entry.item_id), entry)
            continue
        timeline.add(entry)
        if isinstance(entry.fact, MergeFact | EraseFact):
            identities.add(entry)
            anyone_erased |= isinstance(entry.fact, EraseFact)
    erased = _erasures(identities) if anyone_erased else {}
    return list(products.values()), _training_events(timeline, erased, report, cart_days, quarantines)


def training_events_from(
    log: Iterable[Event | Product], report: Report = to_stderr, cart_days: float = CART_DAYS
) -> tuple[list[Product], list[TrainingEvent]]:
    """As `stream_training_events`, for those who need them all at hand: of a very long log, only the latest."""
    products, training_events = stream_training_events(log, report, cart_days)
    latest = list(deque(training_events, MOST_TRAINING_EVENTS))
    if len(latest) == MOST_TRAINING_EVENTS:
        report(f"using the latest {MOST_TRAINING_EVENTS:,} events")
    return products, latest


def _erasures(identities: Timeline) -> dict[str, int]:
    """Found first, since an erasure comes after the events that must not be learned."""
    shoppers = Shoppers()
    intake = Intake(shoppers.__getitem__)
    for event in identities:
        with suppress(BadEvent):
            intake.apply(event)
    return {shopper.user_id: shopper.erased for shopper in intake.erased}


def _training_events(
    timeline: Timeline, erased: dict[str, int], report: Report, cart_days: float, quarantines: Sequence[Quarantine]
) -> Iterator[TrainingEvent]:
    shoppers = StoredShoppers()
    training_events: list[TrainingEvent] = []
    intake = Intake(shoppers.find, training_events=training_events, cart_days=cart_days, quarantines=quarantines)
    for event in timeline:
        take_in(intake, shoppers, event, report)
        yield from (
            training_event
            for training_event in training_events
            if training_event.event.ts > erased.get(training_event.user_id, -1)
        )
        training_events.clear()
