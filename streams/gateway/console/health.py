"""The running system, as the console shows it."""

import asyncio
import time
from itertools import islice

from kafka import KafkaAdminClient
from msgspec import Struct

from sidecart.streams.gateway.cluster import Cluster
from sidecart.streams.gateway.console.letters import LetterCounter, LetterSummary
from sidecart.streams.gateway.messages import Refusal
from sidecart.streams.gateway.mirror import Mirror
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.groups import GroupStatus, group_status
from sidecart.streams.kafka.topics import partitions_of
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE
from sidecart.streams.operate.status import ModelStatus, model_status
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore

FRESH_SECONDS = 1.0
PATIENCE_SECONDS = 5.0  # Less than the page waits, so that it learns which part is silent.
VERSIONS = 8


class Release(Struct):
    version: str
    created: float
    origin: str
    score: float | None
    held_back: str | None


class Report(Struct):
    """`events` and `lists` are running totals, of which the page takes differences."""

    time: float
    events: int
    lists: int
    workers: GroupStatus
    learner: GroupStatus
    model: ModelStatus | None
    versions: list[Release]
    dead_letters: LetterSummary


class Health:
    """However many consoles are open, Kafka and the model store are asked once a second at most."""

    def __init__(self, settings: Settings, cluster: Cluster, mirror: Mirror) -> None:
        self._settings, self._cluster, self._mirror = settings, cluster, mirror
        self._store = ModelStore(settings.model)
        self._turn = asyncio.Lock()
        self._report: Report | None = None
        self._letters = LetterCounter(settings, cluster)

    async def report(self) -> Report:
        if self._cluster.away:
            raise Refusal(503, "Kafka does not answer, so no events are coming in")
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), self._turn:
                if self._report is None or time.time() - self._report.time > FRESH_SECONDS:
                    self._report = await self._cluster.ask(self._look, await self._letters.summary())
                return self._report
        except (*KAFKA_TROUBLE, OSError):  # A timeout is an OSError.
            raise Refusal(503, "Kafka or the model store does not answer") from None

    def _look(self, admin: KafkaAdminClient, letters: LetterSummary) -> Report:
        names, layout = self._cluster.names, self._cluster.layout()
        self._store.relist()
        model = model_status(self._store)
        versions = latest_versions(self._store, in_use=model.version if model else None)
        events = sum(positions.ends(admin, partitions_of(layout, names.event_topics)).values())
        now, lists = time.time(), self._mirror.lists_read
        workers = group_status(admin, names.group, layout, names.worker_reads)
        learner = group_status(admin, names.learner_group, layout, names.sources)
        return Report(now, events, lists, workers, learner, model, versions, letters)


def latest_versions(store: ModelStore, in_use: str | None) -> list[Release]:
    """The newest few, and the one in use however old it is."""
    versions = list(islice(store.sound(), VERSIONS))
    if in_use and all(version.name != in_use for version in versions):
        versions.append(store.named(in_use))
    return [
        Release(v.name, v.created, v.provenance.origin, v.provenance.score, v.provenance.held_back) for v in versions
    ]
