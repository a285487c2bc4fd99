"""Makes test cases, called probes, from a log: given this cart, what else did the shopper buy?"""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sidecart.models.shop import DAY_MS, Click, Intent, Order, Query, Repeats, TrainingEvent, Visit


class Probe(NamedTuple):
    """A query, with the items that count as right answers to it."""

    position: int  # Of the first training event that the answer may not know.
    user_id: str
    query: Query
    wanted: frozenset[str]
    intent: Intent = "complements"
    repeats: Repeats = "auto"


class ProbeSet(NamedTuple):
    method: str  # How they were made, in words.
    probes: list[Probe]


def _orders(training_events: Sequence[TrainingEvent], first: int) -> Iterator[tuple[int, TrainingEvent, Order]]:
    for position, training_event in enumerate(training_events[first:], first):
        if isinstance(training_event.event, Order):
            yield position, training_event, training_event.event


def _real_carts(training_events: Sequence[TrainingEvent], first: int) -> Iterator[Probe]:
    orders = defaultdict(list)
    for _, training_event, order in _orders(training_events, first):
        orders[training_event.user_id].append(order)
    for position, training_event in enumerate(training_events[first:], first):
        if isinstance(click := training_event.event, Click) and click.kind == "cart":
            query = training_event.before.after(click)
            soon = {item for o in orders[training_event.user_id] if 0 < o.ts - click.ts <= DAY_MS for item in o.items}
            if wanted := soon.difference(query.anchors):
                yield Probe(position, training_event.user_id, query, frozenset(wanted))


def _order_prefixes(training_events: Sequence[TrainingEvent], first: int) -> Iterator[Probe]:
    rng = random.Random(0)
    for position, training_event, order in _orders(training_events, first):
        if len(order.items) > 1:
            cart = order.items[: rng.randrange(1, len(order.items))]
            query = Query(cart, Visit(order.ts, training_event.before.past, cart=cart))
            yield Probe(position, training_event.user_id, query, frozenset(order.items[len(cart) :]))


def _coming_orders(training_events: Sequence[TrainingEvent], first: int) -> Iterator[Probe]:
    for position, training_event, order in _orders(training_events, first):
        if (past := training_event.before.past).orders and order.items:
            yield Probe(position, training_event.user_id, Query((), Visit(order.ts, past)), frozenset(order.items))


def _switches(
    training_events: Sequence[TrainingEvent], first: int, categories: Mapping[str, tuple[str, ...]]
) -> Iterator[Probe]:
    """The anchor is an item of the shopper's last order, in place of which this one has another of its category."""
    for position, training_event, order in _orders(training_events, first):
        last = training_event.before.past.orders[-1].items if training_event.before.past.orders else ()
        fresh = [item for item in order.items if item not in last and categories.get(item)]
        for anchor in (item for item in last if item not in order.items):
            if wanted := frozenset(item for item in fresh if categories[item] == categories.get(anchor)):
                yield Probe(
                    position,
                    training_event.user_id,
                    Query((anchor,), Visit(order.ts, training_event.before.past)),
                    wanted,
                )
                break


def _made_up_carts(training_events: Sequence[TrainingEvent], first: int) -> Iterator[Probe]:
    rng = random.Random(0)
    for position, training_event, order in _orders(training_events, first):
        if len(order.items) > 1:
            anchor = rng.choice(order.items)
            query = Query((anchor,), Visit(order.ts, training_event.before.past, cart=(anchor,)))
            yield Probe(position, training_event.user_id, query, frozenset(order.items) - {anchor})


def _next_orders(training_events: Sequence[TrainingEvent], first: int) -> Iterator[Probe]:
    for position, training_event, order in _orders(training_events, first):
        if (past := training_event.before.past).orders and (
            wanted := frozenset(order.items) - {*past.orders[-1].items}
        ):
            yield Probe(position, training_event.user_id, Query(past.orders[-1].items, Visit(order.ts, past)), wanted)


def probes_of(training_events: Sequence[TrainingEvent], first: int, most: int) -> ProbeSet:
    """At most `most` probes from `training_events[first:]`.

    The methods are tried from the most lifelike on, and the first is used that gives at least a tenth as many probes
    as any other.
    """
    found = [
        ProbeSet("after each cart event, what else was bought within a day", list(_real_carts(training_events, first))),
        ProbeSet("given one item of an order, the rest of it", list(_made_up_carts(training_events, first))),
        ProbeSet("given a shopper's last order, their next", list(_next_orders(training_events, first))),
    ]
    enough = max(len(each.probes) for each in found) / 10
    method, probes = next(each for each in found if len(each.probes) >= enough)
    return ProbeSet(method, _at_most(probes, most))


def probes_by_intent(
    training_events: Sequence[TrainingEvent], first: int, most: int, categories: Mapping[str, tuple[str, ...]]
) -> dict[Intent, list[Probe]]:
    """At most `most` for each intent. Carts are whole: real ones, or else the first lines of an order."""
    real, prefixes = list(_real_carts(training_events, first)), list(_order_prefixes(training_events, first))
    carts = real if len(real) >= len(prefixes) / 10 else prefixes
    found: dict[Intent, list[Probe]] = {
        "complements": carts,
        "next": carts,
        "for_you": list(_coming_orders(training_events, first)),
        "similar": list(_switches(training_events, first, categories)),
    }
    return {intent: [p._replace(intent=intent) for p in _at_most(probes, most)] for intent, probes in found.items()}


def _at_most(probes: list[Probe], most: int) -> list[Probe]:
    if len(probes) > most:
        return sorted(random.Random(0).sample(probes, most), key=lambda probe: probe.position)
    return probes
