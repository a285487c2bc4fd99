"""A shop of a million items and five million shoppers beside a small one, and memory over half an hour."""

import json
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from bench.streaming.rig import Rig, cpu_seconds, report, running, send
from bench.streaming.throughput import drain
from sidecart.streams.demo import journey
from sidecart.streams.demo.journey import Json
from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.parse import parse
from sidecart.streams.kafka.topics import partition_of
from sidecart.streams.store.versions import ModelStore
from tests.support.shop import Shop, sidecart

START_MS = 1_767_225_600_000
TRAINING_ORDERS, TIMED_EVENTS, REFRESH_EVENTS = 100_000, 200_000, 2_000
MEMORY_MINUTES, MEMORY_RATE = 30, 2000


class World(NamedTuple):
    """Items and shoppers are drawn with Zipf-like skew, and an order keeps to a few kinds that go together."""

    items: int
    shoppers: int

    def catalogue(self) -> Iterator[Json]:
        for n in range(self.items):
            kind = n % (self.items // 50)
            path = [f"d{kind % 20}", f"c{kind // 4}", f"k{kind}"]
            yield {"type": "item", "item_id": f"i{n}", "title": f"thing {kind}", "category": path, "price": 1 + n % 30}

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


SMALL, LARGE = World(20_000, 20_000), World(1_000_000, 5_000_000)
LIVE_MS = START_MS + TRAINING_ORDERS * 1000


def scale(rig: Rig) -> None:
    cpu = {}
    for world in (SMALL, LARGE):
        with rig.shop(_trained(rig, world)) as shop:
            send(shop, world.catalogue())
            _populate(shop, world)
            with running(shop, "worker", core=0) as worker:
                shop.settle(patience=1800)
                shop.until(lambda: shop.group().members, 1800)
                worker.suspend()
                sent = send(shop, world.events(1, 10, LIVE_MS), TIMED_EVENTS)
                worker.resume()
                rate, cpu[world] = drain(shop, sent, worker)
                memory = worker.memory_full_info()
            figures = {"per_second": round(rate), "cpu_us": cpu[world], "resident_gb": memory.rss / 1e9}
            report(f"scale {world}", **figures, shared_gb=memory.shared / 1e9)
        _refresh_cost(rig, world)
    report("scale", cpu_ratio=cpu[LARGE] / cpu[SMALL])


def _trained(rig: Rig, world: World) -> Path:
    if not (model := rig.model.with_name(f"synthetic-{world.items}")).exists():
        orders = islice(world.events(0, 0, START_MS), TRAINING_ORDERS)
        sidecart(
            "train",
            journey.write(rig.folder / "world.jsonl", world.catalogue(), orders),
            "--model",
            model,
            timeout=None,
        )
    return model


def _populate(shop: Shop, world: World) -> None:
    """Write a past for every shopper straight to the changelog, which is much quicker than living it."""
    pasts, events = [], world.events(2, 4, START_MS)
    for _ in range(1000):
        shopper = Shopper("template")
        for event in islice(events, 10):
            for entry in parse(json.dumps(event).encode(), shop.settings.input, LIVE_MS):
                Intake(lambda _: shopper).apply(entry)  # noqa: B023
        pasts.append((shopper, codec.restate(shopper, 0)[1]))
    producer, now = shop.new_producer(**{"linger.ms": 50, "compression.type": "lz4"}), int(time.time())
    for n in range(world.shoppers):
        shopper, history = pasts[n % len(pasts)]
        shopper.user_id = f"u{n}"
        key, lane = codec.shopper_key(shopper.user_id), partition_of(shopper.user_id, shop.settings.partitions)
        producer.produce(shop.names.changelog, codec.pack_head(shopper, now), key + codec.HEAD, lane)
        producer.produce(shop.names.changelog, history, key + codec.PAST, lane)
        if n % 40_000 == 0:
            producer.flush()
    producer.flush()


def _refresh_cost(rig: Rig, world: World) -> None:
    with rig.shop(_trained(rig, world)) as shop:
        shop.configure(retrain_seconds=1e6)
        events, costs = world.events(1, 10, LIVE_MS), []
        with running(shop, "learner", "learner") as learner:
            for _ in range(6):
                before = cpu_seconds(learner)
                send(shop, events, REFRESH_EVENTS)
                shop.settle(learner=True, patience=600)
                costs.append(cpu_seconds(learner) - before)
            resident = learner.memory_info().rss
        size = next(ModelStore(shop.settings.model).sound()).serving.size
    report(f"refresh {world}", cpu_seconds=float(np.median(costs)), delta_mb=size / 1e6, learner_gb=resident / 1e9)


def memory(rig: Rig) -> None:
    """New shoppers keep coming, so every cache fills."""
    with rig.shop(_trained(rig, SMALL)) as shop, running(shop, "worker") as worker:
        send(shop, SMALL.catalogue())
        with running(shop, "learner", "learner") as learner:
            events, started = World(SMALL.items, LARGE.shoppers).events(1, 10, LIVE_MS), time.monotonic()
            for second in range(1, MEMORY_MINUTES * 60 + 1):
                send(shop, events, MEMORY_RATE)
                time.sleep(max(started + second - time.monotonic(), 0))
                if second % 300 == 0:
                    report(f"memory at {second // 60} min", worker_mb=_mb(worker), learner_mb=_mb(learner))


def _mb(process: psutil.Process) -> int:
    return process.memory_info().rss // 10**6
