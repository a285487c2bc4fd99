"""The worker and the learner as Faust apps: their agents, their table, and what they replace in Faust.

Faust is pinned, since a few of its private methods are overridden here and in `agents`, `transport` and `faust_table`.
`tests/streams/test_faust_app.py` fails if one of them is renamed.
"""

import logging
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast

import faust
import mode
from faust.app.base import BootStrategy

from sidecart.streams import logs
from sidecart.streams.command import run_command
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.topics import TABLE, Names
from sidecart.streams.runtime.agents import BatchTopic, LaneAgent, LaneStream, RecordBatch
from sidecart.streams.runtime.faust_table import FaustShoppers, LaneRecovery
from sidecart.streams.runtime.session import Session, Span
from sidecart.streams.runtime.transport import LaneConductor, LaneConsumer, LaneTransport
from sidecart.streams.settings import Settings

if TYPE_CHECKING:
    from sidecart.streams.runtime.learner import Learner
    from sidecart.streams.runtime.worker import Worker

Batches = faust.StreamT[RecordBatch]


class WithoutWeb(BootStrategy):
    """Whatever the flags say, there is no web server: it would serve the table to anyone, on all interfaces."""

    def server(self) -> Iterable[mode.ServiceT]:
        return [*self.sensors(), self.app.producer, self.app.consumer, self.app.tables, self.app.agents]


class WorkerCommand(faust.Worker):
    """What `faust worker` runs. Signals, logs and exit codes are Sidecart's, so SIGUSR2 opens no debugger either."""

    app: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.app.conf.web_enabled = False  # The command has just turned it on.

    def execute_from_commandline(self) -> NoReturn:
        logs.set_up(self.app.settings.log_format)
        run_command(self.app.run)
        raise SystemExit


class SidecartApp(faust.App):
    BootStrategy = WithoutWeb
    logger = logging.getLogger("faust.app")
    consumer: LaneConsumer
    topics: LaneConductor
    tables: LaneRecovery
    session: Session  # From `run` on.

    def __init__(self, name: str, settings: Settings, folder: Path | None) -> None:
        """Faust's own environment variables are ignored, so that Sidecart's settings are the only ones."""
        self.settings, self.names, self.folder = settings, Names.of(settings), folder or Path(settings.state)
        super().__init__(
            name,
            env={},
            broker=[f"kafka://{address}" for address in settings.broker.split(",")],
            datadir=self.folder / name,
            store="rocksdb://",
            web_enabled=False,
            topic_allow_declare=False,
            Agent=LaneAgent,
            Stream=LaneStream,
            Table=FaustShoppers,
            TableManager=LaneRecovery,
            Worker=WorkerCommand,
        )
        self.transport = self.producer_transport = LaneTransport(self.conf.broker, self)
        table = self.Table(TABLE, help="Each shopper's cart, views, orders and profile.")
        self.shoppers = cast(FaustShoppers, table)

    @abstractmethod
    def new_session(self, span: Span | None) -> Session: ...

    def run(self, span: Span | None = None) -> bool:
        """Until a signal, or the end of the span. Says whether the end was reached."""
        self.session = self.new_session(span)
        for agent in self.agents.values():
            if not self.can_feed(agent):
                raise SidecartError(f"the agent {agent.name} would get no events: docs/faust.md says what it can read")
        return self.session.run()

    def can_feed(self, agent: faust.Agent) -> bool:
        return isinstance(agent.channel, BatchTopic)

    def batches(self, *topics: str) -> BatchTopic:
        return BatchTopic(self, topics=topics)

    def is_leader(self) -> bool:
        """For tasks and timers with `on_leader`."""
        return self.session.claimed and 0 in self.session.feed.assignor.held

    def worker_init_post_autodiscover(self) -> None:
        """Faust would set up the web server's views here."""
        self.on_worker_init.send()

    async def _stop_consumer(self) -> None:
        """Faust would wait here for acknowledgements. The session has made its last commit already."""


class WorkerApp(SidecartApp):
    """A shop's agents can read any topic, and two channels whose keys are shoppers' ids.

    `events` has each event that was news to its shopper. `lists` has each list that is published, or None where
    one is withdrawn. Both are dicts, with the fields that they have on Kafka.
    """

    session: "Worker"

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        super().__init__(Names.of(settings).group, settings, folder)
        self.events, self.lists = self.channel(), self.channel()

        @self.agent(self.batches(*self.names.event_topics), name="sidecart.recommend")
        async def recommend(batches: Batches) -> None:
            """Applies events to their shoppers, and publishes new lists."""
            async for batch in batches:
                with batch.returning_errors():
                    await self.session.apply_events(batch)

        @self.agent(self.batches(self.names.repartition), name="sidecart.receive")
        async def receive(batches: Batches) -> None:
            """Does the same with what other lanes have passed on."""
            async for batch in batches:
                with batch.returning_errors():
                    await self.session.apply_repartitioned(batch)

        @self.agent(self.batches(self.names.items, self.names.rules), name="sidecart.check")
        async def check(batches: Batches) -> None:
            """Makes dead letters of bad items and rules."""
            async for batch in batches:
                with batch.returning_errors():
                    self.session.check_items_and_rules(batch)

    def new_session(self, span: Span | None) -> Session:
        from sidecart.streams.runtime.worker import Worker  # It brings numba, which `faust agents` has no use for.

        return Worker(self, span)

    def can_feed(self, agent: faust.Agent) -> bool:
        return bool(agent.get_topic_names()) or agent.channel is self.events or agent.channel is self.lists


class LearnerApp(SidecartApp):
    """It has no transaction, so it takes no agents of the shop's."""

    session: "Learner"

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        super().__init__(Names.of(settings).learner_group, settings, folder)

        @self.agent(self.batches(*self.names.sources), name="sidecart.learn")
        async def learn(batches: Batches) -> None:
            """Trains the model on events and items."""
            async for batch in batches:
                with batch.returning_errors():
                    await self.session.learn(batch.records)

    def new_session(self, span: Span | None) -> Session:
        from sidecart.streams.runtime.learner import Learner  # It brings torch.

        return Learner(self, span)
