"""Lanes commit in turns, and go on taking events meanwhile."""

import asyncio
from math import inf
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from rocksdict import Options, Rdict

from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.kafka.topics import Names, Topic
from sidecart.streams.kafka.trouble import LeaderChanged
from sidecart.streams.runtime import commits, table
from sidecart.streams.runtime.commits import CommitTurns
from sidecart.streams.runtime.lane import CHECKPOINT, Lane
from sidecart.streams.runtime.table import ShopperTable
from sidecart.streams.settings import Settings
from tests.support.events import traffic, view
from tests.support.reference import parsed, states_of


@pytest.fixture
def db(tmp_path):
    return Rdict(str(tmp_path), Options(raw_mode=True))


def lane_on_paper(db):
    """A lane whose producer only notes its steps: the topic of each batch, and each commit."""
    settings, steps = Settings(), []
    layout = {topic: Topic("id", 1, (0,)) for topic in Names.of(settings).worker_topics}
    lane = Lane(0, db, settings, layout, ShopperTable(db, inf, {}))

    async def send_batch(batch, topic, partition):
        steps.append(topic.rpartition("-")[2])
        (delivery := asyncio.Future()).set_result(SimpleNamespace(offset=0))
        return delivery

    commit = AsyncMock(side_effect=lambda: steps.append("commit"))
    lane.outbox._producer._closed = True
    lane.outbox._producer = Mock(send_batch=send_batch, begin_transaction=AsyncMock(), commit_transaction=commit)
    lane.outbox._producer.create_batch().record_count.return_value = 1
    return lane, steps


async def answer(lane, user, topic):
    Intake(lane.shoppers.find).apply(next(parsed([view(user, "a")])))
    lane.outbox.put(topic, 0, b"u", b"{}")
    await lane.outbox.send()


def test_what_comes_of_events_during_a_commit_belongs_to_the_next(db):
    async def main():
        (lane, steps), confirmed = lane_on_paper(db), asyncio.Event()
        turns = CommitTurns(60, lambda _: confirmed.wait())
        await answer(lane, "early", "first")
        turns.begin([lane])
        await answer(lane, "late", "second")
        await asyncio.sleep(0.01)
        assert (steps, db.get(CHECKPOINT)) == (["first", "changelog"], None)
        confirmed.set()
        await turns.wait()
        assert steps[2:] == ["commit", "second"]
        assert [shopper.user_id for _, shopper in lane.shoppers.stored()] == ["early"]
        await lane.commit()
        assert lane.shoppers.count() == 2

    asyncio.run(main())


def test_a_commit_that_fails_in_the_background_is_raised_and_nothing_follows_it(db):
    async def main():
        (lane, steps), turns = lane_on_paper(db), CommitTurns(60, AsyncMock(side_effect=LeaderChanged("clicks")))
        await answer(lane, "early", "first")
        turns.begin([lane])
        await asyncio.sleep(0.01)
        await answer(lane, "late", "second")
        for step in (turns.take_due, turns.wait):
            with pytest.raises(LeaderChanged):
                await step()
        assert (steps, lane.shoppers.count()) == (["first", "changelog"], 0)

    asyncio.run(main())


def test_turns_that_fell_together_in_a_backlog_part_again(monkeypatch):
    turns = CommitTurns(0.2, AsyncMock())

    def due_at(now):
        monkeypatch.setattr(commits, "time", SimpleNamespace(monotonic=lambda: now))
        return asyncio.run(turns.take_due())

    assert due_at(0) == due_at(5.01) == [0, 1, 2, 3]
    assert [due_at(now) for now in (5.02, 5.06, 5.11, 5.16, 5.21)] == [[], [3], [2], [1], [0]]


def test_events_between_taking_the_changes_and_writing_them_miss_nothing_that_is_unwritten(db, monkeypatch):
    monkeypatch.setattr(table, "CACHE_BYTES", 0)
    monkeypatch.setattr("sidecart.streams.engine.shopper.VIEWS", 2)  # So that there is always something to archive.
    shoppers, kept, changes = ShopperTable(db, inf, {}, archive_days=14, packs_orders=True), Shoppers(), {}
    for number, event in enumerate(parsed(traffic(0, 3000, 20))):
        for find in (shoppers.find, kept.__getitem__):
            Intake(find).apply(event)
        if number % 20 == 0:
            shoppers.write(changes)
            changes = shoppers.changes()
            assert {*map(repr, shoppers.get(event.user_id).archived())} == {*map(repr, kept[event.user_id].archived())}
    assert states_of({user: shoppers.find(user) for user in kept}) == states_of(kept)
