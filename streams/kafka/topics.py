"""The topics: their names, their settings, and how the cluster has them laid out."""

import logging
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.partitioner import murmur2
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import AuthorizationError, TopicAlreadyExistsError, TopicAuthorizationFailedError, for_code

from sidecart.streams.errors import SidecartError
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

DAY_MS = 86_400_000
# The lag limit is what takes an erased shopper's older records off the brokers' disks.
COMPACTED = {"cleanup.policy": "compact", "max.compaction.lag.ms": str(DAY_MS), "segment.bytes": str(128 << 20)}
SHORT_LIVED = {"retention.ms": str(14 * DAY_MS)}
TABLE = "shoppers"


class Names(NamedTuple):
    """A replay shares the sources, rules, erasures and control topic with the live run, and has the rest to itself."""

    group: str
    clicks: str
    purchases: str
    items: str
    rules: str
    erasures: str
    control: str
    changelog: str
    moves: str
    output: str
    dead_letters: str

    @classmethod
    def of(cls, settings: Settings) -> "Names":
        suffix = f"-{settings.run}" if settings.run else ""
        group = settings.group + suffix
        return cls(
            group=group,
            clicks=settings.clicks_topic,
            purchases=settings.purchases_topic,
            items=settings.items_topic,
            rules=settings.rules_topic,
            erasures=f"{settings.group}-erasures",
            control=f"{settings.group}-control",
            changelog=f"{group}-{TABLE}-changelog",
            moves=f"{group}-moves",
            output=settings.output or settings.recommendations_topic + suffix,
            dead_letters=settings.dead_letters_topic + suffix,
        )

    @property
    def learner_group(self) -> str:
        return f"{self.group}-learner"

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.clicks, self.purchases, self.items)))

    @property
    def worker_reads(self) -> tuple[str, ...]:
        return *self.sources, self.rules, self.moves

    @property
    def worker_topics(self) -> tuple[str, ...]:
        return *self.worker_reads, self.erasures, self.control, self.changelog, self.output, self.dead_letters

    def partitions(self, topic: str, lanes: int) -> int:
        return 1 if topic in (self.rules, self.erasures, self.control, self.dead_letters) else lanes

    def config(self, topic: str) -> dict[str, str]:
        if topic in (self.items, self.rules, self.erasures, self.control, self.changelog, self.output):
            return COMPACTED
        return SHORT_LIVED if topic in (self.moves, self.dead_letters) else {}


class Topic(NamedTuple):
    id: str  # A topic that is deleted and made again gets a new one.
    partitions: int


Layout = dict[str, Topic]


@lru_cache(1 << 17)
def _key_hash(key: str) -> int:
    return murmur2(key.encode()) & 0x7FFFFFFF


def partition_of(key: str, partitions: int) -> int:
    """Where Kafka's Java producer would send this key."""
    return _key_hash(key) % partitions


def partitions_of(layout: Layout, topics: Iterable[str]) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for topic in topics if topic in layout for n in range(layout[topic].partitions)]


def describe(admin: KafkaAdminClient, topics: Iterable[str]) -> Layout:
    """Those of the topics that exist."""
    layout = {}
    for topic in admin.describe_topics(list(topics)):
        if topic["error_code"] == TopicAuthorizationFailedError.errno:
            raise SidecartError(f"this Kafka user may not describe the topic {topic['name']}")
        if topic["partitions"]:
            layout[topic["name"]] = Topic(str(topic.get("topic_id")), len(topic["partitions"]))
    return layout


def ensure(admin: KafkaAdminClient, settings: Settings, topics: Iterable[str]) -> Layout:
    """Create the topics that are missing. Where all exist and are right, this needs no right but Describe."""
    names, topics = Names.of(settings), list(topics)
    layout = describe(admin, topics)
    # Shoppers are split as the clicks are, so that a Java-keyed click needs no moving. The split never changes.
    lanes = next((layout[t].partitions for t in (names.changelog, names.moves, names.clicks) if t in layout), None)
    missing = {
        topic: {
            "num_partitions": names.partitions(topic, lanes or settings.partitions),
            "replication_factor": settings.replicas,
            "configs": names.config(topic),
        }
        for topic in topics
        if topic not in layout
    }
    for topic in layout:
        if names.config(topic) is COMPACTED:
            _keep_compacted(admin, topic, vital=topic in (names.changelog, names.erasures, names.control))
    if not missing:
        return layout
    for result in admin.create_topics(missing, raise_errors=False)["topics"]:
        if result["error_code"] not in (0, TopicAlreadyExistsError.errno):
            cause = result["error_message"] or for_code(result["error_code"]).message
            raise SidecartError(
                f"can't create the topic {result['name']} ({cause}): `sidecart topics` lists what to create beforehand"
            )
    admin.wait_for_topics(list(missing))
    return describe(admin, topics)


def _keep_compacted(admin: KafkaAdminClient, topic: str, vital: bool) -> None:
    """A client that names a missing topic has the broker create it with the default policy, which deletes by age."""
    try:
        described = admin.describe_configs([ConfigResource("TOPIC", topic, ["cleanup.policy"])], config_filter="all")
        policy = described["topic"][topic].get("cleanup.policy")
        if not policy or policy["value"] == "compact":
            return
        if policy["config_source"] != "DYNAMIC_TOPIC_CONFIG":
            outcome = admin.alter_configs([ConfigResource("TOPIC", topic, COMPACTED)])
            if outcome["topic"][topic] == "OK":
                return
    except AuthorizationError:
        return
    problem = f"the topic {topic} drops records by age: set its cleanup.policy to compact"
    if vital:
        raise SidecartError(problem)
    log.warning(problem)
