"""Sidecart's Faust transport: a consumer of whole lanes, and a producer that writes in their transactions."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, Any

import aiokafka
import faust
import mode
import msgspec
from aiokafka import ConsumerRecord
from faust.exceptions import DecodeError
from faust.transport.base import Conductor, Producer, Transport
from faust.types import TP, EventT, FutureMessage, Message, RecordMetadata

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import topics
from sidecart.streams.kafka.batches import Outgoing
from sidecart.streams.runtime.agents import BatchTopic, LaneAgent, RecordBatch
from sidecart.streams.runtime.feed import Feed
from sidecart.streams.runtime.lane import Lane

if TYPE_CHECKING:
    from sidecart.streams.runtime.session import Session

LEAVE_SECONDS = 5
DESCRIBE_SECONDS = 10.0  # How long the partition count of a topic that agents send to is trusted.


class LaneMessage(Message):
    """What one of the shop's agents sends while it has this message goes into that lane's transaction."""

    lane: Lane | None = None  # None again once the agent has finished with it.


def current_lane(action: str) -> Lane:
    event = faust.current_event()
    if event and isinstance(event.message, LaneMessage) and event.message.lane:
        return event.message.lane
    raise SidecartError(f"only an agent can {action}, and only while it has an event in hand")


class LaneConsumer(Feed, mode.Service):
    """The feed, as the app's consumer. The session polls it, and stores its positions with the results."""

    mundane_level = "debug"

    def __init__(self, session: "Session", **options: Any) -> None:
        lanes = session.lane_count()
        Feed.__init__(self, session.settings, session.group, session.member, lanes, session.patient, session.hand_back)
        mode.Service.__init__(self, beacon=options["beacon"])
        self.unacked = self._unacked_messages = set[Message]()  # Faust's streams look for these. No topic has acks.

    async def on_stop(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.leave(), LEAVE_SECONDS)


class LaneProducer(Producer):
    """Sending only gathers records. So Kafka's troubles reach the session, which can recover, and never the agent."""

    mundane_level = "debug"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._gathered: list[tuple[str, int | None, Outgoing]] = []
        self._layout: topics.Layout = {}
        self._layout_expires = 0.0

    async def send(self, *record: Any, **options: Any) -> asyncio.Future[RecordMetadata]:
        receipt = self.loop.create_future()
        receipt.set_result(self._gather(*record, **options))
        return receipt

    async def send_and_wait(self, *record: Any, **options: Any) -> RecordMetadata:
        return self._gather(*record, **options)

    def send_soon(self, fut: FutureMessage) -> None:
        sent = fut.message
        topic = sent.channel.get_topic_name()
        fut.set_result(self._gather(topic, sent.key, sent.value, sent.partition, sent.timestamp, sent.headers))

    def _gather(
        self, topic: str, key: Any, value: Any, partition: int | None, timestamp: float | None, headers: Any
    ) -> RecordMetadata:
        """The receipt has no offset: the commit waits for the agent, so the agent can't wait for the commit."""
        current_lane("send")
        if timestamp is not None:
            raise SidecartError("a record is stamped when it is sent: put the time in its value")
        headers = list(headers.items() if isinstance(headers, Mapping) else headers or ())
        if not all(isinstance(part, bytes | None) for part in (key, value, *(data for _, data in headers))):
            raise SidecartError(f"a record for {topic} has a key, value or header that was not serialized to bytes")
        self._gathered.append((topic, partition, (key, value, headers or None)))
        return RecordMetadata(topic, -1, TP(topic, -1), -1)

    async def enqueue(self, agent: LaneAgent, lane: Lane, session: "Session") -> None:
        """Put what the agent has sent in the lane's outbox."""
        gathered, self._gathered = self._gathered, []
        if time.monotonic() > self._layout_expires:
            self._layout, self._layout_expires = {}, time.monotonic() + DESCRIBE_SECONDS
        if unknown := {topic for topic, *_ in gathered} - self._layout.keys():
            self._layout |= await session.ask(topics.describe, unknown)
        for topic, partition, (key, value, headers) in gathered:
            if topic not in self._layout:
                raise SidecartError(f"the agent {agent.name} sends to the topic {topic}, which does not exist")
            count = self._layout[topic].partitions
            if partition is None:
                partition = lane.number % count if key is None else topics.partition_of(key, count)
            elif not 0 <= partition < count:
                raise SidecartError(f"the agent {agent.name} sends to partition {partition}, which {topic} lacks")
            lane.outbox.put(topic, partition, key, value, headers)


