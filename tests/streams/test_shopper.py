"""State is a function of the set of events."""

import random
import time
from itertools import permutations
from math import inf
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rocksdict import Options, Rdict

from sidecart.models.shop import DAY_MS as DAY
from sidecart.streams.engine import order_log
from sidecart.streams.engine import shopper as bounds
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.engine.quarantine import Quarantine, shopper_hash
from sidecart.streams.events import limits
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.runtime.table import ShopperTable
from tests.support.events import T0, cart, click, other, purchase, traffic, view
from tests.support.reference import parsed, state_of, states_of


def run(events):
    shoppers, requests, training_events = Shoppers(), [], []
    intake = Intake(shoppers.__getitem__, requests, training_events)
    for event in parsed(events):
        intake.apply(event)
    return shoppers, requests, training_events


def outcome(events):
    """The state, and what each shopper's last list is made from."""
    shoppers, requests, _ = run(events)
    last = {request.user_id: request for request in requests}
    return states_of(shoppers), {user: request for user, request in last.items() if request.query}


TIMES, ITEMS = st.integers(0, 12), st.sampled_from("abcde")
EVENTS = st.one_of(
    st.builds(click, st.sampled_from(["view", "cart", "uncart"]), st.just("u"), ITEMS, TIMES),
    st.builds(purchase, st.just("u"), st.just(""), st.lists(ITEMS, min_size=1, max_size=4), TIMES),
    st.builds(other, st.just("refund"), st.just("u"), TIMES, order_id=st.sampled_from(["o0", "o1", "o2"])),
    st.builds(other, st.just("profile"), st.just("u"), TIMES, attributes=st.dictionaries(ITEMS, TIMES, max_size=1)),
    st.builds(other, st.just("erase"), st.just("u"), st.integers(0, 3)),
)


