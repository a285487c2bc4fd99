"""Makes test cases, called probes, from a log: given this cart, what else did the shopper buy?"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidecart.models.shop import DAY_MS, Click, Lesson, Order, Query, Visit


class Probe(NamedTuple):
    """A query, with the items that count as right answers to it."""

    position: int  # Of the first lesson that the answer may not know.
    user_id: str
    query: Query
    wanted: frozenset[str]


class ProbeSet(NamedTuple):
    method: str  # How they were made, in words.
    probes: list[Probe]


def _orders(lessons: Sequence[Lesson], first: int) -> Iterator[tuple[int, Lesson, Order]]:
    for position, lesson in enumerate(lessons[first:], first):
        if isinstance(lesson.event, Order):
            yield position, lesson, lesson.event


def _real_carts(lessons: Sequence[Lesson], first: int) -> Iterator[Probe]:
    orders = defaultdict(list)
    for _, lesson, order in _orders(lessons, first):
        orders[lesson.user_id].append(order)
    for position, lesson in enumerate(lessons[first:], first):
        if isinstance(click := lesson.event, Click) and click.kind == "cart":
            query = lesson.before.after(click)
            soon = {item for o in orders[lesson.user_id] if 0 < o.ts - click.ts <= DAY_MS for item in o.items}
            if wanted := soon.difference(query.anchors):
                yield Probe(position, lesson.user_id, query, frozenset(wanted))


def _made_up_carts(lessons: Sequence[Lesson], first: int) -> Iterator[Probe]:
    rng = random.Random(0)
    for position, lesson, order in _orders(lessons, first):
        if len(order.items) > 1:
            anchor = rng.choice(order.items)
            query = Query((anchor,), Visit(order.ts, lesson.before.past, cart=(anchor,)))
            yield Probe(position, lesson.user_id, query, frozenset(order.items) - {anchor})


def _next_orders(lessons: Sequence[Lesson], first: int) -> Iterator[Probe]:
    for position, lesson, order in _orders(lessons, first):
        if (past := lesson.before.past).orders and (wanted := frozenset(order.items) - {*past.orders[-1].items}):
            yield Probe(position, lesson.user_id, Query(past.orders[-1].items, Visit(order.ts, past)), wanted)


def probes_of(lessons: Sequence[Lesson], first: int, most: int) -> ProbeSet:
    """At most `most` probes from `lessons[first:]`.

    The methods are tried from the most lifelike on, and the first is used that gives at least a tenth as many probes
    as any other.
    """
    found = [
        ProbeSet("after each cart event, what else was bought within a day", list(_real_carts(lessons, first))),
        ProbeSet("given one item of an order, the rest of it", list(_made_up_carts(lessons, first))),
        ProbeSet("given a shopper's last order, their next", list(_next_orders(lessons, first))),
    ]
    enough = max(len(each.probes) for each in found) / 10
    method, probes = next(each for each in found if len(each.probes) >= enough)
    if len(probes) > most:
        probes = sorted(random.Random(0).sample(probes, most), key=lambda probe: probe.position)
    return ProbeSet(method, probes)
