"""From a log of events to what a model learns from."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from sidecart.models.shop import Lesson, Product
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.engine.shopper import CART_DAYS
from sidecart.streams.events.facts import EraseFact, Event, MergeFact
from sidecart.streams.events.files import Report, to_stderr
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.stock import updated
from sidecart.streams.offline.spill import StoredShoppers, Timeline

MOST_LESSONS = 1_000_000  # Held in memory at once.


def take_in(intake: Intake, shoppers: StoredShoppers, event: Event, report: Report) -> None:
    try:
        intake.apply(event)
    except BadEvent as error:
        report(f"user {event.user_id!r}: {error}")
    shoppers.between_events()


def stream_lessons(
    log: Iterable[Event | Product],
    report: Report = to_stderr,
    cart_days: float = CART_DAYS,
    quarantines: Sequence[Quarantine] = (),
) -> tuple[list[Product], Iterator[Lesson]]:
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
    return list(products.values()), _lessons(timeline, erased, report, cart_days, quarantines)


def lessons_from(
    log: Iterable[Event | Product], report: Report = to_stderr, cart_days: float = CART_DAYS
) -> tuple[list[Product], list[Lesson]]:
    """As `stream_lessons`, for those who need them all at hand: of a very long log, only the latest."""
    products, lessons = stream_lessons(log, report, cart_days)
    latest = list(deque(lessons, MOST_LESSONS))
    if len(latest) == MOST_LESSONS:
        report(f"using the latest {MOST_LESSONS:,} events")
    return products, latest


def _erasures(identities: Timeline) -> dict[str, int]:
    """Found first, since an erasure comes after the events that must not be learned."""
    shoppers = Shoppers()
    intake = Intake(shoppers.__getitem__)
    for event in identities:
        with suppress(BadEvent):
            intake.apply(event)
    return {shopper.user_id: shopper.erased for shopper in intake.erased}


def _lessons(
    timeline: Timeline, erased: dict[str, int], report: Report, cart_days: float, quarantines: Sequence[Quarantine]
) -> Iterator[Lesson]:
    shoppers = StoredShoppers()
    lessons: list[Lesson] = []
    intake = Intake(shoppers.find, lessons=lessons, cart_days=cart_days, quarantines=quarantines)
    for event in timeline:
        take_in(intake, shoppers, event, report)
        yield from (lesson for lesson in lessons if lesson.event.ts > erased.get(lesson.user_id, -1))
        lessons.clear()
