"""Stock updates keep the rest of an item, and stored lists are judged by the rules and stock of today."""

import json

import msgspec
import pytest

from sidecart.models.shop import Product
from sidecart.streams.events.encode import encode
from sidecart.streams.events.stock import StockUpdate
from sidecart.streams.merchandising.rules import AnyRule
from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.offline.training_events import stream_training_events
from sidecart.streams.settings import Settings
from tests.support.events import ITEMS, cart, item, other, purchase
from tests.support.reference import parsed

AGE_FILTER = {"type": "filter", "attribute": "min_age", "profile": "age", "test": "at_least"}


def update(item_id, **fields):
    return {"type": "item", "item_id": item_id, **fields}


def simulation(trained, *rules, frozen=True):
    simulation = Simulation.from_store(Settings(model=str(trained), frozen=frozen))
    simulation.lists.set_rules(msgspec.convert({"id": f"r{n}", **rule}, AnyRule) for n, rule in enumerate(rules))
    return simulation


def last_list(simulation, *log):
    *_, (_, found) = simulation.run(parsed(log))
    return [pick.item_id for pick in found.items]


def test_selling_out_and_restocking_keep_an_items_age_limit_and_category(trained):
    shop = simulation(trained, AGE_FILTER, {"type": "block", "categories": ["sauce"]})
    log = [*map(item, ITEMS), item("tonic-0", attributes={"min_age": 18})]
    log += [update(item_id, in_stock=state) for state in (False, True) for item_id in ("tonic-0", "sauce-0")]
    log += [other("profile", user, attributes={"age": age}) for user, age in (("teen", 15), ("adult", 30))]
    assert not {"tonic-0", "sauce-0"} & set(last_list(shop, *log, cart("teen", "gin-0"), cart("teen", "pasta-0", 1)))
    assert "tonic-0" in last_list(shop, cart("adult", "gin-0"))
    assert "tonic-0" not in last_list(
        shop, update("tonic-0", in_stock=False), update("tonic-0", price=2), cart("adult", "gin-0", 1)
    )


def test_an_update_keeps_what_the_model_learned_of_an_item_from_a_file(trained):
    shop = simulation(trained, {"type": "block", "categories": ["sauce"]}, frozen=False)
    log = [update("sauce-0", in_stock=False), update("sauce-0", in_stock=True, price=3)]
    log += [update("tonic-0", in_stock=False), update("tonic-0", price=2)]
    log += [purchase("v", f"o{n}", ["chips-0", "salsa-0"], n * 3_600_000) for n in range(3)]
    assert not {"sauce-0", "tonic-0"} & set(last_list(shop, *log, cart("u", "pasta-0"), cart("u", "gin-0", 1)))
    assert "+" in shop.lists.version, "the trainer's own copy of the item is in use by now"
    assert shop.lists.model.product("sauce-0") == Product("sauce-0", "sauce-0", ("food", "sauce", "sauce"), price=3)


def test_training_sees_the_entry_with_its_updates_and_any_other_event_replaces_it():
    log = [item("a", price=1), update("a", in_stock=False), update("a", price=0)]
    log += [item("b", in_stock=False), update("b", brand="Acme"), item("c"), update("c")]
    assert stream_training_events(parsed(log))[0] == [
        Product("a", "a", ("food", "a", "a"), price=0, in_stock=False),
        Product("b", brand="Acme"),
        Product("c"),
    ]


@pytest.mark.parametrize(
    "entry",
    [
        StockUpdate.of("a", True, None),
        StockUpdate.of("a", None, 0.0),
        StockUpdate.of("a", False, 2.5),
        Product("a", price=2.5, in_stock=False),
    ],
)
def test_an_update_is_sent_on_as_an_update_and_an_entry_as_an_entry(entry):
    assert list(parsed([json.loads(encode(entry))])) == [entry]


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ({"type": "block", "items": ["sauce-0"]}, ["sauce-1", "tonic-0"]),
        ({"type": "block", "categories": ["Drinks > Mixers"]}, ["sauce-0", "sauce-1"]),
        ({"type": "block", "categories": ["sauce"], "anchors": ["gin-0"]}, ["sauce-0", "sauce-1", "tonic-0"]),
        (AGE_FILTER, ["sauce-0", "sauce-1"]),
        ({"type": "price", "at_most": 2}, ["sauce-0", "tonic-0"]),
        ({"type": "cap", "most": 1}, ["sauce-0", "tonic-0"]),
    ],
)
def test_every_rule_that_forbids_holds_for_a_list_that_was_made_before_it(trained, rule, allowed):
    shop = simulation(trained, rule)
    mixer = item("tonic-0", attributes={"min_age": 18}, other_categories=[["Drinks", "Mixers"]])
    changes = [update("pasta-0", price=1), update("sauce-1", price=5), update("sauce-2", in_stock=False), mixer]
    shop.recall(parsed(changes))
    stored = ["sauce-0", "sauce-1", "sauce-2", "tonic-0"]
    assert (
        shop.lists.still_allowed(shop.lists.policies.policy(None, "u", 0), ["pasta-0"], stored, lambda: {"age": 15})
        == allowed
    )
