"""What trackers' events do to shoppers: the order within a batch, and devices that one or several customers use."""

from itertools import permutations

import pytest

from sidecart.streams.engine.intake import Intake, Shoppers
from tests.events.samples import T, exported, parsed, request, track
from tests.support.reference import restored, state_of

DEVICE = "123.456"
SEGMENT_NAMES = {"add_to_cart": "Product Added", "view_item": "Product Viewed", "purchase": "Order Completed"}


def by_ga4(name, item, second, user=None):
    order = {"transaction_id": f"o{second}"}
    return exported(
        name, [{"item_id": item}], user_id=user, event_timestamp=(T + second * 1000) * 1000, ecommerce=order
    )


def by_segment(name, item, second, user=None):
    who = {"userId": user, "anonymousId": DEVICE, "messageId": f"m{second}", "timestamp": T + second * 1000}
    if name == "login":
        return {"type": "identify", **who}
    return track(SEGMENT_NAMES[name], sku=item, order_id=f"o{second}", products=[{"sku": item}]) | who


either_tracker = pytest.mark.parametrize("sent", [by_ga4, by_segment])


def run(*records, default_ts=None):
    """Every shopper goes through storage after each record."""
    shoppers = Shoppers()
    for record in records:
        for event in parsed(record, default_ts):
            Intake(shoppers.__getitem__).apply(event)
        shoppers.update({user: restored(user, *state_of(shopper)) for user, shopper in shoppers.items()})
    return shoppers


def carts(shoppers):
    return {user: list(shopper.cart) for user, shopper in shoppers.items() if shopper.cart}


def erase(user, second):
    return {"type": "erase", "user_id": user, "ts": T + second * 1000}


def test_exported_events_of_one_time_keep_their_batchs_order_however_the_rows_are_sorted():
    removed = exported("remove_from_cart", [{"item_id": "jug"}], batch_event_index="3")
    added = exported("add_to_cart", [{"item_id": "jug"}], batch_event_index="4")
    assert carts(run(removed, added)) == carts(run(added, removed)) == {DEVICE: ["jug"]}


@pytest.mark.parametrize("time", [T * 1000, None])
def test_a_requests_events_keep_their_order(time):
    jug = {"items": [{"item_id": "jug"}]}
    record = request(("add_to_cart", jug), ("remove_from_cart", jug), ("add_to_cart", jug), timestamp_micros=time)
    assert carts(run(record, default_ts=T)) == {DEVICE: ["jug"]}


@either_tracker
def test_a_customer_who_never_logs_in_takes_over_the_devices_cart_in_any_order_of_arrival(sent):
    records = [sent("add_to_cart", "jug", 1), sent("add_to_cart", "cup", 2), sent("purchase", "jug", 3, "ann")]
    for arrival in permutations(records):
        shoppers = run(*arrival)
        assert (carts(shoppers), list(shoppers[DEVICE].facts())) == ({"ann": ["cup"]}, [])


@either_tracker
def test_each_customer_of_a_shared_device_gets_only_what_led_up_to_their_own_visit(sent):
    shoppers = run(
        *(sent("add_to_cart", "jug", 1), sent("view_item", "lid", 2, "ann")),
        *(sent("add_to_cart", "saw", 3), sent("view_item", "axe", 4, "bob")),
        *(sent("add_to_cart", "pen", 5), sent("add_to_cart", "cup", 6, "ann"), sent("add_to_cart", "toy", 7)),
    )
    assert carts(shoppers) == {"ann": ["jug", "pen", "cup"], "bob": ["saw"], DEVICE: ["toy"]}


@either_tracker
def test_a_login_holds_until_another_customer_is_seen_on_the_device(sent):
    first = sent("login", "", 1, "ann"), sent("add_to_cart", "jug", 2)
    second = sent("login", "", 3, "bob"), sent("add_to_cart", "saw", 4), sent("view_item", "axe", 5, "bob")
    assert carts(run(*first, *second)) == {"ann": ["jug"], "bob": ["saw"]}


@either_tracker
def test_erasing_one_customer_of_a_device_spares_the_other(sent):
    visits = sent("add_to_cart", "jug", 1, "ann"), sent("add_to_cart", "saw", 2, "bob"), sent("login", "", 3, "bob")
    assert carts(run(*visits, erase("ann", 4))) == {"bob": ["saw"]}
    assert carts(run(*visits, erase("bob", 4))) == {"ann": ["jug"]}


@either_tracker
def test_an_erased_customer_is_not_named_by_their_device(sent):
    shoppers = run(sent("view_item", "lid", 1, "ann"), sent("add_to_cart", "jug", 2), erase("ann", 3))
    assert b"ann" not in b"".join(state_of(shoppers[DEVICE]))
    assert carts(shoppers) == {}


def test_two_ids_that_are_each_others_device_do_not_pass_an_event_round_for_ever():
    merges = [{"type": "merge", "user_id": a, "into": b, "ts": T, "scope": "past"} for a, b in ("xy", "yx")]
    assert carts(run(*merges, {"type": "cart", "user_id": "y", "item_id": "jug", "ts": T - 1})) == {"x": ["jug"]}
