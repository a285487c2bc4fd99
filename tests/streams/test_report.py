"""What placements and an experiment's arms earn, and how far the intervals can be trusted."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from sidecart.models.shop import DAY_MS
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.merchandising.experiments import arm_of
from sidecart.streams.merchandising.intervals import Ratio, lift, mean, rate
from sidecart.streams.operate.report import Period, report_on_files
from sidecart.streams.settings import Settings
from tests.support.events import cart, item, other, purchase, view, write
from tests.support.reference import parsed
from tests.support.rules import as_rules
from tests.support.shop import sidecart
from tests.support.traffic import simulated_arm

HOUR = DAY_MS // 24
CART, HOME, MAIN, EMPTY = (f"{'0' * 16}-{rest}" for rest in ("1-4~cart", "6-6~home", "0-10", "0-0~cart"))


def seen(user, rec_id, ts=0):
    return other("impression", user, ts, rec_id=rec_id)


def order(user, order_id, ts, **prices):
    lines = [{"item_id": item_id, "quantity": 2, "price": price} for item_id, price in prices.items()]
    return purchase(user, order_id, [], ts) | {"items": lines}


EVENTS = [  # The first day is 2026-01-01.
    item("unpriced", price=7),
    *(seen("ann", CART), seen("ann", CART, HOUR), seen("ann", HOME)),
    view("ann", "tea", 1, rec_id=HOME),
    *(view("ann", "tea", 2, rec_id=CART), cart("ann", "tea", 3, rec_id=CART), cart("ann", "jam", 4, rec_id=CART)),
    *(order("ann", "o1", HOUR, tea=3, soap=100), order("ann", "o1", HOUR, tea=3), order("ann", "o2", 2 * HOUR, tea=3)),
    *(cart("guest", "unpriced", 23 * HOUR, rec_id=CART), other("merge", "guest", 24 * HOUR, into="bob")),
    order("bob", "o3", 25 * HOUR, unpriced=0),
    *(cart("cy", "tea", 30 * HOUR, rec_id=CART), order("cy", "o4", 55 * HOUR, tea=3)),
    *(seen("di", EMPTY), seen("di", MAIN), order("di", "o5", HOUR, tea=3)),
]


def figures(events, first=None, last=None, zone="UTC"):
    report = report_on_files(Settings(), parsed(events), Period.of(first, last, zone))
    return {
        (found.placement, day.day.day): (day.impressions, day.clicks, day.attach_rate, day.revenue, day.filler_share)
        for found in report.placements
        for day in found.days
    }


def test_revenue_goes_once_to_the_last_click_within_a_day_in_whichever_order_events_come():
    expected = {
        (None, 1): (1, 0, 0, 0, 0),
        ("cart", 1): (2, 3, 1, 2 * 3 + 2 * 7, 0.25),
        ("cart", 2): (1, 1, 0, 0, 0.25),
        ("home", 1): (1, 1, 0, 0, 1),
    }
    assert figures(EVENTS) == figures(random.Random(0).sample(EVENTS * 2, 2 * len(EVENTS))) == expected


def test_a_period_keeps_the_later_orders_of_its_lists_and_days_follow_the_time_zone():
    assert figures(EVENTS, last="2026-01-01") == {key: day for key, day in figures(EVENTS).items() if key[1] == 1}
    assert figures(EVENTS, first="2026-01-02", zone="Asia/Tokyo") == {("cart", 2): (2, 2, 0.5, 14, 0.25)}
    for arguments, named in [(("soon", None, "UTC"), "`from`"), ((None, None, "../x"), "`timezone`")]:
        with pytest.raises(BadEvent, match=named):
            Period.of(*arguments)


def test_the_command_reports_on_files_with_each_arms_lift_over_the_holdout(tmp_path):
    arms = [{"name": "live", "share": 1}, {"name": "none", "share": 1, "holdout": True}]
    rule = {"type": "experiment", "id": "x", "arms": arms, "starts": "2026-01-01"}
    (rules := tmp_path / "rules.json").write_text(json.dumps({"rules": [rule]}))
    (experiment,), events, members = as_rules(rule), [], Counter()
    for user in map(str, range(1000)):
        arm = arm_of(experiment, user).name
        if members[arm] < 400:
            members[arm] += 1
            events += [seen(user, f"{CART if arm == 'live' else EMPTY}.x.{arm}"), order(user, "early", -1, tea=99)]
            if members[arm] % (2 if arm == "live" else 4) == 0:
                events.append(order(user, "o", 1, tea=15 if arm == "live" else 10))
    command = "report", write(tmp_path / "events.jsonl", events), "--rules", rules
    result = json.loads(sidecart(*command, "--json").stdout)["experiment"]
    live, none = result["arms"]
    names = "conversion", "order_value", "revenue_per_shopper"
    assert (result["control"], none["lift"], none["shoppers"], none["impressions"]) == ("none", None, 400, 0)
    assert [live[name]["value"] for name in names] == [0.5, 30, 15]
    assert [live["lift"][name]["value"] for name in names] == [1, 0.5, 2]
    assert 0.5 < live["lift"]["conversion"]["low"] < 1 < live["lift"]["conversion"]["high"] < 1.5
    text = sidecart(*command).stdout
    assert ("2026-01-01          400" in text, "lift +100.0%" in text) == (True, True)


def test_a_rates_interval_covers_the_truth_when_shoppers_differ_a_lot():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        tries = rng.geometric(0.1, 300)
        estimate = rate(Ratio(rng.binomial(tries, rng.beta(0.5, 2, 300)), tries))
        covered += estimate.low <= 0.2 <= estimate.high
    assert 0.91 <= covered / 300 <= 0.99


def test_on_a_a_traffic_one_lift_in_twenty_leaves_out_zero_and_a_real_lift_is_found():
    rng, alarms, covered = np.random.default_rng(0), Counter(), 0
    for _ in range(500):
        treated, control = simulated_arm(rng, 1500), simulated_arm(rng, 500)
        for name in treated:
            found = lift(treated[name], control[name])
            alarms[name] += not found.low <= 0 <= found.high
        found = mean(treated["revenue_per_shopper"])
        covered += found.low <= 0.2 * np.exp(4) <= found.high
    assert all(0.02 <= count / 500 <= 0.085 for count in alarms.values()), alarms
    assert 0.92 <= covered / 500 <= 0.98
    found = lift(*(simulated_arm(rng, 100_000, dearer)["revenue_per_shopper"] for dearer in (1.2, 1)))
    assert 0 < found.low < 0.2 < found.high


def test_too_few_buyers_give_no_lift_and_no_mean():
    few, many = Ratio(np.array([5.0, 0, 0]), np.ones(3)), Ratio(np.arange(20.0), np.ones(20))
    assert (lift(many, few), lift(few, many), mean(few), rate(Ratio(np.zeros(0), np.zeros(0)))) == (None,) * 4