@settings(max_examples=400)
@given(st.lists(EVENTS, max_size=25), st.randoms(use_true_random=False))
def test_any_order_and_any_redelivery_give_the_same_state_and_list_when_the_logs_overflow(events, rng):
    events = [event | {"order_id": f"o{n}"} if event["type"] == "purchase" else event for n, event in enumerate(events)]
    redelivered = events + rng.sample(events, len(events) // 2)
    rng.shuffle(redelivered)
    with pytest.MonkeyPatch.context() as patch:
        for name, bound in {"VIEWS": 2, "CART_MOVES": 3, "ORDERS": 3, "ORDER_LINES": 5, "REFUNDS": 2}.items():
            patch.setattr(bounds, name, bound)
        assert outcome(redelivered) == outcome(events)


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_traffic_with_merges_erasures_and_duplicates_gives_the_same_state_and_lists(seed):
    events = traffic(seed, 1500, 40)
    assert outcome(random.Random(seed).sample(events, len(events))) == outcome(events)


@pytest.mark.parametrize("seed", range(3))
def test_shoppers_come_back_whole_from_storage_whenever_they_were_saved(seed, tmp_path):
    rng, db, events = random.Random(seed), Rdict(str(tmp_path), Options(raw_mode=True)), traffic(seed, 3000, 20)
    table = ShopperTable(db, inf, {}, packs_orders=True)
    for event in parsed(events):
        Intake(table.find).apply(event)
        if rng.random() < 0.1:
            table.write(table.changes())
            table = ShopperTable(db, inf, {}, packs_orders=rng.random() < 0.5) if rng.random() < 0.5 else table
    table.write(table.changes())
    kept, table = run(events)[0], ShopperTable(db, inf, {})
    assert states_of({user: table.find(user) for user in kept}) == states_of(kept)


def test_clicks_leave_a_shoppers_orders_packed_and_still_tell_their_duplicates(tmp_path, monkeypatch):
    table, requests = ShopperTable(Rdict(str(tmp_path), Options(raw_mode=True)), inf, {}, packs_orders=True), []
    intake, lists = Intake(table.find, requests), ListMaker(10, "auto")

    def handle(*events):
        for event in parsed(events):
            intake.apply(event)
        lists.answer(requests[-1:])
        table.write(table.changes())

    handle(purchase("u", "o1", ["a", "b"], 1) | {"event_id": "taken"})
    with monkeypatch.context() as patch:
        patch.setattr(order_log, "_decode", Mock(side_effect=AssertionError))
        handle(cart("u", "c", 2), view("u", "d", 3))
    handle(view("u", "e", 4) | {"event_id": "taken"})
    assert [click.item_id for click in table.find("u").views] == ["d"]
    assert [order.items for order in requests[-1].query.visit.past.orders] == [("a", "b")]


def test_a_click_seldom_rewrites_a_long_history(tmp_path):
    table, written = ShopperTable(Rdict(str(tmp_path), Options(raw_mode=True)), inf, {}), []
    orders = [purchase("u", f"o{n}", [f"item{n}-{line}" for line in range(20)], n) for n in range(50)]
    for event in parsed([*orders, *(view("u", "a", 100 + n) for n in range(200))]):
        Intake(table.find).apply(event)
        written.append(sum(map(len, table.changes().values())))
    assert sum(written[len(orders) :]) / 200 < len(state_of(table.find("u"))[1]) / 10


def test_anchors_are_the_viewed_item_then_the_cart_then_the_order():
    events = [view("u", "a", 1), cart("u", "b", 2), cart("u", "c", 3), click("uncart", "u", "b", 4)]
    _, requests, _ = run([*events, purchase("u", "o", ["c", "d"], 5), cart("u", "e", 6)])
    assert [request.query.anchors for request in requests] == [("a",), ("b",), ("b", "c"), ("c",), ("c", "d"), ("e",)]


def test_a_late_event_remakes_the_list_for_the_latest_one():
    _, requests, _ = run([cart("u", "b", 9, event_id="latest"), cart("u", "a", 1, event_id="late")])
    assert (requests[-1].trigger, requests[-1].query.visit.now) == ("latest", T0 + 9)
    assert requests[-1].query.anchors == ("a", "b")


def test_a_retry_with_a_later_time_does_not_undo_what_followed_the_original():
    shoppers, _, training_events = run(
        [cart("u", "a", 1, event_id="e"), click("uncart", "u", "a", 2), cart("u", "a", 3, event_id="e")]
    )
    assert (shoppers["u"].cart, len(training_events)) == ({}, 2)


def test_an_order_id_counts_once_for_its_own_user_only():
    shoppers, _, training_events = run(
        [purchase("u", "o", "ab", 5), purchase("u", "o", "ab", 1), purchase("v", "o", "ab", 1)]
    )
    assert [training_event.user_id for training_event in training_events] == ["u", "v"]
    assert [order.ts for order in shoppers["u"].orders] == [T0 + 1]


def test_a_merge_hands_over_the_cart_and_every_later_event_and_teaches_nothing_twice():
    events = [cart("guest", "a", 1), cart("u", "b", 2), other("merge", "guest", 3, into="u"), cart("guest", "c", 4)]
    shoppers, requests, training_events = run(events)
    assert (list(shoppers["u"].cart), list(shoppers["guest"].facts())) == (["a", "b", "c"], [])
    assert {request.user_id: bool(request.query) for request in requests} == {"guest": False, "u": True}
    assert [training_event.event.item_id for training_event in training_events] == ["a", "b", "c"]


def test_a_second_merge_into_someone_else_is_refused():
    with pytest.raises(BadEvent, match="`into`"):
        run([other("merge", "guest", 1, into="u"), other("merge", "guest", 2, into="v")])


def test_ids_merged_in_a_circle_keep_their_events_under_one_id():
    merges = [other("merge", a, 5, into=b) for a, b in ("xy", "yz", "zx")]
    events = [cart("x", "a", 1), cart("y", "b", 2), cart("z", "c", 3)]
    assert list(run(events + merges)[0]["x"].cart) == ["a", "b", "c"]
    assert outcome(merges[::-1] + events) == outcome(events + merges)


def test_erasure_reaches_merged_ids_refuses_stragglers_and_allows_a_new_start():
    events = [cart("guest", "a", 1), other("merge", "guest", 2, into="alice"), purchase("alice", "o", "b", 3)]
    shoppers, requests, _ = run([*events, other("erase", "alice", 4), *events])
    stored = b"".join(part for shopper in shoppers.values() for part in state_of(shopper))
    assert b"alice" not in stored
    assert b"guest" not in stored
    assert not any(request.query for request in {r.user_id: r for r in requests}.values())
    assert list(run([*events, other("erase", "alice", 4), cart("alice", "c", 5)])[0]["alice"].cart) == ["c"]


def test_an_item_leaves_the_cart_with_age_in_any_order_of_arrival():
    events = [cart("u", "old", 0), purchase("u", "o", "x", 100 * DAY), cart("u", "kept", 280 * DAY)]
    events.append(cart("u", "new", 300 * DAY))
    for arrival in permutations(events):
        query = run(arrival)[1][-1].query
        assert query.anchors == query.visit.cart == ("kept", "new")
    assert run(events)[0]["u"].visit(T0 + 300 * DAY, cart_days=7).cart == ("new",)


def test_erasing_a_shopper_reaches_every_one_of_150_merged_ids(tmp_path):
    db = Rdict(str(tmp_path), Options(raw_mode=True))
    merges = [event for n in range(150) for event in (view(f"c{n}", "a", n), other("merge", f"c{n}", n, into="alice"))]
    for events in (merges, [other("erase", "alice", 200)], [view("c0", "b", 300)]):
        table = take_in(db, events)
    assert not [value for value in db.values() if b"alice" in value]
    assert [shopper.user_id for _, shopper in table.stored()] == ["c0"], "an old cookie is a new shopper"


def take_in(db, events, quarantines=(), review=False):
    """As a worker would, with a restart before and a commit now and then."""
    table = ShopperTable(db, inf, {}, archive_days=14)
    intake = Intake(table.find, quarantines=quarantines)
    for user_id in [shopper.user_id for _, shopper in table.stored() if review and not shopper.merged]:
        intake.review(table.find(user_id))
    for n, event in enumerate(parsed(events)):
        intake.apply(event)
        if n % 7 == 0:
            table.write(table.changes())
    table.write(table.changes())
    return table


def stored_states(table):
    return states_of({shopper.user_id: shopper for _, shopper in table.stored()})


def test_a_quarantine_brings_back_what_a_flood_pushed_out_and_lifting_it_brings_back_the_flood(tmp_path):
    real = [event for event in traffic(5, 1500, 10) if event["type"] != "erase"]
    flood = [purchase(user, f"bad{n}", ["junk"], DAY + n) for user in ("u0", "guest1") for n in range(300)]
    flood += [view("u3", "junk", DAY + n) for n in range(300)] + [other("profile", "u4", DAY, attributes={"age": 1})]
    later = [cart("u0", "gin-0", 2 * DAY)]
    db, quarantines = Rdict(str(tmp_path), Options(raw_mode=True)), [Quarantine(T0 + DAY, T0 + 2 * DAY)]
    take_in(db, real + flood[::2] + later)
    assert stored_states(take_in(db, flood[1::2], quarantines, review=True)) == outcome(real + later)[0]
    assert stored_states(take_in(db, [], review=True)) == outcome(real + flood + later)[0]


@pytest.mark.parametrize(
    ("conditions", "learned"),
    [
        ({}, "e"),
        ({"topic": "clicks"}, "cde"),
        ({"topic": "purchases"}, "abe"),
        ({"items": ("a", "x")}, "bde"),
        ({"shoppers": (shopper_hash("guest"),), "topic": "clicks"}, "acde"),
    ],
)
def test_a_quarantine_narrows_by_topic_item_and_shopper(conditions, learned):
    events = [other("merge", "guest", 1, into="v"), view("u", "a", 1), view("guest", "b", 2)]
    events += [purchase("u", "1", "cx", 3), purchase("v", "2", "d", 4), view("v", "e", 5)]
    training_events = []
    intake = Intake(
        Shoppers().__getitem__, training_events=training_events, quarantines=[Quarantine(T0, T0 + 5, **conditions)]
    )
    for event in parsed(events):
        intake.apply(event)
    assert (
        "".join(
            getattr(training_event.event, "item_id", None) or training_event.event.items[0]
            for training_event in training_events
        )
        == learned
    )


def test_archived_events_expire_unless_quarantined_and_go_with_an_erasure(tmp_path, monkeypatch):
    db, quarantines = Rdict(str(tmp_path), Options(raw_mode=True)), [Quarantine(T0 + DAY, T0 + 2 * DAY)]
    take_in(db, [view("u", "displaced", 0), *(view("u", f"i{n}", n) for n in range(1, 300))])
    table = take_in(db, [view("u", "held", DAY)], quarantines)
    assert {"displaced", "held"} <= {fact.item_id for fact in table.find("u").archived()}
    wall, monotonic = time.time() + 15 * 86_400, time.monotonic() + 10
    monkeypatch.setattr("sidecart.streams.runtime.table.time", Mock(time=lambda: wall, monotonic=lambda: monotonic))
    table.expire(quarantines)
    table.write(table.changes())
    assert {"displaced", "held"} & {fact.item_id for fact in table.find("u").archived()} == {"held"}
    take_in(db, [other("erase", "u", 2 * DAY)], quarantines)
    assert not [value for value in db.values() if b"held" in value]


def test_the_largest_shopper_that_the_limits_allow_fits_in_a_kafka_record():
    def wide(n):
        return f"{n:0{limits.ID_BYTES}}"

    def lines(first, count):
        return [wide(first + n) for n in range(count)]

    most = limits.RECORD_BYTES // (limits.ID_BYTES + 18) - 5
    events = [purchase("u", wide(0), lines(0, most), 0, event_id=wide(0))]
    events += [purchase("u", wide(n), lines(n * 10, 7), n, event_id=wide(n)) for n in range(1, bounds.ORDERS)]
    events += [other("refund", "u", n, items=[{"item_id": i} for i in lines(0, 4 if n else most)]) for n in range(50)]
    events += [other("engagement", "u", n, item_id=wide(n), value=1, signal=wide(n)) for n in range(500)]
    events += [
        click(kind, "u", wide(n), n, event_id=kind + wide(n)[9:]) for n in range(500) for kind in ("view", "cart")
    ]
    head, history = state_of(run(events)[0]["u"])
    assert 500_000 < len(head) + len(history) < 1_000_000
