"""Through `Trainer` and `Recommender`: two sauces that sell alike, of which one disappoints."""

import pytest

from sidecart.models.recommender import Recommender
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import EngagementFact, Order, Past, Query, RefundFact, TrainingEvent, Visit
from sidecart.models.trainer import Trainer

HOUR = 3_600_000
ORDERS = 160
FEEDBACK = {
    "refund": lambda order, item: RefundFact(order.ts + 1, order.id, order.id, (item,)),
    "rating": lambda order, item: EngagementFact(order.ts + 1, order.id, item, "rating", 1),
}


def sales():
    for n in range(ORDERS):
        items = [("pasta", "red"), ("gin", "tonic"), ("pasta", "green"), ("tea", "milk")][n % 4]
        yield TrainingEvent(f"u{n}", Order(n // 4 * HOUR, f"o{n}", items, (1, 1), (2, 2)), Visit(n // 4 * HOUR, Past()))


def complaints(signal, item):
    for sale in sales():
        if item in sale.event.items:
            yield TrainingEvent(
                sale.user_id, FEEDBACK[signal](sale.event, item), Visit(sale.event.ts, Past((sale.event,)))
            )


def scores(*patches):
    recommender = Recommender()
    for patch in patches:
        recommender.apply(patch)
    picks = recommender.recommend([Query(("pasta",), Visit(ORDERS // 4 * HOUR, Past(), cart=("pasta",)))])[0]
    return {pick.item_id: pick.score for pick in picks}


def odds_after(training_events, bad, good, **settings):
    """The bad sauce's score over the good one's, learned by a trainer that is restarted half way."""
    trainer = Trainer(ModelSettings(**settings))
    trainer.learn([*sales(), *training_events[::2]])
    trainer.refresh()
    trainer = Trainer.restore([trainer.patch()])
    patches = [trainer.snapshot()]
    trainer.learn(training_events[1::2])
    trainer.refresh()
    listed = scores(*patches, *filter(None, [trainer.patch()]))
    return listed[bad] / listed[good]


@pytest.mark.parametrize("signal", FEEDBACK)
@pytest.mark.parametrize(("bad", "good"), [("red", "green"), ("green", "red")])
def test_an_item_that_keeps_disappointing_sinks_below_its_equal(signal, bad, good):
    assert odds_after(list(complaints(signal, bad)), bad, good) < 0.5 < odds_after([], bad, good)


def test_the_setting_weighs_it():
    training_events = list(complaints("rating", "red"))
    none, usual, double = (odds_after(training_events, "red", "green", satisfaction=weight) for weight in (0, 1, 2))
    assert none == pytest.approx(odds_after([], "red", "green"))
    assert double < usual < none


def test_batch_training_takes_feedback_too():
    trainer = Trainer()
    trainer.fit(
        [], sorted([*sales(), *complaints("rating", "red")], key=lambda training_event: training_event.event.ts), print
    )
    listed = scores(trainer.snapshot())
    assert listed["red"] < listed["green"] / 2
