"""Made-up shops of any size."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from sidecart.models.shop import Order, Past, TrainingEvent, Visit
from sidecart.streams.demo import journey
from sidecart.streams.demo.journey import Json

START_MS = 1_767_225_600_000


class World(NamedTuple):
    """Items and shoppers are drawn with Zipf-like skew, and an order keeps to a few kinds that go together."""

    items: int
    shoppers: int

    def catalogue(self) -> Iterator[Json]:
        for n in range(self.items):
            kind = n % (self.items // 50)
            path = [f"d{kind % 20}", f"c{kind // 4}", f"k{kind}"]
            yield {"type": "item", "item_id": f"i{n}", "title": f"thing {kind}", "category": path, "price": 1 + n % 30}

    def long_tail(self, until_ms: int) -> Iterator[TrainingEvent]:
        """Orders of a dozen items, each item in two. So every item has links, as after a real shop's years of trade."""
        for first in range(0, self.items, 6):
            items, ts = tuple(f"i{7 * n % self.items}" for n in range(first, first + 12)), until_ms - self.items + first
            order = Order(ts, f"tail{first}", items, (1.0,) * len(items), (0.0,) * len(items))
            yield TrainingEvent(f"early{first}", order, Visit(ts, Past(caches={})))

    def events(self, seed: int, clicks: int, from_ms: int) -> Iterator[Json]:
        rng = np.random.default_rng(seed)
        for n in count():
            user, ts = f"u{int(self.shoppers * rng.random() ** 2)}", from_ms + n * 1000
            lead = int(self.items ** rng.random() ** 0.6) - 1
            items = [f"i{(lead + 7 * step) % self.items}" for step in (0, *rng.integers(1, 12, rng.geometric(0.25)))]
            for left in range(clicks, 0, -1):
                click = journey.cart(user, items[left % len(items)], ts - left, f"e{seed}-{n}-{left}")
                yield click if left <= 2 else click | {"type": "view"}
            lines = [{"item_id": item} for item in items]
            yield {"type": "purchase", "user_id": user, "order_id": f"o{seed}-{n}", "items": lines, "ts": ts}
