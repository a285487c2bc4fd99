"""However an event comes again, it is learned once."""

import pytest

from sidecart.models.counting import counter
from sidecart.streams.engine.shopper import ORDERS, VIEWS
from tests.support.events import cart, click, other, purchase, view
from tests.support.learning import HOUR, MINUTE, LearningShop, day, paired_orders


def every_type_of_event(with_ids):
    log = []
    for n in range(40):
        user, ts, item, partner = f"u{n}", day(n / 10), f"a{n % 4}", f"b{n % 4}"
        log += [
            other("profile", user, ts, attributes={"region": "north"}),
            view(user, item, ts),
            view(user, f"a{(n + 1) % 4}", ts + MINUTE),
            cart(user, item, ts + 2 * MINUTE),
            cart(user, "bag", ts + 3 * MINUTE),
            click("uncart", user, "bag", ts + 4 * MINUTE),
            purchase(user, "first", [item, partner], ts + 5 * MINUTE),
            purchase(user, "second", ["batteries"], ts + HOUR),
            other("engagement", user, ts + 2 * HOUR, item_id=item, signal="rating", value=1 + n % 4),
        ]
        if n % 4 == 0:
            log.append(other("refund", user, ts + 3 * HOUR, order_id="first"))
        if n % 4 == 1:
            log.append(other("refund", user, ts + 3 * HOUR, items=[{"item_id": partner}]))
        if n % 5 == 0:
            log.append(other("merge", user, ts + 6 * MINUTE, into=f"customer{n}"))
    log.sort(key=lambda event: event["ts"])
    return [event | {"event_id": f"e{n}"} for n, event in enumerate(log)] if with_ids else log


@pytest.mark.parametrize("with_ids", [True, False], ids=["with ids", "without"])
def test_every_type_of_event_is_learned_once_through_train_then_publish_and_resends(with_ids):
    log = every_type_of_event(with_ids)
    shop = LearningShop().train(log)
    counts, tally = shop.counts(), shop.trainer.tally()
    assert (tally["orders"], tally["refunds"]) == (80, 20)
    assert [counts["a0", "clicks"], counts["a0", "a1", "viewed"], counts["a0", "batteries", "after"]] == [30, 10, 10]
    assert counts["a0", "satisfaction"] < counts["a3", "satisfaction"]
    for again in (log, log, log[::-1]):
        shop.send(again)
        assert (shop.counts(), shop.trainer.tally()) == (counts, tally)
        shop.restart(keep_state=False)


def test_500_views_that_are_trained_on_and_then_published_count_500():
    views = [view(f"u{n}", "a1", day(0) + n * MINUTE, event_id=f"e{n}") for n in range(500)]
    shop = LearningShop().train([*paired_orders(300, -1, 1), *views]).send(views)
    assert shop.counts()["a1", "clicks"] == 500


def test_a_log_that_overlaps_what_was_trained_on_adds_only_its_new_part():
    log = every_type_of_event(with_ids=False)
    overlapping, whole = LearningShop().train(log[:250]).send(log), LearningShop().send(log)
    assert overlapping.trainer.tally() == whole.trainer.tally()
    fields = ("orders", "shoppers", "clicks", "viewed", "after")
    assert overlapping.counts(*fields) == whole.counts(*fields)


def test_ten_refunds_by_one_shopper_with_no_event_ids_are_ten():
    orders = [purchase("ann", f"o{n}", [f"a{n}"], day(n)) for n in range(10)]
    refunds = [other("refund", "ann", day(10), order_id=f"o{n}") for n in range(10)]
    shop = LearningShop().send([*orders, *refunds]).restart(keep_state=False).send(refunds)
    assert shop.trainer.tally()["refunds"] == 10


def test_a_retried_order_with_a_new_time_is_the_same_order_and_another_shoppers_with_that_id_is_not():
    shop = LearningShop().send([purchase("ann", "1001", ["tea"], day(0))]).restart(keep_state=False)
    shop.send([purchase("ann", "1001", ["tea"], day(1)), purchase("bob", "1001", ["tea"], day(1))])
    assert shop.counts()["tea", "orders"] == 2


def test_resending_orders_and_views_that_the_shoppers_state_has_dropped_changes_nothing():
    log = [purchase("ann", f"o{n}", [f"a{n % 50}", f"b{n % 50}"], day(n)) for n in range(ORDERS + 50)]
    log += [view("ann", f"a{n}", day(0) + n * MINUTE) for n in range(2 * VIEWS)]
    shop = LearningShop().send(log)
    before = shop.counts()
    assert shop.send(log).counts() == before


@pytest.mark.parametrize("orders", [399, 400, 401, 500, 1000])
def test_a_history_that_fills_or_overflows_the_ledger_is_learned_once(monkeypatch, orders):
    monkeypatch.setattr(counter, "EVENTS", 400)
    log = paired_orders(orders, -100, 100)
    shop = LearningShop().send(log).restart(keep_state=False).send(log)
    assert shop.trainer.tally()["orders"] == orders
    assert shop.send(paired_orders(30, 0, 1, name="new")).trainer.tally()["orders"] == orders + 30


@pytest.mark.parametrize("views", [400, 1000])
def test_views_that_fill_or_overflow_their_ledger_are_learned_once(monkeypatch, views):
    monkeypatch.setattr(counter, "CLICKS", 400)
    log = [view(f"u{n}", "tea", day(0) + n * MINUTE) for n in range(views)]
    shop = LearningShop().send(log).restart(keep_state=False).send(log)
    assert shop.counts()["tea", "clicks"] == views


def test_a_ledger_that_is_filled_with_dates_far_ahead_does_not_shut_out_the_present(monkeypatch):
    monkeypatch.setattr(counter, "EVENTS", 400)
    shop = LearningShop().send(paired_orders(30, -1, 1))
    shop.send(other("refund", "wrong", day(1000 + n), order_id=f"o{n}") for n in range(1000))
    assert shop.send(paired_orders(30, 0, 1, name="new")).trainer.tally()["orders"] == 60


def ledger_entries(shop):
    """How many entries a stored version has in the two ledgers that link shoppers to items."""
    tensors = shop.restart().trainer.snapshot().tensors
    return [int(tensors[f"learner/{name}/values"].any(axis=1).sum()) for name in ("purchases", "clicks")]


def test_an_erasure_removes_the_ledger_entries_of_a_shopper_and_their_merged_ids_and_no_others():
    def visit(user):
        views = [view(user, item, day(0) + n * MINUTE) for n, item in enumerate(("tea", "honey"))]
        return [*views, purchase(user, f"{user}1", ["tea"], day(1)), purchase(user, f"{user}2", ["honey"], day(2))]

    shop = LearningShop().send(visit("bob"))
    bobs = ledger_entries(shop)
    shop.send([*visit("ann"), *visit("phone"), other("merge", "phone", day(3), into="ann")])
    assert all(more > fewer for more, fewer in zip(ledger_entries(shop), bobs, strict=True))
    counts = shop.counts()
    assert ledger_entries(shop.send([other("erase", "ann", day(4))])) == bobs
    assert shop.restart(keep_state=False).send(visit("bob")).counts() == counts
