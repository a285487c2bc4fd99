"""Real visits, interleaved as a busy shop gets them: thousands at once, and a shopper's events far apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from sidecart.streams.demo.journey import Json

AT_ONCE = 10_000


class Traffic(NamedTuple):
    opening: list[Json]  # The events until that many visits are under way. They are sent, but not timed.
    steady: list[Json]
    households: dict[str, str]  # For each shopper, the household of which they are a copy.


def interleave(unbroken: Iterable[Json]) -> Traffic:
    """A visit begins at every tick and lasts for `AT_ONCE` ticks, over which its events are spread evenly.

    The log has too few households for that. So a visit goes to the first copy of its household that is not in the
    middle of another, and each copy has an id of its own. Events are dated anew, a millisecond apart.
    """
    busy_until: dict[str, list[int]] = defaultdict(list)  # For each copy of each household.
    timed: list[tuple[float, Json]] = []
    households, last_begun = {}, 0
    for last_begun, visit in enumerate(_visits(unbroken)):
        copies = busy_until[household := visit[0]["user_id"]]
        copy = next(n for n in count() if n == len(copies) or copies[n] <= last_begun)
        copies[copy : copy + 1] = [last_begun + AT_ONCE]
        households[user_id := f"{household}-{copy}"] = household
        step = (AT_ONCE - 1) / max(len(visit) - 1, 1)
        timed += ((last_begun + n * step, event | {"user_id": user_id}) for n, event in enumerate(visit))
    timed.sort(key=lambda entry: entry[0])
    start = timed[0][1]["ts"]
    events = [event | {"ts": start + n} for n, (tick, event) in enumerate(timed) if tick <= last_begun]
    opening = sum(tick < AT_ONCE for tick, _ in timed)
    return Traffic(events[:opening], events[opening:], households)


def _visits(events: Iterable[Json]) -> Iterator[list[Json]]:
    visit = []
    for event in events:
        visit.append(event)
        if event["type"] == "purchase":
            yield visit
            visit = []
