import os

from sidecart.streams.store import writer
from sidecart.streams.store.versions import ModelStore
from tests.support.year import Year


def test_the_pairings_are_served_through_a_year_of_mishaps_and_a_new_one_arrives_at_its_end(tmp_path, monkeypatch):
    """YEAR_SEED gives another year."""
    monkeypatch.setattr(writer, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(writer, "CHECK_SECONDS", 0)
    year = Year(tmp_path, seed=int(os.environ.get("YEAR_SEED", 0)))
    assert year.run() == []
    in_use = year.follower.version
    assert in_use == next(ModelStore(str(year.store)).sound())
    assert in_use.provenance.tally["orders"] == year.orders_sent()
