"""A broker, a trained model, and streams of real baskets."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path

import msgspec
import psutil

from bench.streaming.traffic import Traffic
from sidecart.streams.demo import journey
from sidecart.streams.demo.journey import DAY_MS, Journey, Json
from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.events.parse import entry_of
from sidecart.streams.events.schema import Purchase
from sidecart.streams.kafka import positions, topics
from tests.support.shop import Broker, Shop, sidecart

DAYS, LIVE_DAYS = 180, 60
CLICKS_PER_ORDER = 10
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Rig:
    def __init__(self, folder: Path, broker: Broker, model: Path) -> None:
        self.folder, self.broker, self.model = folder, broker, model
        self.journey = Journey(DAYS)
        self.cut = self.journey.end - LIVE_DAYS * DAY_MS
        self._shops = count()
        os.environ.update(ONE_THREAD)
        if not model.exists():
            history = journey.write(
                folder / "history.jsonl", self.journey.catalogue(), self.journey.purchases(0, self.cut)
            )
            sidecart("train", history, "--model", model, timeout=None)

    def baskets(self) -> Iterator[Json]:
        """Each line is put in the cart, and then the order is placed."""
        return self.journey.trips(self.cut, self.journey.end)

    def clicks(self) -> Iterator[Json]:
        """Ten clicks to an order: views of its lines and of other people's, and two carts."""
        rng, sold = random.Random(0), self.journey.lines["product_id"].to_list()
        for order in self.journey.purchases(self.cut, self.journey.end):
            for left in range(CLICKS_PER_ORDER, 0, -1):
                item = rng.choice(order["items"])["item_id"] if left <= 5 else rng.choice(sold)
                event = journey.cart(order["user_id"], item, order["ts"] - left, f"{order['order_id']}-{left}")
                yield event if left <= 2 else event | {"type": "view"}
            yield order | {"event_id": order["order_id"]}

    @contextmanager
    def shop(self, model: Path | None = None) -> Iterator[Shop]:
        """Empty topics, and a copy of the model."""
        (folder := self.folder / f"shop{next(self._shops)}").mkdir()
        shop = Shop(self.broker, folder)
        shop.configure(session_seconds=10)
        shutil.copytree(model or self.model, shop.settings.model)
        shop.create_topics()
        try:
            yield shop
        finally:
            for child in shop.children:
                child.kill()
            with shop.admin() as admin:
                admin.delete_topics(list(shop.names.worker_topics))
            shutil.rmtree(folder)

    def remember(self, shop: Shop) -> None:
        """Give every household its past, so that lists are as costly as they really are."""
        worker = shop.start("worker")
        shop.send(*self.journey.catalogue(), *self.journey.purchases(0, self.cut))
        shop.settle(patience=600)
        shop.stop(worker)

    def remember_copies(self, shop: Shop, traffic: Traffic) -> None:
        """Send the catalogue, and give each shopper their household's past. It goes straight to the changelog."""
        shop.send(*self.journey.catalogue())
        for user_id, records in self.stored_copies(traffic):
            lane = topics.partition_of(user_id, shop.settings.partitions)
            for key, value in records.items():
                shop.producer.produce(shop.names.changelog, value, key, lane)
        assert shop.producer.flush(60) == 0

    def stored_copies(self, traffic: Traffic) -> Iterator[tuple[str, dict[bytes, bytes]]]:
        """Each shopper's records, as a worker would have saved them."""
        households, now = Shoppers(), int(time.time())
        intake = Intake(households.__getitem__)
        for order in self.journey.purchases(0, self.cut):
            intake.apply(entry_of(msgspec.convert(order, Purchase), order["ts"], None))
        for user_id, household in traffic.households.items():
            shopper, key = households[household], codec.shopper_key(user_id)
            shopper.user_id = user_id
            head, history = codec.restate(shopper, now)
            yield user_id, {key + codec.PAST: history, key + codec.HEAD: head}


@contextmanager
def running(shop: Shop, program: str, state: str = "worker", core: int | None = None) -> Iterator[psutil.Process]:
    """`program` is the worker, the learner or a baseline."""
    module = "sidecart.streams" if program in ("worker", "learner") else "bench.streaming.baselines"
    pin = None if core is None else lambda: os.sched_setaffinity(0, {core})
    with (shop.folder / f"{state}.log").open("a") as log:
        env = shop.env(state=shop.folder / state)
        process = psutil.Popen(
            [sys.executable, "-m", module, program], env=env, preexec_fn=pin, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        yield process
        assert process.poll() is None, (shop.folder / f"{state}.log").read_text()
    finally:
        process.terminate()
        try:
            process.wait(5)
        except psutil.TimeoutExpired:
            process.kill()
            process.wait()


def watch(shop: Shop, topic: str) -> Iterator[tuple[float, int]]:
    """The time and the number of records so far, twenty times a second."""
    with shop.admin() as admin:
        partitions = topics.partitions_of(topics.describe(admin, [topic]), [topic])
        while True:
            yield time.monotonic(), sum(positions.ends(admin, partitions, committed=False).values())
            time.sleep(0.05)


def send(shop: Shop, events: Iterator[Json], most: int | None = None) -> int:
    sent, events = 0, islice(events, most)
    while chunk := list(islice(events, 50_000)):
        shop.send(*chunk)
        sent += len(chunk)
    return sent


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(process.cpu_times().user + process.cpu_times().system for process in processes)


def report(name: str, **figures: object) -> None:
    rounded = {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in figures.items()}
    print(name, json.dumps(rounded), flush=True)
