from tests.chaos.storm import Storm


def test_nothing_is_lost_doubled_or_different_after_a_short_storm(shop):
    assert Storm(shop, seed=7).run(count=20_000, faults=6) == []
