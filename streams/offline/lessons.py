"""From a log of events to what a model learns from."""

from collections.abc import Iterable

from sidecart.models.shop import Lesson, Order, Product
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import Report, to_stderr
from sidecart.streams.events.schema import BadEvent


def take_in(intake: Intake, event: Event, report: Report) -> None:
    try:
        intake.apply(event)
    except BadEvent as error:
        report(f"user {event.user_id!r}: {error}")


def lessons_from(log: Iterable[Event | Product], report: Report = to_stderr) -> tuple[list[Product], list[Lesson]]:
    """The catalogue, and in time order the events that are neither duplicates nor erased."""
    products: dict[str, Product] = {}
    events: list[Event] = []
    for entry in log:
        if isinstance(entry, Product):
            products[entry.item_id] = entry
        else:
            events.append(entry)
    events.sort(key=lambda event: (event.fact.ts, isinstance(event.fact, Order)))
    shoppers = Shoppers()
    lessons: list[Lesson] = []
    intake = Intake(shoppers.__getitem__, lessons=lessons)
    for event in events:
        take_in(intake, event, report)
    return list(products.values()), [lesson for lesson in lessons if lesson.event.ts > shoppers[lesson.user_id].erased]
