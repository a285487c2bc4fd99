"""The example agents, run by Faust's own command."""

import json
import socket
import sys
from collections import Counter, defaultdict
from pathlib import Path

from sidecart.streams.demo import processes
from sidecart.streams.kafka.broker import free_port
from sidecart.streams.store.versions import ModelStore
from tests.support.events import T0, cart, other, purchase

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOP_AGENTS = f"""
import os, sys
sys.path.append({str(EXAMPLES)!r})
import mail_agents, till_agent
from sidecart.streams.app import app

@app.agent(till_agent.receipts)
async def fussy(receipts):
    async for receipt in receipts:
        if receipt["number"] == int(os.environ["SIDECART_FATAL_RECEIPT"]):
            raise LookupError("no such till")
"""


def receipts(numbers):
    values = [{"card": f"c{n % 40}", "number": n, "closed": T0 + 1000 * n, "scans": ["pasta-0"] * 2} for n in numbers]
    return [("receipts", str(value["number"]), json.dumps(value)) for value in values]


def by_shopper(records, read):
    found = defaultdict(list)
    for record in records:
        found[record.key()].append(record.value() and read(json.loads(record.value())))
    return found


def test_a_shops_agents_send_exactly_once_through_kill_9_a_fault_and_a_worker_without_them(shop, monkeypatch):
    with shop.admin() as admin:
        shape = {"num_partitions": 3, "replication_factor": 1}
        admin.create_topics(dict.fromkeys(["receipts", "mail", "mail-suggestions"], shape))
    (shop.folder / "shop_agents.py").write_text(SHOP_AGENTS)
    port = free_port()

    def start_faust(module="shop_agents", fatal_receipt=-1, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(processes, "COMMAND", (sys.executable, "-m", "faust", "-A", module))
            web = "--with-web", "--web-bind", "127.0.0.1", "--web-port", port
            return shop.start("worker", *web, fault="pass", fatal_receipt=fatal_receipt, **settings)

    def count(topic, isolation="read_committed"):
        return len(list(shop.records(topic, isolation)))

    worker = start_faust()
    shop.send(cart("c1", "gin-0"))
    shop.send_raw([*receipts(range(100)), ("receipts", None, "{torn")])
    shop.until(lambda: count("mail") == 100)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0
    assert shop.stop(worker) == 0

    # A worker without the agents commits in every lane, and must leave their positions as they are.
    worker = shop.start("worker")
    shop.send(*(other("impression", f"c{n}", rec_id="r") for n in range(40)))
    shop.settle()
    shop.stop(worker)

    # Every agent has sent something in a transaction that is never committed. One order arrives twice.
    worker = start_faust(commit_seconds=50)
    shop.send(cart("first", "gin-0"))  # A worker commits its first batch at once.
    shop.until(lambda: b"first" in shop.latest(shop.names.output, "read_uncommitted"))
    shop.send(*[purchase("web", "web-1", ["gin-0"])] * 2)
    shop.send_raw(receipts(range(100, 200)))
    shop.until(
        lambda: count(shop.names.purchases, "read_uncommitted") >= 202 and count("mail", "read_uncommitted") > 100
    )
    shop.stop(worker, kill=True)
    assert count("mail") == 100

    shop.send_raw(receipts(range(200, 300)))
    worker = start_faust(fatal_receipt=250)
    assert shop.exit_code(worker) == 1
    last_words = worker.log.read_text().splitlines()[-1]
    assert "the agent shop_agents.fussy raised LookupError('no such till') at offset " in last_words

    start_faust()
    shop.until(lambda: count("mail") >= 301)
    shop.send(other("erase", "c2", 10**6))
    shop.settle()
    orders = [f"till-{n}" for n in range(300)]
    purchases = [json.loads(record.value()) for record in shop.records(shop.names.purchases)]
    assert Counter(purchase["order_id"] for purchase in purchases) == Counter([*orders, "web-1", "web-1"])
    mail = [json.loads(record.value()) for record in shop.records("mail")]
    assert Counter(request["order"] for request in mail) == Counter([*orders, "web-1"])
    assert next(request["cart"] for request in mail if request["order"] == "till-281") == ["gin-0"]
    top_three = by_shopper(shop.records(shop.names.output), lambda listed: [i["item_id"] for i in listed["items"][:3]])
    assert by_shopper(shop.records("mail-suggestions"), list) == top_three
    assert top_three[b"c2"][-1] is None
    assert [record.value() for record in shop.records(shop.names.dead_letters)] == [b"{torn"] * 2  # From each agent.

    learner = start_faust("sidecart.streams.learner_app", state="learner")
    shop.settle(learner=True)
    assert shop.stop(learner) == 0
    assert ModelStore(shop.settings.model).last_number > 1
