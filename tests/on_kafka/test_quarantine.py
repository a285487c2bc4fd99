"""Undoing a bad producer while Kafka still holds its records. The runbook's test does so after they have gone."""

import json
import time

from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore
from tests.support.events import T0, other, purchase, view
from tests.support.reference import parsed

NOW = round(time.time() * 1000) - T0


def newest(shop):
    return next(ModelStore(shop.settings.model).sound())


def goes_with(shop, item):
    simulation = Simulation.from_store(Settings(model=shop.settings.model, frozen=True))
    return [pick.item_id for pick in dict(simulation.run(parsed([view("stranger", item, NOW)])))["stranger"].items]


def test_with_no_learner_running_the_model_goes_back_only_as_far_as_it_must_and_later_orders_are_learned_again(shop):
    victims = [f"u{n}" for n in range(30)]
    shop.start("worker")
    learner = shop.start("learner")
    shop.send(other("merge", "cookie", NOW - 9000, into="u0"))
    shop.send(*(purchase(user, "before", ["tea", "honey"], NOW - 8000) for user in victims))
    shop.settle(learner=True)
    before = newest(shop)
    shop.send(purchase("cookie", "bad", ["tea", "socks"], NOW - 5000))
    shop.settle(learner=True)
    shop.send(*(purchase(user, f"bad{n}", ["tea", "socks"], NOW - 5000 + n) for user in victims for n in range(10)))
    shop.send(*(purchase(f"bystander{n}", "o", ["jam", "scones"], NOW - 5000) for n in range(20)))
    shop.send(purchase("u1", "after", ["jam", "scones"], NOW - 1000))
    shop.settle(learner=True)
    assert "socks" in goes_with(shop, "tea")
    assert shop.stop(learner) == 0

    users = [f"--user={user}" for user in victims]
    said = shop.run("quarantine", "add", "--from", T0 + NOW - 6000, "--until", T0 + NOW - 2000, *users).stdout
    assert "is a copy of" in said
    assert newest(shop).provenance.tally == before.provenance.tally
    assert (goes_with(shop, "tea")[0], "socks" in goes_with(shop, "tea")) == ("honey", False)
    assert "no earlier version" in shop.run("models", "rollback", ok=False).stderr
    assert not any(b"cookie" in record.value() for record in shop.records(shop.names.control))

    shop.start("learner")
    shop.until(lambda: newest(shop).provenance.tally["orders"] == before.provenance.tally["orders"] + 21)
    assert (goes_with(shop, "jam")[0], "socks" in goes_with(shop, "tea")) == ("scones", False)
    shop.until(lambda: shop.lists()["u0"]["anchors"] == ["tea", "honey"])
    stored = json.loads(shop.run("user", "u1", "--json").stdout)
    assert ([order["id"] for order in stored["orders"]], len(stored["archived"])) == (["before", "after"], 10)
