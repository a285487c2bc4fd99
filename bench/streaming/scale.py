"""A shop of a million items and five million shoppers beside a small one."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from bench.streaming.rig import Rig, cpu_seconds, report, running, send
from bench.streaming.throughput import drain
from bench.streaming.world import START_MS, World
from sidecart.models.trainer import Trainer
from sidecart.streams.demo.journey import Json
from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.parse import parse
from sidecart.streams.kafka.topics import partition_of
from sidecart.streams.offline.train import save
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.store.versions import ModelStore
from tests.support.reference import parsed
from tests.support.shop import Shop

TRAINING_ORDERS, TIMED_EVENTS, REFRESH_EVENTS = 3_000, 200_000, 2_000
STEADY_RATE, SHARING_SECONDS = 2000, 60


SMALL, LARGE = World(20_000, 20_000), World(1_000_000, 5_000_000)
LIVE_MS = START_MS + TRAINING_ORDERS * 1000


def scale(rig: Rig) -> None:
    cpu = {}
    for world in (SMALL, LARGE):
        with rig.shop(trained(rig, world)) as shop:
            send(shop, world.catalogue())
            _populate(shop, world)
            with running(shop, "worker", core=0) as worker:
                shop.settle(patience=1800)
                shop.until(lambda: shop.group().members, 1800)
                worker.suspend()
                sent = send(shop, world.events(1, 10, LIVE_MS), TIMED_EVENTS)
                worker.resume()
                rate, cpu[world] = drain(shop, sent, worker)
                sizes = {"peak_gb": _peak(worker) / 1e9, "without_mapped_gb": megabytes(worker) / 1e3}
                report(f"scale {world}", per_second=round(rate), cpu_us=cpu[world], **sizes)
        _refresh_cost(rig, world)
    report("scale", cpu_ratio=cpu[LARGE] / cpu[SMALL])
    _sharing(rig)


def trained(rig: Rig, world: World) -> Path:
    if not (model := rig.model.with_name(f"synthetic-{world.items}")).exists():
        with ProcessPoolExecutor(1, get_context("fork")) as pool:  # So that its memory is given back.
            pool.submit(_train, world, model).result()
    return model


def _train(world: World, model: Path) -> None:
    """To save time, the networks are fitted before the catalogue comes, so most items' vectors are still zero."""
    trainer, orders = Trainer(), islice(world.events(0, 0, START_MS), TRAINING_ORDERS)
    trainer.fit([], training_events_from(parsed(orders))[1], lambda step: None)
    for product in parsed(world.catalogue()):
        trainer.describe(product)
    trainer.learn(world.long_tail(LIVE_MS))
    trainer.refresh()
    version, partners = save(trainer, ModelStore(str(model))), trainer.view().tensors["partners/values"]
    sizes = {"stored_gb": version.size / 1e9, "serving_gb": version.serving.tensor_bytes / 1e9}
    report(f"model {world}", links_an_item=float((partners > 0).sum() / world.items), **sizes)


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
    with rig.shop(trained(rig, world)) as shop:
        shop.configure(retrain_seconds=1e6)
        events, costs = world.events(1, 10, LIVE_MS), []
        with running(shop, "learner", "learner") as learner:
            for _ in range(8):
                before = cpu_seconds(learner)
                send(shop, events, REFRESH_EVENTS)
                shop.settle(learner=True, patience=600)
                costs.append(cpu_seconds(learner) - before)
            peak = _peak(learner)
        size = next(ModelStore(shop.settings.model).sound()).serving.size
    report(f"refresh {world}", cpu_seconds=float(np.median(costs)), delta_mb=size / 1e6, learner_gb=peak / 1e9)


def _sharing(rig: Rig) -> None:
    """Two workers on the large model: at their start, and after following the learner for a while."""
    with rig.shop(trained(rig, LARGE)) as shop, ExitStack() as stack:
        workers = [stack.enter_context(running(shop, "worker", f"worker{n}")) for n in range(2)]
        stack.enter_context(running(shop, "learner", "learner"))
        shop.until(lambda: shop.group().members == 2 and shop.group(learner=True).members)
        for second in steadily(shop, LARGE.events(1, 10, LIVE_MS), SHARING_SECONDS):
            if second in (1, SHARING_SECONDS):
                memory = workers[0].memory_full_info()
                report(f"sharing at {second} s", own_gb=memory.uss / 1e9, shared_gb=(memory.rss - memory.uss) / 1e9)


def steadily(shop: Shop, events: Iterator[Json], seconds: int) -> Iterator[int]:
    started = time.monotonic()
    for second in range(1, seconds + 1):
        send(shop, events, STEADY_RATE)
        time.sleep(max(started + second - time.monotonic(), 0))
        yield second


def megabytes(process: psutil.Process) -> int:
    """Without mapped files, whose pages the system takes back as it likes."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) // 10**6


def _peak(process: psutil.Process) -> int:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10
