"""Runs, and the review of a lane's shoppers, without a broker."""

from math import inf
from types import SimpleNamespace

import pytest
from rocksdict import Options, Rdict

from sidecart.streams.engine.intake import Intake
from sidecart.streams.engine.quarantine import Quarantine
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event, MergeFact
from sidecart.streams.runtime import state_copy
from sidecart.streams.runtime.review import Review
from sidecart.streams.runtime.runs import existing_runs
from sidecart.streams.runtime.table import ShopperTable
from sidecart.streams.settings import Settings, load_settings
from tests.support.events import T0, other, purchase, view
from tests.support.reference import parsed


@pytest.fixture
def table(tmp_path):
    return ShopperTable(Rdict(str(tmp_path), Options(raw_mode=True)), inf, {}, archive_days=14)


def take_in(table, events):
    for event in parsed(events):
        Intake(table.find).apply(event)
    table.write(table.changes())


@pytest.mark.parametrize("name", ["learner", "fix1-learner"])
def test_a_run_may_not_take_the_name_of_a_learners_group(name):
    with pytest.raises(SidecartError, match="learner's consumer group"):
        load_settings(run=name)


def test_the_runs_of_a_shop_with_a_similar_group_name_are_not_taken_for_ours():
    groups = ["sidecart", "sidecart-fix1", "sidecart-eu", "sidecart-eu-fix1", "sidecarts"]
    topics = [*(f"{group}-shoppers-changelog" for group in groups), "sidecart-erasures", "sidecart-eu-erasures"]
    assert existing_runs(SimpleNamespace(list_topics=lambda: topics), Settings()) == ["", "fix1"]


def test_a_review_goes_a_shopper_at_a_time_and_starts_again_when_the_quarantines_change(table):
    take_in(table, [view(f"u{n}", item, ts) for n in range(9) for ts, item in enumerate("abc")])
    first, second = Quarantine(T0, T0 + 1), Quarantine(T0 + 2, T0 + 3)
    review, steps = Review().under([first]), 0
    while review.under_way:
        review = review.advanced(table, Intake(table.find, quarantines=review.quarantines), seconds=0)
        table.write(table.changes())
        if (steps := steps + 1) == 5:
            review = review.under([second])
    assert steps > 10
    assert {"".join(click.item_id for click in shopper.views) for _, shopper in table.stored()} == {"ab"}


@pytest.mark.parametrize("erased_before_the_upgrade", [True, False])
def test_merged_ids_that_the_first_release_lost_track_of_are_erased_too(table, erased_before_the_upgrade):
    take_in(table, [other("merge", "cookie", 1, into="alice")])
    table.find("alice").aliases.clear()
    erasure = [other("erase", "alice", 2)]
    take_in(table, erasure if erased_before_the_upgrade else [])
    assert table.find("cookie").merged
    assert not Review(relinking=True).advanced(table, Intake(table.find), inf).under_way
    take_in(table, erasure)
    assert not list(table.stored())


def test_a_copy_of_the_state_gives_only_what_the_topics_lack_under_whichever_id_an_event_came(tmp_path, monkeypatch):
    dropped = [purchase("bob", "o", "a", 1), view("phone", "a", 1), other("merge", "phone", 2, into="cookie")]
    dropped.append(other("merge", "cookie", 2, into="alice"))
    kept = [
        *parsed([purchase("phone", "o", "a", 1), view("kiosk", "b", 3)]),
        Event("kiosk", MergeFact(T0 + 4, "bob", "past")),
    ]
    monkeypatch.setattr(state_copy, "events_from", lambda *_: ((None, event) for event in kept))
    with state_copy.scratch_db(tmp_path / "copy") as db:
        copy = state_copy.StateCopy(Settings(), db, lambda: None)
        for event in (*parsed(dropped), *kept):
            Intake(copy.shoppers.find).apply(event)
        copy.shoppers.write(copy.shoppers.changes())
        found = {shopper.user_id: [type(f).__name__ for f in facts] for shopper, facts in copy.events_before({})}
    assert found == {"bob": ["Order"], "alice": ["Click"], "phone": ["MergeFact"], "cookie": ["MergeFact"]}
