"""Within the bounds that docs/learning.md states, the counts follow from the set of events alone."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import click, purchase
from tests.support.learning import HOUR, MINUTE, LearningShop, about, day

items = st.sampled_from(["tea", "honey", "jam", "bread", "milk", "eggs"])
users = st.sampled_from(["ann", "bob", "cy", "di"])
# Times cluster, so that events share a visit, a half day or a fortnight. Others are months or years apart.
times = st.builds(
    lambda days, offset: day(days) + offset,
    st.sampled_from([0, 1, 3, 20, 60, 500, 2500]),
    st.sampled_from([0, 300, MINUTE, 9 * MINUTE, 11 * MINUTE, 13 * HOUR]),
)
baskets = st.lists(items, min_size=1, max_size=6, unique=True)


@st.composite
def orders(draw):
    """At most 7 for each id, since an order is paired with no more than six others on either side."""
    contents = draw(
        st.dictionaries(st.tuples(users | st.just("guest"), st.integers(0, 6)), st.tuples(baskets, times), min_size=4)
    )
    return [purchase(user, f"o{number}", basket, ts) for (user, number), (basket, ts) in contents.items()]


@st.composite
def clicks(draw):
    """At most 7 for each shopper, for the same reason. Every other one has an id."""
    kinds = st.sampled_from(["view", "view", "cart", "cart", "uncart"])
    contents = draw(st.dictionaries(st.tuples(users, st.integers(0, 6)), st.tuples(kinds, items, times), min_size=6))
    return [
        click(kind, user, item, ts, event_id=f"e{number}" if number % 2 else None)
        for (user, number), (kind, item, ts) in contents.items()
    ]


def in_time_order(log):
    return LearningShop().send(sorted(log, key=lambda event: event["ts"]))


def assert_same(shop, expected):
    assert shop.counts() == about(expected.counts())
    assert (shop.trainer.tally(), shop.recommender.now) == (expected.trainer.tally(), expected.recommender.now)


@settings(max_examples=60)
@given(orders(), st.data())
def test_sales_and_pair_counts_ignore_order_and_duplicates(log, data):
    arrivals = data.draw(st.permutations(log + data.draw(st.lists(st.sampled_from(log)))))
    assert_same(LearningShop().send(arrivals), in_time_order(log))


@settings(max_examples=60)
@given(clicks(), st.data())
def test_click_counts_ignore_order_and_duplicates(log, data):
    arrivals = data.draw(st.permutations(log + data.draw(st.lists(st.sampled_from(log)))))
    assert_same(LearningShop().send(arrivals), in_time_order(log))


@settings(max_examples=30)
@given(orders(), clicks(), st.data())
def test_a_restart_at_any_point_and_a_resend_to_a_learner_with_no_state_change_no_count(some_orders, some_clicks, data):
    log = some_orders + some_clicks
    arrivals, cut = data.draw(st.permutations(log)), data.draw(st.integers(0, len(log)))
    shop = LearningShop().send(arrivals[:cut]).restart().send(arrivals[cut:])
    assert_same(shop.restart(keep_state=False).send(data.draw(st.permutations(log))), in_time_order(log))
