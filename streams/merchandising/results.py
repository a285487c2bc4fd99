"""What each arm of an experiment achieved."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import sqrt
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from sidecart.models.shop import Click, Order
from sidecart.streams.events.facts import Event, Impression, Merge
from sidecart.streams.merchandising.experiments import arm_of
from sidecart.streams.merchandising.rec_id import rec_id_suffix
from sidecart.streams.merchandising.rules import Experiment

ATTACH_MS = 24 * 3600 * 1000
Z = NormalDist().inv_cdf(0.975)


class Estimate(Struct):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class ArmResult(Struct):
    arm: str
    shoppers: int
    impressions: int
    click_rate: Estimate | None
    attach_rate: Estimate | None
    items_per_order: Estimate | None


@dataclass
class _Person:
    shown: set[str] = field(default_factory=set)
    clicks: list[tuple[str, Click]] = field(default_factory=list)
    orders: dict[str, Order] = field(default_factory=dict)


class Results:
    """Lists count for the arm that their `rec_id` names, and orders for the arm that their buyer is in."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._people: dict[str, _Person] = defaultdict(_Person)
        self._merged: dict[str, str] = {}

    def count(self, event: Event) -> None:
        person, fact = self._people[event.user_id], event.fact
        if isinstance(fact, Impression):
            person.shown.add(fact.rec_id)
        elif isinstance(fact, Click) and event.rec_id and fact.kind != "uncart":
            person.shown.add(event.rec_id)  # A list that was clicked was seen, whether or not that was reported.
            person.clicks.append((event.rec_id, fact))
        elif isinstance(fact, Order):
            person.orders.setdefault(fact.id, fact)
        elif isinstance(fact, Merge):
            self._merged.setdefault(event.user_id, fact.into)

    def by_arm(self) -> list[ArmResult]:
        people, results = self._joined(), []
        for arm in self._experiment.arms:
            suffix = rec_id_suffix(None, self._experiment.id, arm.name)
            members = [person for user_id, person in people.items() if arm_of(self._experiment, user_id) == arm]
            shown, clicked, attached = (
                np.array([sum(rec_id.endswith(suffix) for rec_id in lists(person)) for person in people.values()])
                for lists in (lambda person: person.shown, _clicked, _attached)
            )
            orders = np.array([len(person.orders) for person in members])
            lines = np.array([sum(len(order.items) for order in person.orders.values()) for person in members])
            rates = rate(clicked, shown), rate(attached, shown)
            results.append(ArmResult(arm.name, len(members), int(shown.sum()), *rates, mean(lines, orders)))
        return results

    def _joined(self) -> dict[str, _Person]:
        """A guest who clicks, logs in and buys is one person."""
        people: dict[str, _Person] = defaultdict(_Person)
        for user_id, part in self._people.items():
            path = [user_id]
            while (into := self._merged.get(path[-1])) and into not in path:
                path.append(into)
            person = people[path[-1]]
            person.shown |= part.shown
            person.clicks += part.clicks
            person.orders |= part.orders
        return people


def _clicked(person: _Person) -> Iterable[str]:
    return {rec_id for rec_id, _ in person.clicks}


def _attached(person: _Person) -> Iterable[str]:
    return {
        rec_id
        for rec_id, click in person.clicks
        for order in person.orders.values()
        if 0 <= order.ts - click.ts <= ATTACH_MS and click.item_id in order.items
    }


def _ratio(tops: np.ndarray, bottoms: np.ndarray) -> tuple[float, float]:
    """A ratio of sums over shoppers and its variance, by the delta method: one shopper's lists are not independent."""
    ratio, shoppers = tops.sum() / bottoms.sum(), np.count_nonzero(bottoms)
    spread = ((tops - ratio * bottoms) ** 2).sum() / bottoms.sum() ** 2
    return float(ratio), float(spread * shoppers / max(shoppers - 1, 1))


def mean(tops: np.ndarray, bottoms: np.ndarray) -> Estimate | None:
    if np.count_nonzero(bottoms) < 2:
        return None
    value, variance = _ratio(tops, bottoms)
    return Estimate(value, max(value - Z * sqrt(variance), 0), value + Z * sqrt(variance))


def rate(hits: np.ndarray, tries: np.ndarray) -> Estimate | None:
    """Wilson's interval, for as many independent tries as these are worth."""
    if not tries.sum():
        return None
    p, variance = _ratio(hits, tries)
    n = float(min(p * (1 - p) / variance, tries.sum()) if variance else np.count_nonzero(tries))
    centre, half = p + Z**2 / (2 * n), Z * sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    return Estimate(p, max((centre - half) / (1 + Z**2 / n), 0), min((centre + half) / (1 + Z**2 / n), 1))
