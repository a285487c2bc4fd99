"""The life of a gateway: connect, listen, catch up, serve, and stop."""

import asyncio
import gc
import logging
import os
import resource
import signal
import time
from contextlib import closing, suppress
from pathlib import Path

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
from sidecart.streams.gateway.posting import ANSWER_SECONDS, Post
from sidecart.streams.gateway.router import Router
from sidecart.streams.gateway.streams import Streams
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.follower import Follower
from sidecart.streams.kafka.trouble import REFUSALS
from sidecart.streams.runtime.folder import occupy
from sidecart.streams.runtime.loop import run_to_completion
from sidecart.streams.runtime.rocks import SCRUB_SECONDS
from sidecart.streams.runtime.shopfront import Shopfront
from sidecart.streams.runtime.watchdog import Watchdog
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)
# aiohttp's complaint about a malformed request quotes the line, which may hold a key or a token.
log.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError | web.RequestPayloadError)))

CHECK_SECONDS = 1.0
SPARE_FILES = 4096  # For requests, RocksDB and Kafka, beside the streams.


def serve(settings: Settings) -> None:
    """Until a signal."""
    access, folder = Access(settings.gateway), Path(settings.state)
    _allow_files(settings.gateway.streams + SPARE_FILES)
    with occupy(folder), administer(settings) as admin:
        gateway = Gateway(settings, access, Cluster(settings, admin))
        with closing(gateway.mirror), monitoring.serve(settings.metrics_host, settings.metrics_port, gateway.is_ready):
            gc.freeze()
            try:
                run_to_completion(gateway.run())
            except REFUSALS as error:
                raise SidecartError(f"Kafka refused: {error!r}") from error


class Gateway:
    def __init__(self, settings: Settings, access: Access, cluster: Cluster) -> None:
        self._settings, self._cluster, self._ready = settings, cluster, False
        self._streams, self._post = Streams(settings.gateway.streams), Post(settings, cluster)
        self._shopfront = Shopfront(settings, cluster.layout)
        mirror = self.mirror = Mirror(
            Path(settings.state) / "mirror", cluster.names, cluster.layout, self._streams.wake
        )
        self._follower = Follower(settings, mirror.topics, cluster.layout, mirror.apply, mirror.starts)
        lists = self._lists = Lists(self._shopfront, mirror)
        public = Api(access, lists, self._streams, self._post, settings.input).operations()
        console = Console(settings, cluster, lists, mirror).operations() if settings.gateway.console else []
        self._app = Router(settings.gateway, access, self.is_ready).application(public, console)

    def is_ready(self) -> bool:
        """It stays so while Kafka is away, since it can still give out lists."""
        return self._ready

    async def run(self) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        # No access log, since a stream's URL holds a token.
        runner = web.AppRunner(
            self._app, access_log=None, logger=log, handler_cancellation=True, shutdown_timeout=ANSWER_SECONDS
        )
        await runner.setup()
        chores = [self._cluster.watch(), self._follower.run(), self._lists.keep_syncing(), *self._shopfront.chores()]
        tasks = list(
            map(asyncio.create_task, [*chores, self._catch_up(), self._scrub(), self._beat(), stopping.wait()])
        )
        try:
            await self._listen(runner)
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            self._streams.close()
            await runner.cleanup()
            for task in tasks:
                task.cancel()
            await self._post.close()
            await self.mirror.scrub()

    async def _listen(self, runner: web.AppRunner) -> None:
        host, port = self._settings.gateway.host, self._settings.gateway.port
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise SidecartError(f"can't listen on {host}:{port}: {cause}") from None

    async def _catch_up(self) -> None:
        """Nothing is served until then, or a restart could show a list that was erased meanwhile."""
        while True:
            with suppress(KafkaError):
                started = time.time()
                await self._follower.sync()
                self.mirror.note_synced(started)
                metrics.SYNCED.set(started)
                if not self._ready:
                    await self._shopfront.sync()
                    self._ready, where = True, self._settings.gateway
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
