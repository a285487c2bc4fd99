"""Which records the learner passes over when clicks come faster than it is set to take them."""

import json
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from sidecart.streams.monitoring import CLICK_SHARE
from sidecart.streams.runtime.click_share import LIVE_MS, WINDOW_MS, ClickShare
from sidecart.streams.settings import load_settings
from tests.support.events import T0, cart, other, purchase, view

CLICKS = TopicPartition("clicks", 0)


class Partition:
    """The only one of the clicks topic, for a learner that takes 100 clicks a second."""

    def __init__(self, **settings):
        layout = {"clicks": SimpleNamespace(partitions=1)}
        self.share = ClickShare(load_settings(learner_clicks_per_second=100, **settings), lambda: layout)

    def kept(self, events, at=0):
        """Of one batch, written so many milliseconds after T0."""
        values = [event if isinstance(event, bytes | None) else json.dumps(event).encode() for event in events]
        records = [SimpleNamespace(offset=n, timestamp=T0 + at, key=None, value=v) for n, v in enumerate(values)]
        keep = self.share.filter_for(CLICKS, T0 + at, len(records))
        return [events[record.offset] for record in (keep(records) if keep else records)]


def visits(shoppers, at=0):
    return [click(f"u{n}", "tea", at) for n in range(shoppers) for click in (view, cart)]


def test_clicks_within_the_capacity_are_all_kept_however_fast_a_backlog_of_them_is_read():
    partition = Partition()
    for at in range(0, 60_000, 1000):
        assert partition.kept(visits(50, at), at) == visits(50, at)


def test_a_flood_is_cut_to_the_capacity_by_whole_visits_and_all_are_learned_again_after_it():
    partition = Partition()
    kept = [partition.kept(visits(1000, at), at) for at in range(0, 6000, 1000)][-1]
    assert len(kept) == pytest.approx(100, rel=0.3)
    assert kept == [click for click in visits(1000, 5000) if click["user_id"] in {each["user_id"] for each in kept}]
    assert CLICK_SHARE.labels(*CLICKS)._value.get() == 0.05

    partition.kept(visits(10, 6000), 6000)
    assert len(partition.kept(visits(10, 6000 + WINDOW_MS), 6000 + WINDOW_MS)) == 20
    assert CLICK_SHARE.labels(*CLICKS)._value.get() == 1


def test_a_flood_loses_nothing_but_clicks_whatever_else_shares_their_topic():
    others = [
        event
        for user in (f"u{n}" for n in range(20))
        for event in (
            purchase(user, "o1", ["tea"], note={"type": "view"}),
            other("erase", user),
            other("merge", user, into="customer"),
            other("refund", user, order_id="o1"),
        )
    ]
    kept = Partition().kept([*visits(2000), *others, None, b"[" * 5000, b"\xff"])
    assert [event for event in kept if event in others] == others
    assert len(kept) < len(others) + 400


def test_a_backfill_of_old_clicks_is_learned_in_full():
    assert len(Partition().kept(visits(2000), at=LIVE_MS + 1)) == 4000


def test_records_with_no_timestamp_are_never_taken_for_a_flood():
    assert Partition().share.filter_for(CLICKS, -1, 1_000_000) is None


@pytest.mark.parametrize("form", ["segment", "mapped"])
def test_records_in_other_forms_are_sampled_by_the_same_shoppers(form):
    def record(user, event):
        if form == "mapped":
            return {"who": user, "type": event, "item_id": "tea", "order_id": "o1", "ts": T0}
        name = {"view": "Product Viewed", "purchase": "Order Completed"}[event]
        properties = {"product_id": "tea", "order_id": "o1", "products": [{"product_id": "tea"}]}
        return {"type": "track", "event": name, "userId": user, "properties": properties}

    users = [f"u{n}" for n in range(1000)]
    chosen = {click["user_id"] for click in Partition().kept(visits(1000))}
    mapping = {"input": {"columns": {"user_id": "who"}}} if form == "mapped" else {}
    kept = Partition(**mapping).kept([record(user, event) for event in ("view", "purchase") for user in users])
    assert kept == [*(record(u, "view") for u in users if u in chosen), *(record(u, "purchase") for u in users)]