class LaneConductor(Conductor):
    """Gives a lane's records to the agents that read them, one agent at a time, and waits for each to finish."""

    app: Any

    def shop_agents(self, channel: faust.ChannelT | None = None) -> list[LaneAgent]:
        """Those of the shop's agents that read a channel of the app's, or without one, those that read topics."""
        agents = self.app.agents.values()
        if channel is not None:
            return [agent for agent in agents if agent.channel is channel]
        return [agent for agent in agents if agent.get_topic_names() and not isinstance(agent.channel, BatchTopic)]

    async def deliver_batches(self, lane: int, records: list[ConsumerRecord], size: int) -> None:
        """To Sidecart's own agents, in order, at most `size` records at a time. It raises what they raise."""
        agents = [agent for agent in self.app.agents.values() if isinstance(agent.channel, BatchTopic)]
        agent_of = {topic: agent for agent in agents for topic in agent.get_topic_names()}
        for agent, consecutive in groupby(records, lambda record: agent_of.get(record.topic)):
            if agent is None:  # Only the shop's agents read that topic.
                continue
            own = list(consecutive)
            for start in range(0, len(own), size):
                batch = RecordBatch(lane, own[start : start + size])
                await agent.process([self.app.create_event(None, batch, None, self._message(own[start]))])
                if batch.error:
                    raise batch.error

    async def deliver_records(self, lane: Lane, records: list[ConsumerRecord]) -> None:
        """To the shop's agents, each record as an event that is decoded as its topic says."""
        for agent in self.shop_agents():
            events, wanted = [], agent.get_topic_names()
            for record in records:
                if record.topic in wanted:
                    try:
                        events.append(await agent.channel.decode(self._message(record), propagate=True))
                    except DecodeError as error:
                        lane.refuse(record, f"the agent {agent.name} can't decode it: {error}")
            await self._process(agent, lane, events)

    async def deliver_values(
        self, lane: Lane, channel: faust.ChannelT, values: Sequence[tuple[str, bytes | None]]
    ) -> None:
        """To the shop's agents on one of the app's channels. Each is JSON, with its shopper's id as the key."""
        for agent in self.shop_agents(channel):
            events = []
            for user_id, value in values:
                message = LaneMessage("", lane.number, -1, time.time(), 0, None, user_id.encode(), value, None)
                message.generation_id = self.app.consumer_generation_id
                events.append(self.app.create_event(user_id, value and msgspec.json.decode(value), None, message))
            await self._process(agent, lane, events)

    async def _process(self, agent: LaneAgent, lane: Lane, events: list[EventT]) -> None:
        if events:
            _set_lane(events, lane)
            try:
                await agent.process(events)
            finally:
                _set_lane(events, None)
            await self.app.producer.enqueue(agent, lane, self.app.session)

    def _message(self, record: ConsumerRecord) -> LaneMessage:
        return LaneMessage(
            record.topic,
            record.partition,
            record.offset,
            record.timestamp / 1000,
            record.timestamp_type,
            list(record.headers),
            record.key,
            record.value,
            checksum=None,
            generation_id=self.app.consumer_generation_id,
        )


def _set_lane(events: Iterable[Any], lane: Lane | None) -> None:
    for event in events:
        event.message.lane = lane


class LaneTransport(Transport):
    Producer, Conductor = LaneProducer, LaneConductor
    driver_version = f"sidecart on aiokafka={aiokafka.__version__}"
    app: Any

    def create_consumer(self, callback: Any, **options: Any) -> Any:
        return LaneConsumer(self.app.session, **options)
