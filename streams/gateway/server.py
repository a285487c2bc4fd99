"""The life of a gateway: connect, listen, catch up, serve, and stop."""

import asyncio
import gc
import logging
import os
import resource
import shutil
import signal
import time
from asyncio import FIRST_COMPLETED
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiokafka.errors import KafkaError

from sidecart.streams import monitoring
from sidecart.streams.errors import SidecartError
from sidecart.streams.gateway import metrics
from sidecart.streams.gateway.access import Access
from sidecart.streams.gateway.api import Api
from sidecart.streams.gateway.cluster import Cluster
from sidecart.streams.gateway.console.api import Console
from sidecart.streams.gateway.lists import Lists
from sidecart.streams.gateway.mirror import Mirror
from sidecart.streams.gateway.posting import ANSWER_SECONDS, EventProducer
from sidecart.streams.gateway.reports import Reports
from sidecart.streams.gateway.router import Router
from sidecart.streams.gateway.streams import Streams
from sidecart.streams.gateway.switch_over import SwitchOver
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.follower import Follower
from sidecart.streams.kafka.trouble import REFUSALS
from sidecart.streams.runtime.folder import occupy
from sidecart.streams.runtime.live_recommender import LiveRecommender
from sidecart.streams.runtime.loop import run_to_completion
from sidecart.streams.runtime.rocks import SCRUB_SECONDS
from sidecart.streams.runtime.watchdog import Watchdog
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)
# aiohttp's complaint about a malformed request quotes the line, which may hold a key or a token.
log.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError | web.RequestPayloadError)))

CHECK_SECONDS = 1.0
SPARE_FILES = 4096  # For requests, RocksDB and Kafka, beside the streams.


def serve(settings: Settings) -> None:
    """Until a signal."""
    access = Access(settings.gateway)
    _allow_files(settings.gateway.streams + SPARE_FILES)
    with occupy(Path(settings.state)), administer(settings) as admin:
        switch = SwitchOver(settings, admin)
        server = Server(access, switch, Gateway(switch.current, access))
        with monitoring.serve(settings.metrics_host, settings.metrics_port, lambda: server.gateway.ready.is_set()):
            gc.freeze()
            try:
                run_to_completion(server.run())
            except REFUSALS as error:
                raise SidecartError(f"Kafka refused: {error!r}") from error


class Server:
    """Runs a gateway on the live run. After a switch-over, the old one serves until the new one has caught up."""

    def __init__(self, access: Access, switch: SwitchOver, first: "Gateway") -> None:
        self._access, self._switch, self.gateway = access, switch, first
        self._open = [first]
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        try:
            await self.gateway.start()
            await self.gateway.listen()
            while following := await self._unless_stopped(self._next_gateway()):
                previous, self.gateway = self.gateway, following
                await previous.stop_listening()
                await following.listen()
                self._open.remove(previous)
                await previous.close()
        finally:
            for gateway in self._open:
                await gateway.close()

    async def _next_gateway(self) -> "Gateway":
        self.gateway.delete_other_mirrors()
        following = await asyncio.to_thread(Gateway, await self._switch.next(), self._access)
        self._open.append(following)
        await following.start()
        await asyncio.wait([asyncio.create_task(following.ready.wait()), *following.tasks], return_when=FIRST_COMPLETED)
        return following

    async def _unless_stopped(self, step: Coroutine[Any, Any, "Gateway"]) -> "Gateway | None":
        """Raises what any task of the gateway in service raises meanwhile."""
        own: list[asyncio.Task[Any]] = [asyncio.create_task(step), asyncio.create_task(self._stopping.wait())]
        try:
            done, _ = await asyncio.wait([*own, *self.gateway.tasks], return_when=FIRST_COMPLETED)
            for task in done:
                task.result()
            return None if self._stopping.is_set() else own[0].result()
        finally:
            for task in own:
                task.cancel()


class Gateway:
    """Serves the lists and the state of one run."""

    def __init__(self, settings: Settings, access: Access) -> None:
        self._settings, self._resources = settings, ExitStack()
        self.ready = asyncio.Event()  # It stays so while Kafka is away, since it can still give out lists.
        self.tasks: list[asyncio.Task[None]] = []
        cluster = self._cluster = Cluster(settings, self._resources.enter_context(administer(settings)))
        self._streams, self._post = Streams(settings.gateway.streams), EventProducer(settings, cluster)
        self._recommender = LiveRecommender(settings, cluster.layout)
        self._folder = Path(settings.state) / f"mirror-{cluster.names.group}-{cluster.names.output}"
        mirror = self.mirror = Mirror(self._folder, cluster.names, cluster.layout, self._streams.wake)
        self._resources.callback(mirror.close)
        self._follower = Follower(settings, mirror.topics, cluster.layout, mirror.apply, mirror.starts)
        lists = self._lists = Lists(self._recommender, mirror, settings.cart_days)
        public = Api(access, lists, self._streams, self._post, settings.input, Reports(settings)).operations()
        console = Console(settings, cluster, lists, mirror).operations() if settings.gateway.console else []
        self._app = Router(settings.gateway, access, self.ready.is_set).application(public, console)

    async def start(self) -> None:
        # No access log, since a stream's URL holds a token.
        self._runner = web.AppRunner(
            self._app, access_log=None, logger=log, handler_cancellation=True, shutdown_timeout=ANSWER_SECONDS
        )
        await self._runner.setup()
        chores = [self._cluster.watch(), self._follower.run(), self._lists.keep_syncing(), *self._recommender.chores()]
        chores.append(self._lists.watch_revisions(self._streams.wake_all))
        self.tasks = list(map(asyncio.create_task, [*chores, self._catch_up(), self._scrub(), self._beat()]))

    async def listen(self) -> None:
        host, port = self._settings.gateway.host, self._settings.gateway.port
        try:
            await web.TCPSite(self._runner, host, port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise SidecartError(f"can't listen on {host}:{port}: {cause}") from None

    async def stop_listening(self) -> None:
        for site in self._runner.sites:
            await site.stop()

    async def close(self) -> None:
        with self._resources:
            self._streams.close()
            await self._runner.cleanup()
            for task in self.tasks:
                task.cancel()
            await self._post.close()
            await self.mirror.scrub()

    def delete_other_mirrors(self) -> None:
        """Erasures no longer reach them."""
        for folder in set(self._folder.parent.glob("mirror*")) - {self._folder}:
            shutil.rmtree(folder)

    async def _catch_up(self) -> None:
        """Nothing is served until then, or a restart could show a list that was erased meanwhile."""
        while True:
            with suppress(KafkaError):
                started = time.time()
                await self._follower.sync()
                self.mirror.note_synced(started)
                metrics.SYNCED.set(started)
                if not self.ready.is_set():
                    await self._recommender.sync()
                    self.ready.set()
                    where = self._settings.gateway
                    log.info("serving http://%s:%d/ with model %s", where.host, where.port, self._lists.maker.version)
            await asyncio.sleep(CHECK_SECONDS)

    async def _scrub(self) -> None:
        while True:
            await asyncio.sleep(SCRUB_SECONDS)
            await self.mirror.scrub()

    async def _beat(self) -> None:
        with Watchdog(self._settings.stall_seconds) as watchdog:
            watchdog.suspicion = "the gateway's event loop is stuck"
            while True:
                watchdog.beat()
                await asyncio.sleep(CHECK_SECONDS)


def _allow_files(wanted: int) -> None:
    """Each connection is an open file, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
