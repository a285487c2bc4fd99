"""The demo: a broker, a trained model, a worker and the learner, and what they recommend."""

import os
import signal
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from rich.console import Console

from sidecart.streams.demo import journey
from sidecart.streams.demo.journey import DAY_MS, Journey
from sidecart.streams.demo.processes import Child
from sidecart.streams.demo.show import side_by_side
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.events.files import read_lines
from sidecart.streams.kafka.broker import LOOPBACK, VERSION, free_port
from sidecart.streams.kafka.publish import publish
from sidecart.streams.kafka.tail import tail
from sidecart.streams.operate.status import status
from sidecart.streams.settings import PREFIX, Settings

LIVE_DAYS = 2
# What goes in the cart, and the category by whose devotees the two households are chosen.
SHOWN = (("DRY NOODLES/PASTA", "PASTA SAUCE"), ("HOT DOGS", "BAKED BREAD/BUNS/ROLLS"))
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_demo(days: int, stay: bool) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    with ExitStack() as cleanup:
        Demo(Path(cleanup.enter_context(TemporaryDirectory(prefix="sidecart-demo-"))), cleanup).run(days, stay)


def _interrupt(*_: object) -> None:
    for number in STOP_SIGNALS:  # A second Ctrl-C must not cut the cleaning short.
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


class Demo:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder, self._cleanup, self._console = folder, cleanup, Console(highlight=False)
        self._port = free_port()
        self._settings = Settings(broker=f"{LOOPBACK}:{self._port}", model=str(folder / "model"))
        self._children: list[Child] = []

    def run(self, days: int, stay: bool) -> None:
        with self._step(f"Reading the last {days} days of the Complete Journey baskets"):
            broker = self._start("broker", "--port", str(self._port), "--data", str(self._folder / "kafka"))
            shop = Journey(days)
            cut = shop.end - LIVE_DAYS * DAY_MS
            history = journey.write(self._folder / "history.jsonl", shop.catalogue(), shop.purchases(0, cut))
        with self._step(f"Training on all but the last {LIVE_DAYS} days (the first run also compiles the kernels)"):
            training = self._start("train", str(history), "--model", self._settings.model)
            # Training compiles the kernels that count first. Meanwhile this core compiles those that make lists, which
            # take as long, and every other process then finds them on disk.
            ListMaker(self._settings.count, self._settings.repeats, self._settings.intent).warm_up()
            broker.wait_for_port(self._port)
            self._publish(history)
            if training.process.wait():
                training.check()
            self._children.remove(training)
        with self._step(f"Apache Kafka {VERSION} is up; a worker and the learner are reading the households' past"):
            self._serve("worker")
            self._serve("learner")
            self._settle()
        for day in range(LIVE_DAYS):
            with self._step(f"Publishing day {day + 1} of {LIVE_DAYS} as cart and purchase events"):
                trips = shop.trips(cut + day * DAY_MS, cut + (day + 1) * DAY_MS)
                sent = self._publish(journey.write(self._folder / "day.jsonl", trips))
                version = self._settle()
            self._console.print(f"      {sent} events answered; the model is now {version}")
        carts = {shop.best_seller(category): shop.devotees(habit)[:2] for category, habit in SHOWN}
        self._fill(carts, shop.end)
        for anchor, households in carts.items():
            lists = [self._list_for(user_id, f"demo-{anchor}") for user_id in households]
            self._console.print("", side_by_side(lists, shop.titles))
        if stay:
            self._stay()

    def _fill(self, carts: dict[str, list[str]], after: int) -> None:
        """Put each item in its households' carts on a day of its own, and take it out again."""
        events = []
        for day, (anchor, households) in enumerate(carts.items(), 1):
            carted = [journey.cart(user_id, anchor, after + day * DAY_MS, f"demo-{anchor}") for user_id in households]
            events += carted + [event | {"type": "uncart", "event_id": None, "ts": event["ts"] + 1} for event in carted]
        self._publish(journey.write(self._folder / "carts.jsonl", iter(events)))
        self._settle()

    def _list_for(self, user_id: str, trigger: str) -> Recommendation:
        """Read back from the output topic."""
        found = (msgspec.json.decode(line, type=Recommendation) for _, line in tail(self._settings, user_id) if line)
        return next(listed for listed in found if listed.trigger == trigger)

    def _stay(self) -> None:
        port = free_port()
        self._serve("gateway", "--port", str(port)).wait_for_port(port)
        self._console.print(f"\nThe console is at http://{LOOPBACK}:{port}/ and Kafka at {self._settings.broker}.")
        self._console.print("Press Ctrl-C to stop.")
        webbrowser.open(f"http://{LOOPBACK}:{port}/")
        while True:
            self._pause()

    @contextmanager
    def _step(self, doing: str) -> Iterator[None]:
        started = time.monotonic()
        if not self._console.is_terminal:
            self._console.print(f"...   {doing}", soft_wrap=True)
        with self._console.status(doing):
            yield
        done = doing if self._console.is_terminal else "done"
        self._console.print(f"{time.monotonic() - started:3.0f} s {done}")

    def _start(self, *arguments: str) -> Child:
        # The user's own settings could point the demo at their cluster's topics.
        env = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        child = Child(list(arguments), self._folder / f"{arguments[0]}.log", env)
        self._cleanup.callback(child.kill)
        self._children.append(child)
        return child

    def _serve(self, command: str, *more: str) -> Child:
        places = "--broker", self._settings.broker, "--model", self._settings.model
        return self._start(command, *places, "--state", str(self._folder / command), *more)

    def _publish(self, path: Path) -> int:
        return publish(self._settings, read_lines([path], self._settings.input)).total()

    def _settle(self) -> str:
        """Wait until the worker and the learner have caught up, and name the model version."""
        while True:
            self._pause()
            now = status(self._settings)
            if now.model and not any(any(group.lag.values()) for group in (now.workers, now.learner)):
                return now.model.version

    def _pause(self) -> None:
        time.sleep(0.3)
        for child in self._children:
            child.check()
