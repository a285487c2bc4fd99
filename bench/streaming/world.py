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

    def _basket(self, lead: int, rng: np.random.Generator) -> list[str]:
        steps = rng.integers(1, 12, rng.geometric(0.25)).tolist()
        return [f"i{(lead + 7 * step) % self.items}" for step in (0, *steps)]

    def long_tail(self, until_ms: int) -> Iterator[TrainingEvent]:
        """An order led by each item in turn, so that every one has links, as in a real shop's years of history."""
        rng = np.random.default_rng(0)
        for lead in range(self.items):
            items, ts = tuple(dict.fromkeys(self._basket(lead, rng))), until_ms - (self.items - lead) * 1000
            order = Order(ts, f"tail{lead}", items, (1.0,) * len(items), (0.0,) * len(items))
            yield TrainingEvent(f"early{lead}", order, Visit(ts, Past(caches={})))

    def events(self, seed: int, clicks: int, from_ms: int) -> Iterator[Json]:
        rng = np.random.default_rng(seed)
        for n in count():
            user, ts = f"u{int(self.shoppers * rng.random() ** 2)}", from_ms + n * 1000
            lead = int(self.items ** rng.random() ** 0.6) - 1
            items = self._basket(lead, rng)
            for left in range(clicks, 0, -1):
                click = journey.cart(user, items[left % len(items)], ts - left, f"e{seed}-{n}-{left}")
                yield click if left <= 2 else click | {"type": "view"}
            lines = [{"item_id": item} for item in items]
            yield {"type": "purchase", "user_id": user, "order_id": f"o{seed}-{n}", "items": lines, "ts": ts}
