"""The report on placements and on the running experiment, from the source topics or from files."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.facts import Event, MergeFact
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.catalogue import read_catalogue
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.history import event_partitions, events_from
from sidecart.streams.kafka.topics import Names
from sidecart.streams.merchandising.attribution import Attribution
from sidecart.streams.merchandising.report import ShopReport, placement_reports
from sidecart.streams.merchandising.results import ExperimentResult, experiment_result
from sidecart.streams.merchandising.rules import Experiment, moment_of
from sidecart.streams.operate.rules import file_rules, rules_in_force
from sidecart.streams.runtime.control import current_control
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

Received = tuple[int, Event]  # With the time at which Kafka got it. A file has only the event's own.


class Period(NamedTuple):
    """The time that a report covers, by the events' own times, and the time zone of its days."""

    start: float
    end: float
    zone: ZoneInfo

    @classmethod
    def of(cls, first: str | None, last: str | None, timezone: str) -> "Period":
        """Each bound is a time, or a date whose whole day is included."""
        try:
            zone = ZoneInfo(timezone)
        except (KeyError, ValueError, OSError):
            raise BadEvent(f"`timezone` {timezone[:40]!r} is not a name such as Europe/Berlin") from None
        start = -inf if first is None else moment_of(first, "from", zone=zone)
        end = inf if last is None else moment_of(last, "to", end_of_day=True, zone=zone)
        if start >= end:
            raise BadEvent("`to` is before `from`")
        return cls(start, end, zone)


def report_on_topics(settings: Settings, period: Period) -> ShopReport:
    experiment, set_at = _find_experiment(rules_in_force(settings))
    if experiment and set_at is None and period.start == -inf and experiment.starts is None:
        log.warning("the experiment is left out: it is in a file, so say when it began with `starts` or --from")
        experiment = None
    # An event may be dated later than Kafka got it, by as much as its clock may be ahead.
    since = 0 if period.start == -inf else max(int(period.start) - limits.FUTURE_MS, 0)
    return _report(_from_topics(settings, since), _prices(settings), period, experiment, set_at or 0)


def report_on_files(settings: Settings, entries: Iterable[Event | Product], period: Period) -> ShopReport:
    """An experiment in the settings' file of rules is taken to have run for all the events, within its dates."""
    prices: dict[str, float] = {}

    def events() -> Iterator[Received]:
        for entry in entries:
            if isinstance(entry, Event):
                yield entry.fact.ts, entry
            elif entry.price is not None:
                prices[entry.item_id] = entry.price

    return _report(events(), prices, period, _find_experiment(file_rules(settings))[0], 0)


def running_experiment(settings: Settings, since: int | None) -> ExperimentResult:
    """From the records since this time, or else since the experiment was set. A file does not say when that was."""
    experiment, set_at = _find_experiment(rules_in_force(settings))
    if experiment is None:
        raise SidecartError("no experiment is among the rules")
    if since is None and set_at is None and experiment.starts is None:
        raise SidecartError("the experiment is in a file, so say when it began with `starts` or --from")
    start, always = (set_at or 0) if since is None else since, Period.of(None, None, "UTC")
    result = _report(_from_topics(settings, start), _prices(settings), always, experiment, start).experiment
    assert result
    return result


def _report(
    events: Iterable[Received], prices: Mapping[str, float], period: Period, experiment: Experiment | None, set_at: int
) -> ShopReport:
    everything, tested = Attribution(), Attribution()
    first, last = experiment.window if experiment else (inf, inf)
    first, last = max(first, period.start), min(last, period.end)
    for received, event in events:
        everything.add(event)  # Later orders too, which may be owed to a list of the period.
        if experiment and (isinstance(event.fact, MergeFact) or (received >= set_at and first <= event.fact.ts < last)):
            tested.add(event)
    lists = (found for shopper in everything.outcomes(prices) for found in shopper.lists)
    return ShopReport(
        placement_reports((found for found in lists if period.start <= found.ts < period.end), period.zone),
        experiment_result(experiment, list(tested.outcomes(prices))) if experiment else None,
    )


def _find_experiment(rules: Mapping[str, tuple[object, int | None]]) -> tuple[Experiment | None, int | None]:
    found = ((rule, set_at) for _, (rule, set_at) in sorted(rules.items()) if isinstance(rule, Experiment))
    return next(found, (None, None))


def _from_topics(settings: Settings, since: int) -> Iterator[Received]:
    with administer(settings) as admin:
        partitions = event_partitions(settings, topics.describe(admin, Names.of(settings).sources))
        starts, quarantines = positions.at_time(admin, partitions, since), current_control(admin, settings).quarantines
        if any(0 < first == starts[tp] for tp, first in positions.beginnings(admin, partitions).items()):
            log.warning("Kafka has dropped older events: these figures are for those that it still holds")
    for record, event in events_from(settings, starts, lambda: None):
        if not any(quarantine.covers(event.fact, [event.user_id]) for quarantine in quarantines):
            yield record.timestamp, event


def _prices(settings: Settings) -> dict[str, float]:
    products = asyncio.run(read_catalogue(settings)).products()
    return {item_id: product.price for item_id, product in products if product and product.price is not None}
