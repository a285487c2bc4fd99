"""Faust agents that say when they have finished with what they were given.

Stock Faust puts events in an agent's queue and moves on, and later commits whatever was acknowledged. It acknowledges
an event also when the agent raises, which is how events get lost. Here the caller waits instead. An agent has finished
with its events when it comes back to its stream and finds no more, which one that has raised never does.
"""

import asyncio
import logging
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import faust
from aiokafka import ConsumerRecord
from faust.types import AppT, EventT
from mode.utils.queues import ThrowableQueue

from sidecart.streams.errors import SidecartError

log = logging.getLogger(__name__)


@dataclass
class RecordBatch:
    """Records of one lane, in the order in which they are to be applied. Each has its topic, partition and offset."""

    lane: int
    records: list[ConsumerRecord]
    error: Exception | None = None

    @contextmanager
    def returning_errors(self) -> Iterator[None]:
        """Hand an error to the session, which knows whether to go back to the last commit or to exit."""
        try:
            yield
        except Exception as error:
            self.error = error


class BatchTopic(faust.Topic):
    """Topics whose agent gets a `RecordBatch` as one event. Faust's cost for each event is more than the model's."""

    def get_topic_name(self) -> str:
        return ", ".join(self.topics)  # For `faust agents`. Nothing is sent through these.


class Inbox(ThrowableQueue):
    """One agent's queue."""

    def __init__(self, app: AppT) -> None:
        super().__init__(flow_control=app.flow_control)
        self.finished = asyncio.Event()
        self.in_hand: EventT | None = None

    async def get(self) -> Any:
        if self.empty():
            self.in_hand = None
            self.finished.set()
        return await super().get()

    def get_nowait(self) -> Any:
        self.in_hand = super().get_nowait()
        return self.in_hand


class LaneAgent(faust.Agent):
    mundane_level = "debug"  # Of the lines that say that a service starts and stops.
    _inbox: Inbox

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.concurrency > 1 or self.isolated_partitions:
            raise SidecartError(
                f"the agent {self.name} can't have concurrency or isolated_partitions: start more workers instead"
            )

    def stream(self, channel: Any = None, active_partitions: Any = None, **options: Any) -> faust.StreamT:
        self._inbox = Inbox(self.app)
        return super().stream(self.channel.clone_using_queue(self._inbox), active_partitions, **options)

    async def process(self, events: Iterable[EventT]) -> None:
        """Return once the agent has finished with these. If it fails, the app crashes and this never returns."""
        for event in events:
            self._inbox.finished.clear()
            self._inbox.put_nowait(event)
        await self._inbox.finished.wait()

    async def _execute_actor(self, coro: Awaitable[None], aref: Any) -> None:
        await super()._execute_actor(self._crash_when_it_ends(coro), aref)

    async def _crash_when_it_ends(self, running: Awaitable[None]) -> None:
        """Faust would start the agent again, past the event that it had in hand."""
        error: BaseException | None = None
        try:
            await running
        except BaseException as raised:
            error = raised
        if self.app.agents.should_stop:
            return
        if error:
            log.error("the agent %s failed", self.name, exc_info=error)
        outcome = f"raised {error!r}" if error else "returned"
        if (event := self._inbox.in_hand) and event.message.offset >= 0:
            outcome += f" at offset {event.message.offset} of {event.message.topic}-{event.message.partition}"
        await self.app.crash(SidecartError(f"the agent {self.name} {outcome}; nothing uncommitted was kept"))


class LaneStream(faust.Stream):
    def _enable_passive(self, *arguments: Any, **options: Any) -> NoReturn:
        """These methods read ahead of the agent in a second task, so a commit could pass events that it has not had."""
        raise SidecartError("take, group_by and through would lose events: use `async for`, and send to a topic")
