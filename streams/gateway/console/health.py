"""The running system, as the console shows it."""

import asyncio
import time
from itertools import islice

from kafka import KafkaAdminClient
from msgspec import Struct

from sidecart.streams.gateway.cluster import Cluster
from sidecart.streams.gateway.messages import Refusal
from sidecart.streams.gateway.mirror import Mirror
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.groups import GroupStatus, group_status
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.topics import partitions_of
from sidecart.streams.kafka.trouble import KAFKA_TROUBLE
from sidecart.streams.operate.letters import Letter, letter_of
from sidecart.streams.operate.status import ModelStatus, model_status
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore

FRESH_SECONDS = 1.0
VERSIONS = 5
LETTERS = 5
LETTER_OFFSETS = 200  # Looked back over; commit markers and aborted records take up offsets too.
LETTER_CHARACTERS = 200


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
    dead_letters: list[Letter]  # The latest, newest first.


class Health:
    """However many consoles are open, Kafka and the model store are asked once a second at most."""

    def __init__(self, settings: Settings, cluster: Cluster, mirror: Mirror) -> None:
        self._settings, self._cluster, self._mirror = settings, cluster, mirror
        self._store = ModelStore(settings.model)
        self._turn = asyncio.Lock()
        self._report: Report | None = None
        self._letters: tuple[positions.Positions, list[Letter]] = {}, []

    async def report(self) -> Report:
        async with self._turn:
            if self._cluster.away:
                raise Refusal(503, "Kafka does not answer")
            if self._report is None or time.time() - self._report.time > FRESH_SECONDS:
                try:
                    report = await self._cluster.ask(self._look)
                    report.dead_letters = await self._latest_letters()
                except (*KAFKA_TROUBLE, OSError) as error:
                    raise Refusal(503, f"Kafka or the model store does not answer ({type(error).__name__})") from None
                self._report = report
            return self._report

    def _look(self, admin: KafkaAdminClient) -> Report:
        names, layout = self._cluster.names, self._cluster.layout()
        self._store.relist()
        versions = [
            Release(v.name, v.created, v.provenance.origin, v.provenance.score, v.provenance.held_back)
            for v in islice(self._store.sound(), VERSIONS)
        ]
        events = sum(positions.ends(admin, partitions_of(layout, {names.clicks, names.purchases})).values())
        now, lists = time.time(), self._mirror.lists_read
        workers = group_status(admin, names.group, layout, names.worker_reads)
        learner = group_status(admin, names.learner_group, layout, names.sources)
        return Report(now, events, lists, workers, learner, model_status(self._store), versions, [])

    async def _latest_letters(self) -> list[Letter]:
        partitions = partitions_of(self._cluster.layout(), [self._cluster.names.dead_letters])
        if (ends := await self._cluster.ask(positions.ends, partitions)) != self._letters[0]:
            letters: list[Letter] = []
            starts = {tp: max(end - LETTER_OFFSETS, 0) for tp, end in ends.items()}
            async with read(self._settings, partitions, starts) as reader:
                async for records in reader.to_end():
                    letters = [*map(letter_of, records[: -LETTERS - 1 : -1]), *letters][:LETTERS]
            for letter in letters:
                letter.value, letter.value_base64 = letter.value[:LETTER_CHARACTERS], None
            self._letters = ends, letters
        return self._letters[1]
