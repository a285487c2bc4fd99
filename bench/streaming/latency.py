"""From an event's scheduled send to its list's arrival, at a steady rate with the learner running."""

import gc
import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

import confluent_kafka
import numpy as np
from confluent_kafka import OFFSET_END, TopicPartition

from bench.streaming.rig import Rig, report, running, send
from bench.streaming.traffic import interleave
from sidecart.streams.demo import journey
from sidecart.streams.demo.journey import Json
from tests.support.shop import Shop

RATE, SECONDS, WARM_UP = 2000, 30, 4
PAIRING_AT, PAIRING_SHOPPERS = 15, 8


def drive(shop: Shop, events: Iterator[Json], on_list: Callable[[float, Json], None]) -> None:
    """Send event n at n / RATE seconds, with n as its id, and report each list with its time on that clock."""
    prompt = {"linger.ms": 1, "socket.nagle.disable": True, "max.in.flight": 5}
    producer = shop.new_producer(partitioner="murmur2_random", **prompt)
    config = {"bootstrap.servers": shop.broker.address, "group.id": "unused", "isolation.level": "read_uncommitted"}
    records = [(*shop.address(e), json.dumps(e | {"event_id": str(n)})) for n, e in enumerate(events)]
    with closing(confluent_kafka.Consumer(config | {"enable.auto.commit": False})) as consumer:
        consumer.assign([TopicPartition(shop.names.output, n, OFFSET_END) for n in range(shop.settings.partitions)])
        consumer.poll(2)
        gc.freeze()
        started, sent, lists = time.monotonic(), 0, []
        while (now := time.monotonic() - started) < len(records) / RATE + 2:
            while sent < len(records) and sent <= now * RATE:
                topic, key, value = records[sent]
                producer.produce(topic, value, key)
                sent += 1
            producer.poll(0)
            if first := consumer.poll(0.001):
                arrived = time.monotonic() - started
                lists += [(arrived, record.value()) for record in (first, *consumer.consume(500, 0))]
    for arrived, value in lists:
        on_list(arrived, json.loads(value))


def latency(rig: Rig) -> None:
    figures, traffic = {}, interleave(rig.clicks())
    with rig.shop() as shop, running(shop, "learner", "learner"):
        shop.until(lambda: shop.group(learner=True).members)
        rig.remember_copies(shop, traffic)
        send(shop, iter(traffic.opening))
        stream = iter(traffic.steady)
        for program in ("worker", "echo"):  # The echo takes over the worker's group, and so starts at the end.
            with running(shop, program):
                shop.settle(patience=600)
                shop.settle(learner=True, patience=600)
                shop.until(lambda: shop.group().members)
                figures[program] = _measure(rig, shop, program, list(islice(stream, RATE * SECONDS)))
    report("latency", **{f"{p}_ratio": figures["worker"][p] / figures["echo"][p] for p in ("p90", "p99")})


def _measure(rig: Rig, shop: Shop, program: str, events: list[Json]) -> dict[str, float]:
    # A product that nobody has seen is bought with a known one, which a stranger then views ten times a second.
    first, known = RATE * PAIRING_AT, rig.journey.best_seller("HOT DOGS")
    lines = [{"item_id": known}, {"item_id": "novelty"}]
    for n in range(first, first + PAIRING_SHOPPERS):
        events[n] = {"type": "purchase", "user_id": f"early{n}", "order_id": "o", "items": lines, "ts": events[n]["ts"]}
    for n in range(first + PAIRING_SHOPPERS, len(events), RATE // 10):
        events[n] = journey.cart(f"stranger{n}", known, events[n]["ts"], "") | {"type": "view"}
    delays: dict[int, float] = {}
    models: dict[str, float] = {}
    paired: list[float] = []

    def on_list(arrived: float, found: Json) -> None:
        if (trigger := found["trigger"] or "").isdecimal() and (n := int(trigger)) < len(events):
            delays.setdefault(n, (arrived - n / RATE) * 1000)
        models.setdefault(found.get("model", ""), arrived)
        if not paired and any(line["item_id"] == "novelty" for line in found.get("items", ())):
            paired.append(arrived - (first + PAIRING_SHOPPERS) / RATE)

    drive(shop, iter(events), on_list)
    timed = {n / RATE: delay for n, delay in delays.items() if n >= RATE * WARM_UP}
    sent, ms = np.array(list(timed)), np.array(list(timed.values()))
    figures = {f"p{p}": float(np.percentile(ms, p)) for p in (50, 90, 99)}
    swaps = np.array([at for at in models.values() if at > WARM_UP])
    if len(swaps):
        near = np.abs(sent[:, None] - swaps).min(axis=1) < 0.05
        figures |= {"swaps": len(swaps), "p99_at_swaps": float(np.percentile(ms[near], 99))}
        figures["new_pairing_seconds"] = paired[0] if paired else float("inf")
    report(f"latency {program} (ms)", answered=len(delays) / len(events), **figures)
    return figures
