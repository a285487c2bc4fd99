"""A worker and the learner whose model store is a bucket."""

from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from sidecart.streams.kafka.broker import LOOPBACK, free_port
from sidecart.streams.store.versions import ModelStore
from tests.support.events import purchase, view


def test_a_worker_waits_for_its_store_and_both_processes_outlast_an_outage_of_it(new_shop, s3):
    shop, port = new_shop, free_port()
    shop.configure(model=s3.url)
    shop.create_topics()
    shop.send(view("early", "tea", event_id="early"))
    worker = shop.start("worker", metrics_port=port)
    shop.until(lambda: f"there is no model store at {s3.url}" in worker.log.read_text())
    s3.requests.clear()
    shop.until(lambda: len(s3.requests) > 15)  # Several looks later.
    with pytest.raises(HTTPError, match="503"):
        urlopen(f"http://{LOOPBACK}:{port}/readyz")
    assert not shop.lists()

    learner = shop.start("learner")
    shop.send(*(purchase(f"a{n}", "o", ["tea", "honey"], n) for n in range(6)))
    shop.list_for("early", "early")
    shop.settle(learner=True)

    with s3.outage():
        shop.send(*(purchase(f"b{n}", "o", ["gin", "limes"], n) for n in range(6)))
        shop.until(lambda: all("can't use the model store" in child.log.read_text() for child in (worker, learner)))
        shop.send(view("during", "tea", event_id="during"))
        shop.list_for("during", "during")
    shop.settle(learner=True)
    assert ModelStore(s3.url).released().provenance.tally["orders"] == 12

    def lists_the_new_pairing():
        shop.send(view("after", "gin", 100))
        return "limes" in [pick["item_id"] for pick in shop.lists().get("after", {"items": []})["items"][:1]]

    shop.until(lists_the_new_pairing)
