"""The Faust app without a broker: what agents get, where their records go, and how their faults end."""

import asyncio
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import faust
import pytest
from aiokafka import ConsumerRecord
from faust.stores.rocksdb import Store

from sidecart.models.shop import Click
from sidecart.streams.engine.intake import Shoppers
from sidecart.streams.engine.news import NewsIntake
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.parse import parse
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.kafka.topics import Topic, partition_of
from sidecart.streams.runtime.apps import LearnerApp, WorkerApp
from sidecart.streams.runtime.lane import Lane
from sidecart.streams.runtime.loop import run_to_completion
from sidecart.streams.runtime.table import ShopperTable
from sidecart.streams.settings import Settings
from tests.support.events import T0, other, purchase, view

LANES = 2
MINE, ANOTHER_OF_MINE = [user for user in "abcdefgh" if partition_of(user, LANES) == 1][:2]
THEIRS = next(user for user in "abcdefgh" if partition_of(user, LANES) == 0)


def record(topic, offset, value=b"{}", partition=3):
    return ConsumerRecord(topic, partition, offset, 5000, 0, b"key", value, None, 0, 0, ())


@pytest.fixture
def app(tmp_path):
    return WorkerApp(Settings(state=str(tmp_path)))


def run(app, scenario, **session):
    """Run `scenario(lane)` on lane 1 of the started app. Gives what is in its outbox, and why the app crashed."""
    layout = {name: Topic(name, LANES, (0,) * LANES) for name in (*app.names.worker_topics, "out")}
    outbox = {}

    async def describe(_, names):
        return {name: layout[name] for name in names if name in layout}

    async def main():
        app.session = SimpleNamespace(settings=app.settings, group="g", member="m", patient=False, hand_back=None)
        vars(app.session).update(lane_count=lambda: LANES, ask=describe, **session)
        app.shoppers.data.size_for(LANES)
        db = app.shoppers.data.partition(1)
        lane = app.tables.lanes[1] = Lane(1, db, app.settings, layout, ShopperTable(db, 1, {}))
        app.flow_control.resume()
        await app.start()
        tasks = [asyncio.create_task(job) for job in (scenario(lane), app.wait())]
        try:
            done, _ = await asyncio.wait(tasks, timeout=20, return_when=asyncio.FIRST_COMPLETED)
            assert [task.result() for task in done]
            assert not (app.crashed and tasks[0].done()), "the delivery ended, so its records would be committed"
        finally:
            outbox.update(lane.outbox._waiting)
            await app.stop()

    run_to_completion(main())
    return outbox, str(app.crash_reason or "")


def feed(app, *values):
    return run(app, lambda lane: app.topics.deliver_records(lane, [record("in", *each) for each in enumerate(values)]))


def test_each_agent_gets_its_topics_records_in_order_and_in_batches_that_carry_their_true_place(app):
    seen = []

    def note(batch):
        message = faust.current_event().message
        assert (message.topic, message.partition, message.offset) == (
            batch.records[0].topic,
            3,
            batch.records[0].offset,
        )
        seen.append((faust.agents.current_agent().name, [each.offset for each in batch.records]))
        if batch.records[0].offset == 6:
            raise ConnectionError

    async def apply(batch):
        note(batch)

    async def scenario(lane):
        names = ["items", "sidecart-moves", "in", "clicks", "purchases", "clicks"]
        await app.topics.deliver_batches(1, [record(name, offset) for offset, name in enumerate(names)], 2)
        with pytest.raises(ConnectionError):  # The session recovers from such errors, and needs the agent afterwards.
            await app.topics.deliver_batches(1, [record("clicks", 6)], 2)
        await app.topics.deliver_batches(1, [record("clicks", 7)], 2)

    run(app, scenario, apply_events=apply, apply_repartitioned=apply, check_items_and_rules=note)
    recommended = [("sidecart.recommend", offsets) for offsets in ([3, 4], [5], [6], [7])]
    assert seen == [("sidecart.check", [0]), ("sidecart.receive", [1]), *recommended]
    assert list(app.folder.glob("sidecart/v1/tables/shoppers-1.db/CURRENT"))


def test_every_way_of_sending_ends_in_the_lanes_outbox_and_an_undecodable_record_is_a_dead_letter(app):
    out = app.topic("out")

    @app.agent(app.topic("in"), sink=[out])
    async def sender(stream):
        async for event in stream.filter(bool).events():
            await asyncio.sleep(0.01)
            await (await out.send(key=THEIRS, value=event.message.offset, headers={"h": b"1"}))
            out.send_soon(value="soon")
            await event.forward(out, partition=1)
            yield "yielded"

    outbox, crash = feed(app, b"{", b"7", b"0")
    assert not crash
    assert outbox["out", 0] == [(THEIRS.encode(), b"1", [("h", b"1")])]
    assert outbox["out", 1] == [(None, b'"soon"', None), (b"key", b"7", None), (None, b'"yielded"', None)]
    ((_, value, headers),) = outbox["dead-letters", 0]
    assert value == b"{"
    assert "sender can't decode it" in str(headers)


async def raises_and_tidies_up(app, stream):
    try:
        async for value in stream:
            1 / value
    finally:
        await asyncio.sleep(0.05)  # Meanwhile Faust acknowledges the event.


