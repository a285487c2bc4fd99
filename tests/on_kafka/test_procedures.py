"""Every procedure in the README and the runbook, with the commands taken from those pages."""

import csv
import json
import random
import re
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from kafka import KafkaConsumer, KafkaProducer

from sidecart.models.shop import DAY_MS
from sidecart.streams.engine import codec
from sidecart.streams.kafka.broker import free_port
from sidecart.streams.store.versions import ModelStore
from tests.support import events
from tests.support.events import PAIRS, T0, cart, other, purchase, view
from tests.support.gateway import Gateway, list_path, shown
from tests.support.manual import Page
from tests.support.shop import Shop

ORDERS = 600
BAD_HOUR = round(datetime.fromisoformat("2026-03-01T09:00:00Z").timestamp() * 1000) - T0  # As in the runbook.
SHOPPERS = [f"u{n}" for n in range(60)]
ERASED = SHOPPERS[1:41]


def write_csv(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def write_exports():
    """Orders with planted pairings, and the views that led to them, sorted by customer as exports often are."""
    history = [event for event in events.history(ORDERS) if event["type"] == "purchase"]
    lines = [
        (order["user_id"].replace("regular", "u"), order["order_id"], line["item_id"], order["ts"])
        for order in history
        for line in order["items"]
    ]
    write_csv("orders.csv", "user_id order_id item_id ts", lines)
    views = sorted((user, "view", item, ts - 60_000 + n % 4) for n, (user, _, item, ts) in enumerate(lines))
    write_csv("clicks.csv", "user_id type item_id ts", views)
    products = [(item, item, " > ".join(events.item(item)["category"])) for item in [*events.ITEMS, "socks-0"]]
    write_csv("products.csv", "item_id title category", products)


@pytest.fixture(scope="module")
def readme(tmp_path_factory):
    """The README, whose own command starts the broker for this module."""
    port = free_port()
    page = Page("README.md", {"--port 9092": f"--port {port}"})
    commands = page.unrun["With your own shop"]
    commands.sort(key=lambda line: not line.startswith("sidecart broker"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("broker"))
        child = page.run("With your own shop", "broker")
    try:
        child.wait_for_port(port)
        yield page, SimpleNamespace(address=f"127.0.0.1:{port}")
    finally:
        child.kill()


@pytest.fixture
def shop(readme, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_exports()
    with closing(Shop(readme[1], tmp_path)) as shop:
        yield shop


def test_the_readme_takes_a_shop_from_its_export_to_lists(readme, shop):
    page, page.shop = readme[0], shop
    step = partial(page.run, "With your own shop")
    assert "purchase" in step("check")
    assert "NDCG" in step("evaluate")
    step("train"), step("worker"), step("learner"), step("publish")
    tail = step("tail")
    shop.until(lambda: '"user_id":"u59"' in tail.log.read_text())
    shop.settle(learner=True)
    assert tally("model") == ORDERS

    snippet = next(code for code in re.findall(r"```python\n(.*?)```", page.text, re.S) if "KafkaProducer" in code)
    for topic, actual in (("clicks", shop.names.clicks), ("recommendations", shop.names.output)):
        snippet = snippet.replace(f'"{topic}"', repr(actual))
    printed, consumer = {}, partial(KafkaConsumer, consumer_timeout_ms=2000)
    names = {"KafkaProducer": KafkaProducer, "KafkaConsumer": consumer, "json": json, "print": printed.__setitem__}
    exec(snippet, names | {"broker": shop.broker.address, "event": cart("u1", "gin-0", DAY_MS)})
    assert printed[b"u1"][0]["item_id"].startswith("tonic")
    assert not page.unrun


def tally(model):
    return next(ModelStore(model).sound()).provenance.tally["orders"]


class Operator:
    """Goes through the runbook on one shop, with the default names for its topics."""

    def __init__(self, shop):
        for name in [name for name in shop.values if name.endswith("_topic") or name == "group"]:
            del shop.values[name]
        shop.configure()
        del shop.values["model"]  # Commands get it from their flags, or from the default.
        self.shop, self.gateway = shop, Gateway(shop, key=None, started=False)
        ports = {"kafka:9092": shop.broker.address, "--port 8080": f"--port {self.gateway.port}"}
        self.page = Page("docs/runbook.md", ports)
        self.page.shop = shop

    def section(self, heading):
        return partial(self.page.run, heading)

    def settle(self):
        self.shop.settle()
        self.shop.settle(learner=True)

    def goes_with(self, item):
        return shown(self.gateway.ask(item_id=item).body)

    def check_pairings(self, model="model"):
        released = ModelStore(model).released
        self.shop.until(lambda: self.gateway.ask(item_id="gin-0").body["model"] == released().name)
        for first, second in PAIRS.items():
            assert self.goes_with(f"{first}-0")[0].startswith(second)

    def go_live(self):
        step, shop = self.section("Going live"), self.shop
        step("check"), step("train")
        self.worker, self.learner = step("worker"), step("learner")
        step("gateway"), step("publish")
        self.gateway.wait()
        shop.send(other("profile", "u1", attributes={"region": "N"}), view("cookie", "gin-1", 5))
        shop.send(other("merge", "cookie", 6, into="u1"), *(view(user, "gin-0", DAY_MS) for user in SHOPPERS))
        self.settle()
        assert tally("model") == ORDERS
        self.check_pairings()
        assert shop.lists().keys() == set(SHOPPERS)

    def look_around_and_resend_dead_letters(self):
        step, shop = self.section("Seeing what is going on"), self.shop
        shop.send_raw([(shop.names.clicks, "u0", json.dumps(other("cart", "u0", DAY_MS + 1, event_id="mended")))])
        shop.settle()
        status = step("status")
        assert ("workers: 1 running, lag 0" in status, "dead letters: 1" in status) == (True, True)
        tail = step("tail")
        assert re.search(r'aliases: 1\n.*"cookie"', step("user"))
        assert "item_id" in step("dead-letters list")
        shop.until(lambda: '"anchors":["gin-0"]' in tail.log.read_text())
        shop.stop(tail, kill=True)

        step = self.section("Dead letters")
        assert "item_id" in step("dead-letters resend", ok=False)
        step("dead-letters list")
        letter = json.loads(Path("letters.jsonl").read_text())
        letter["value"] = json.dumps(json.loads(letter["value"]) | {"item_id": "chips-0"})
        events.write(Path("letters.jsonl"), [letter])
        step("dead-letters resend --file")
        assert shop.list_for("u0", "mended")["anchors"] == ["chips-0"]

    def roll_back(self):
        step, store = self.section("Models"), ModelStore("model")
        assert "in use" in step("models list")
        step("models rollback")
        store.relist()
        assert store.released().number < store.last_number
        step("models pin")
        self.shop.until(lambda: self.gateway.ask(item_id="gin-0").body["model"] == "v1")
        step("models unpin"), step("models keep"), step("models prune")
        self.check_pairings()

    def undo_a_bad_producer(self):
        """u0 is flooded, which pushes all their real orders out of their log. Kafka then drops every record."""
        step, shop = self.section("Undoing a bad producer"), self.shop
        shop.send(*(purchase(user, "real", ["gin-0", "tonic-0"], BAD_HOUR - DAY_MS) for user in SHOPPERS[:5]))
        self.settle()
        shop.drop_source_records()
        states, victims = shop.states(), random.Random(0).choices(SHOPPERS, k=300) + ["u0"] * 200
        bad = [purchase(user, f"bad{n}", ["gin-0", "socks-0"], BAD_HOUR + n) for n, user in enumerate(victims)]
        real = [purchase(f"new{n}", "real", ["gin-0", "tonic-0"], BAD_HOUR + DAY_MS) for n in range(5)]
        shop.send(*bad, *real)
        self.settle()
        damaged, self.orders = shop.states(), ORDERS + 10
        assert tally("model") == self.orders + len(bad)
        states |= {key: state for key, state in damaged.items() if key not in states}
        shop.drop_source_records()

        def becomes(wanted, orders):
            shop.until(lambda: shop.states() == wanted and tally("model") == orders)

        quarantine_id = re.search(r"added quarantine (\w+)", step("quarantine add"))[1]
        assert step("quarantine list").startswith(quarantine_id)
        becomes(states, self.orders)
        assert not [listed for listed in shop.lists().values() if "socks-0" in listed["anchors"]]
        self.check_pairings()
        shop.run("models", "unpin")
        assert "socks-0" not in self.goes_with("gin-0")[:3]

        shop.send(*bad)  # The producer is at it again, and its events are in the next export too.
        shop.run("train", "products.csv", "orders.csv", events.write(Path("export.jsonl"), bad))
        shop.until(lambda: "another newest version" in self.learner.log.read_text())
        becomes(states, self.orders)
        step("quarantine lift")
        becomes(damaged, self.orders + len(bad))
        shop.run("quarantine", "add", "--from", T0 + BAD_HOUR, "--item", "socks-0")
        becomes(states, self.orders)

    def get_more_lanes(self):
        shop = self.shop
        shop.send(cart("u2", "coffee-0", BAD_HOUR + DAY_MS))
        shop.grow(shop.names.clicks, 6)
        self.settle()
        states, step = shop.states(), self.section("Replay")
        assert "workers' state" in step("replay")
        assert "only in the first: 0, only in the second: 0" in step("diff", ok=None)

        step = self.section("Switching over")
        shop.configure(run="fix1")
        del shop.values["run"]
        trial = step("worker --run fix1")
        shop.until(lambda: "of 6" in trial.log.read_text())
        shop.settle()
        assert "workers: 1 running, lag 0" in step("status")
        assert shop.states() == states
        assert (shop.stop(self.worker), shop.stop(trial)) == (0, 0)
        self.worker = step("worker --run fix1")
        shop.send(cart("cookie", "hotdog-0", BAD_HOUR + DAY_MS, event_id="switched"))
        assert self.gateway.list_for("u1", "switched")["anchors"] == ["hotdog-0"]
        assert json.loads(shop.run("user", "u1", "--json").stdout)["cart"] == ["hotdog-0"]
        shop.send(purchase("u3", "after", ["tea"], BAD_HOUR + DAY_MS))
        shop.until(lambda: self.gateway.call("/console/shopper", {"user_id": "u3"}).body["latest"] > T0 + BAD_HOUR)

    def replay_a_range(self):
        """No record is from that week, so its workers get the whole history from the live run."""
        shop = self.shop
        assert "complete" in self.section("Part of the log")("replay")
        assert not shop.lists("recommendations-part")
        worker = shop.start("worker", "--run", "part", state="state/part")
        shop.until(lambda: shop.lists("recommendations-part").keys() == shop.lists("recommendations").keys())
        assert shop.stop(worker) == 0

    def erase(self):
        step, shop = self.section("Erasure and expiry"), self.shop
        shop.grow("recommendations", 7)
        step("echo"), step("publish")
        shop.send(*(other("erase", user, BAD_HOUR + 2 * DAY_MS) for user in ERASED[1:]))
        keys = {codec.shopper_key(user) for user in (*ERASED, "cookie")}

        def remains():
            """Kafka compacts each partition by itself."""
            for run in ("", "-fix1", "-part"):
                lists = {(r.partition(), r.key().decode()): r.value() for r in shop.records(f"recommendations{run}")}
                yield from (user for (_, user), listed in lists.items() if listed and user in ERASED)
                for key, value in shop.latest(f"sidecart{run}-shoppers-changelog").items():
                    if key[: codec.KEY_BYTES] in keys and re.search(rb"u\d|cookie|gin-|socks-", value[8:]):
                        yield key

        shop.until(lambda: not list(remains()))
        assert "u0" in shop.lists("recommendations-part")
        shop.until(lambda: {self.gateway.call(list_path(user)).status for user in ERASED} == {404})
        assert self.gateway.call(list_path("u0")).status == 200

    def learn_anew(self):
        step, shop = self.section("Learning anew"), self.shop
        shop.drop_source_records()
        said = step("replay")
        assert ("last 200 orders" in said, "leak" in said) == (True, False)
        kept = [
            event
            for event in events.history(ORDERS)
            if event.get("user_id", "").replace("regular", "u") not in ["", *ERASED]
        ]
        assert tally("state/anew/model") == len(kept) + 6, "the real orders of u0 and of the five new shoppers"
        assert (shop.stop(self.worker), shop.stop(self.learner)) == (0, 0)
        step("worker"), step("learner")
        shop.send(cart("u0", "cereal-0", BAD_HOUR + 3 * DAY_MS, event_id="anew"))
        self.gateway.list_for("u0", "anew")
        self.check_pairings("state/anew/model")


@pytest.mark.timeout(600)
def test_the_runbook_keeps_the_pairings_and_every_shoppers_history_from_going_live_to_learning_anew(shop):
    operator = Operator(shop)
    operator.go_live()
    operator.look_around_and_resend_dead_letters()
    operator.roll_back()
    operator.undo_a_bad_producer()
    operator.get_more_lanes()
    operator.replay_a_range()
    operator.erase()
    operator.learn_anew()
    assert not operator.page.unrun
