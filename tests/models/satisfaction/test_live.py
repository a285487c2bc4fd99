from copy import deepcopy

import numpy as np
import pytest

from sidecart.models.satisfaction.live import RecentIds, SatisfactionLearner
from sidecart.models.shop import Click, EngagementFact, Order, Past, RefundFact, TrainingEvent, Visit

ROWS = {"good": 1, "bad": 2, "other": 3}
ORDER = Order(0, "o", ("good", "bad"), (1, 1), (0, 0))
FEEDBACK = {
    "refund": [RefundFact(1, "r", "", ("bad",))],
    "rating": [EngagementFact(1, "e", "bad", "rating", 1)],
    "hours": [EngagementFact(1, "e", "good", "hours", 40), EngagementFact(1, "f", "bad", "hours", 0.2)],
    "dwell": [Click(1, "view", "good", "", 90), Click(1, "view", "bad", "", 1)],
}


def shopper(name, *feedback):
    after = Visit(0, Past(orders=(ORDER,)))
    return [
        TrainingEvent(str(name), ORDER, Visit(0, Past())),
        *(TrainingEvent(str(name), event, after) for event in feedback),
    ]


def item_scores(batches, learner=None):
    learner = learner or SatisfactionLearner()
    for training_events in batches:
        learner.learn(training_events, ROWS.get)
    return dict(zip(ROWS, learner.item_scores(np.array(list(ROWS.values()))), strict=True))


@pytest.mark.parametrize("signal", FEEDBACK)
@pytest.mark.parametrize("at_once", [False, True])
def test_each_signal_sinks_the_item_that_disappoints(signal, at_once):
    batches = [shopper(user, *FEEDBACK[signal]) for user in range(30)]
    scores = item_scores([[training_event for batch in batches for training_event in batch]] if at_once else batches)
    assert scores["bad"] < (0 if signal == "dwell" else -0.2)
    assert scores["good"] >= 0 == scores["other"]


def test_a_refund_of_a_whole_order_counts_against_each_item():
    scores = item_scores(shopper(user, RefundFact(1, "r", "o", ())) for user in range(20))
    assert max(scores["good"], scores["bad"]) < -0.5


def test_the_first_refund_already_counts_against_an_item():
    assert item_scores([shopper("ann", *FEEDBACK["refund"])])["bad"] < 0


def test_rare_refunds_of_a_best_seller_hardly_count():
    training_events = [
        training_event
        for user in range(1000)
        for training_event in shopper(user, *FEEDBACK["refund"][: user % 100 == 0])
    ]
    assert -0.15 < item_scores([training_events])["bad"] < 0


def test_one_angry_shopper_counts_for_less_than_three():
    sales = [shopper(user) for user in range(30)]
    one = item_scores([*sales, *(shopper("angry", *FEEDBACK["rating"])[1:] for _ in range(100))])
    three = item_scores([*sales, *(shopper(user, *FEEDBACK["rating"])[1:] for user in range(3))])
    assert three["bad"] < one["bad"] < 0


def test_patches_resume_exactly():
    source, copy = SatisfactionLearner(), SatisfactionLearner()
    for user in range(4):
        source.learn(shopper(user, *FEEDBACK["hours"]), ROWS.get)
        copy.load(deepcopy(source.dump(whole=user == 0)), whole=user == 0)
    assert not source.dump(whole=False)
    more = [shopper(user, *FEEDBACK["hours"]) for user in (3, 4)]
    assert item_scores(more, source) == item_scores(more, copy)


def test_what_is_forgotten_leaves_no_belief():
    learner = SatisfactionLearner()
    item_scores([shopper("ann", *FEEDBACK["refund"])], learner)
    learner.forget_shopper("ann")
    learner.forget_items(np.array([ROWS["bad"]]))
    tensors = learner.dump(whole=True)
    assert not tensors["users/values"].any()
    assert not any(item_scores([], learner).values())


def test_the_oldest_shopper_gives_way_when_the_table_is_full():
    names, copy = RecentIds("shoppers", 2), RecentIds("shoppers", 2)
    for name in "abc":
        names.add(name)
        copy.load(names.dump(whole=False), whole=False)
    assert [copy.find(name) for name in "abc"] == [names.find(name) for name in "abc"] == [None, 1, 0]