async def returns(app, stream):
    async for _ in stream:
        return


async def is_cancelled(app, stream):
    async for _ in stream:
        raise asyncio.CancelledError


async def takes(app, stream):
    async for _ in stream.take(10, within=1):
        pass


async def groups(app, stream):
    async for _ in stream.group_by(str, name="text"):
        pass


async def writes_a_shopper(app, stream):
    async for _ in stream:
        app.shoppers[MINE] = None


async def reads_another_lane(app, stream):
    async for _ in stream:
        app.shoppers[THEIRS]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (raises_and_tidies_up, "raised ZeroDivisionError('division by zero') at offset 1 of in-3"),
        (returns, "returned at offset 0 of in-3"),
        (is_cancelled, "raised CancelledError()"),
        (takes, "would lose events"),
        (groups, "would lose events"),
        (writes_a_shopper, "only through events"),
        (reads_another_lane, "in another lane"),
    ],
)
def test_an_agent_that_fails_is_named_and_its_delivery_never_ends(app, fault, cause):
    @app.agent(app.topic("in"), name="culprit")
    async def culprit(stream):
        await fault(app, stream)

    outbox, crash = feed(app, b"1", b"0")
    assert crash.startswith("the agent culprit ")
    assert cause in crash
    assert not outbox


def test_a_send_that_no_transaction_would_cover_is_refused(app):
    later, release = [], asyncio.Event()

    async def send_later():
        await release.wait()
        await app.send("out", value=1)

    @app.agent(app.topic("in"))
    async def hasty(stream):
        async for event in stream.events():
            later.extend([event, asyncio.create_task(send_later())])

    async def scenario(lane):
        await app.topics.deliver_records(lane, [record("in", 0)])
        release.set()
        for sending in (later[1], app.send("out", value=1)):
            with pytest.raises(SidecartError, match="only an agent can send"):
                await sending

    assert run(app, scenario) == ({}, "")


def test_an_agent_reads_uncommitted_shoppers_from_the_table_without_changing_it(app):
    seen = []

    @app.agent(app.events)
    async def reader(stream):
        async for user_id, event in stream.items():
            seen.append((event, app.shoppers.get(user_id)))

    async def scenario(lane):
        lane.shoppers.find(MINE).add(Click(1, "cart", "tea"))
        await app.topics.deliver_values(lane, app.events, [(MINE, b'{"n": 1}'), (ANOTHER_OF_MINE, None)])
        assert len(lane.shoppers.changes()) == 1

    run(app, scenario)
    assert seen == [({"n": 1}, (("tea",), (), (), {})), (None, None)]


def test_agents_hear_of_each_event_once_under_its_owners_id_and_of_erasures_in_order():
    sent = [
        view("guest", "tea", 1),
        view("guest", "tea", 1),
        other("merge", "guest", 2, into="ann"),
        purchase("guest", "o1", ["tea"], 3),
        other("erase", "ann", 4),
        view("ann", "jam", 2),
        view("ann", "jam", 5),
    ]
    intake = NewsIntake(Shoppers().__getitem__)
    for each in sent:
        for event in parse(json.dumps(each).encode(), InputSettings(), T0):
            intake.apply(event)
    heard = [json.loads(encode(event)) for event in intake.news()]
    assert [(event["type"], event["user_id"], event["ts"] - T0) for event in heard] == [
        ("view", "guest", 1),
        ("purchase", "ann", 3),
        ("erase", "ann", 4),
        ("erase", "guest", 4),
        ("view", "ann", 5),
    ]


def test_what_cannot_be_in_the_transaction_is_refused_before_kafka_is_reached(app):
    async def idle(stream): ...

    with pytest.raises(SidecartError, match="counts would be in no transaction"):
        app.Table("counts")
    with pytest.raises(SidecartError, match="can't have concurrency"):
        app.agent(app.topic("in"), concurrency=2)(idle)
    learner = LearnerApp(app.settings)
    for faulty, channel in ((app, app.channel()), (learner, learner.topic("in"))):
        faulty.agent(channel)(idle)
        with pytest.raises(SidecartError, match="idle would get no events"):
            faulty.run()


def test_the_faust_command_lists_agents_and_tables_under_sidecarts_settings_and_writes_nothing(tmp_path):
    def listed(module, command):
        arguments = [sys.executable, "-m", "faust", "-A", f"sidecart.streams.{module}", "--json", command]
        env = os.environ | {"SIDECART_CLICKS_TOPIC": "web"}
        return json.loads(subprocess.run(arguments, env=env, cwd=tmp_path, capture_output=True, check=True).stdout)

    assert {agent["name"].rpartition(".")[2]: agent["topic"] for agent in listed("app", "agents")} == {
        "check": "items, rules",
        "receive": "sidecart-moves",
        "recommend": "web, purchases",
    }
    assert [table["name"] for table in listed("learner_app", "tables")] == ["shoppers"]
    assert not list(tmp_path.iterdir())


def test_the_private_methods_that_are_overridden_are_still_fausts():
    overridden = {
        faust.App: "_stop_consumer",
        faust.Agent: "_execute_actor",
        faust.Stream: "_enable_passive",
        faust.Table: "_new_store",
        Store: "_dbs_for_actives",
    }
    assert all(hasattr(*pair) for pair in overridden.items())
