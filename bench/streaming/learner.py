"""The learner: what it can take in whole, how fresh it stays under ten times that, and its memory over half an hour."""

import json
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import count, islice
from urllib.request import urlopen

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from bench.streaming.rig import Rig, cpu_seconds, report, running, send
from bench.streaming.scale import LARGE, LIVE_MS, SMALL, megabytes, steadily, trained
from bench.streaming.world import World
from sidecart.streams.kafka.broker import free_port
from sidecart.streams.store.versions import ModelStore, Version
from tests.support.shop import Shop

CROWD = World(SMALL.items, LARGE.shoppers)  # Most visits are by somebody new.
CLICKS_A_VISIT, BACKLOG_EVENTS = 10, 200_000
# Ten times the events that release 0.1.0 could take in, with as many orders as it took.
FLOOD_RATE, FLOOD_ORDER_RATE, FLOOD_SECONDS, TICKS = 173_000, 1_570, 45, 20
MEMORY_MINUTES, FILLING_EVENTS = 30, 2_500_000


def capacity(rig: Rig) -> None:
    with rig.shop(trained(rig, SMALL)) as shop:
        shop.configure(metrics_port=free_port())
        with running(shop, "learner", "learner", core=1) as learner:
            events = CROWD.events(1, CLICKS_A_VISIT, LIVE_MS)
            send(shop, events, 1100)
            shop.settle(learner=True, patience=600)
            # These events are dated long ago, so they are a backfill, and every click is learned.
            learner.suspend()
            send(shop, events, BACKLOG_EVENTS)
            started, cpu = time.monotonic(), cpu_seconds(learner)
            learner.resume()
            shop.until(lambda: not any(shop.group(learner=True).lag.values()), 600)
            seconds, cpu = time.monotonic() - started, cpu_seconds(learner) - cpu
            report("learner, whole", per_second=round(BACKLOG_EVENTS / seconds), cpu_us=cpu / BACKLOG_EVENTS * 1e6)

            history, cpu = _History(shop), cpu_seconds(learner)
            sent, order_times = _flood(shop, history.follow)
            seconds, cpu, share = time.time() - order_times[0], cpu_seconds(learner) - cpu, _click_share(shop)
            shop.until(lambda: history.follow() or not any(shop.group(learner=True).lag.values()), 600)
            history.follow()
    versions = list(history.versions.values())
    orders = [round(version.provenance.tally["orders"]) for version in versions]
    learned = [total - orders[0] for total in orders]
    assert learned[-1] == len(order_times), f"{learned[-1]} of {len(order_times)} orders were counted"
    waits = [versions[bisect_left(learned, number)].created - at for number, at in enumerate(order_times, 1)]
    rates = {"per_second": round(sent / seconds), "orders_a_second": round(len(order_times) / seconds)}
    report("learner, flooded", **rates, click_share=share, share_of_a_core=cpu / seconds)
    median, worst, last = np.median(waits), max(waits), max(waits[-FLOOD_ORDER_RATE:])
    report("learner, seconds from an order to a version", median=float(median), worst=worst, at_the_end=last)


class _History:
    """The newest version and all that follow it. The learner prunes them from the store as it goes."""

    def __init__(self, shop: Shop) -> None:
        self._store, self.versions = ModelStore(shop.settings.model), dict[int, Version]()
        self._first = next(self._store.sound()).number
        self.follow()

    def follow(self) -> None:
        self._store.poll()
        self.versions |= {number: each for number, each in self._store.versions.items() if number >= self._first}


def _flood(shop: Shop, each_second: Callable[[], None]) -> tuple[int, list[float]]:
    """Sends live visits, a few of which end in an order. Gives the number of events, and when each order was sent."""
    visits = list(islice(_visit_templates(), 20_000))
    producer = shop.new_producer(**{"linger.ms": 50, "compression.type": "lz4", "queue.buffering.max.messages": 0})
    produce, clicks_topic, purchases_topic = producer.produce, shop.names.clicks, shop.names.purchases
    visit_rate, numbers, order_times = (FLOOD_RATE - FLOOD_ORDER_RATE) // CLICKS_A_VISIT, count(1), []
    started = time.monotonic()
    for tick in range(1, FLOOD_SECONDS * TICKS + 1):
        now = time.time()
        for number in islice(numbers, visit_rate // TICKS):
            (*clicks, order), user, ts = visits[number % len(visits)], b"live%d" % number, int(now * 1000)
            for click in clicks:
                produce(clicks_topic, click % (user, ts), user)
            if number * FLOOD_ORDER_RATE // visit_rate > len(order_times):
                produce(purchases_topic, order % (user, ts + 1), user)
                order_times.append(now)
        producer.poll(0)
        if tick % TICKS == 0:
            each_second()
        time.sleep(max(started + tick / TICKS - time.monotonic(), 0))
    assert producer.flush(60) == 0
    return (next(numbers) - 1) * CLICKS_A_VISIT + len(order_times), order_times


def _visit_templates() -> Iterator[list[bytes]]:
    """Each visit's records with the shopper and the time left open, since `json.dumps` could not keep up."""
    events = CROWD.events(2, CLICKS_A_VISIT, LIVE_MS)
    while visit := list(islice(events, CLICKS_A_VISIT + 1)):
        yield [json.dumps(event | {"user_id": "%s", "ts": "%d"}).replace('"%d"', "%d").encode() for event in visit]


def _click_share(shop: Shop) -> float:
    with urlopen(f"http://127.0.0.1:{shop.settings.metrics_port}/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    samples = next(family for family in families if family.name == "sidecart_learned_click_share").samples
    return float(np.mean([sample.value for sample in samples if sample.labels["topic"] == shop.names.clicks]))


def memory(rig: Rig) -> None:
    """New shoppers keep coming. A backlog first fills the caches, which are bounded by size and not by time."""
    with rig.shop(trained(rig, SMALL)) as shop, running(shop, "worker") as worker:
        send(shop, SMALL.catalogue())
        with running(shop, "learner", "learner") as learner:
            events = CROWD.events(1, CLICKS_A_VISIT, LIVE_MS)
            send(shop, events, FILLING_EVENTS)
            shop.settle(patience=1800)
            shop.settle(learner=True, patience=1800)
            for second in steadily(shop, events, MEMORY_MINUTES * 60):
                if second == 1 or second % 300 == 0:
                    report(f"memory at {second // 60} min", worker_mb=megabytes(worker), learner_mb=megabytes(learner))
