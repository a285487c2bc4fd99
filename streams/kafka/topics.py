"""The topics: their names, their settings, and how the cluster has them laid out."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import attrgetter, itemgetter
from typing import NamedTuple
from uuid import UUID

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.partitioner import murmur2
from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError, TopicAuthorizationFailedError, for_code

from sidecart.models.shop import DAY_MS
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.configs import (
    MAX_BYTES,
    MAX_LAG,
    MIN_LAG,
    POLICY,
    TopicConfig,
    keep_compacted,
    read_configs,
)
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

# The lag limit is what takes an erased shopper's older records off the brokers' disks.
COMPACTED = {POLICY: "compact", MAX_LAG: str(DAY_MS), "segment.bytes": str(128 << 20)}
# An entry or rule must outlast later records of its key until a worker has saved it, even after a long weekend.
COMPACTED_LATE = {
    POLICY: "compact",
    MIN_LAG: str(3 * DAY_MS),
    "segment.ms": str(DAY_MS),
    "segment.bytes": str(128 << 20),
}
# Kafka's usual limit. A cluster may have a lower default, and the largest shopper would not fit in that.
LARGE_RECORDS = {MAX_BYTES: "1048588"}
ASSUMED_MAX_BYTES = 256 << 10  # Where a topic's limit is not known.
SHORT_LIVED = {"retention.ms": str(14 * DAY_MS)}
TABLE = "shoppers"
PLACEMENT = "-placement-"  # Between an output's name and a placement's, in the name of that placement's topic.


class Names(NamedTuple):
    """A replay shares the sources, the rules and the `registers` with the live run, and has the rest to itself."""

    group: str
    clicks: str
    purchases: str
    items: str
    catalogue: str
    rules: str
    erasures: str
    control: str
    changelog: str
    repartition: str  # Records on their way to the lane of their shopper.
    output: str
    dead_letters: str
    shop_topics: tuple[str, ...]  # Further input topics. They are the shop's: Sidecart never creates or alters them.

    @classmethod
    def of(cls, settings: Settings) -> "Names":
        suffix = f"-{settings.run}" if settings.run else ""
        group = settings.group + suffix
        usual = settings.clicks_topic, settings.purchases_topic
        return cls(
            group=group,
            clicks=settings.clicks_topic,
            purchases=settings.purchases_topic,
            # The catalogue is compacted by key, so it can't share a topic with events.
            items=f"{settings.group}-items" if settings.items_topic in usual else settings.items_topic,
            rules=settings.rules_topic,
            catalogue=f"{settings.group}-catalogue",
            erasures=f"{settings.group}-erasures",
            control=f"{settings.group}-control",
            changelog=f"{group}-{TABLE}-changelog",
            repartition=f"{group}-moves",
            output=settings.output or settings.recommendations_topic + suffix,
            dead_letters=settings.dead_letters_topic + suffix,
            shop_topics=tuple(name for name in settings.input.topics if name not in (*usual, settings.items_topic)),
        )

    @property
    def learner_group(self) -> str:
        return f"{self.group}-learner"

    @property
    def event_topics(self) -> tuple[str, ...]:
        """Each may hold any mix of events, and items too, which workers forward to `items`."""
        return tuple(dict.fromkeys((self.clicks, self.purchases, *self.shop_topics)))

    @property
    def sources(self) -> tuple[str, ...]:
        return *self.event_topics, self.items

    @property
    def published_to(self) -> tuple[str, ...]:
        """Where `publish` and the gateway write."""
        return tuple(dict.fromkeys((self.clicks, self.purchases, self.items)))

    @property
    def worker_reads(self) -> tuple[str, ...]:
        return *self.sources, self.rules, self.repartition

    @property
    def registers(self) -> tuple[str, ...]:
        """Sidecart's own compacted topics that all runs share."""
        return self.catalogue, self.erasures, self.control

    @property
    def worker_topics(self) -> tuple[str, ...]:
        return *self.worker_reads, *self.registers, self.changelog, self.output, self.dead_letters

    def placement(self, name: str) -> str:
        """The topic of a streamed placement. It follows the output's name, so a replay has its own."""
        return f"{self.output}{PLACEMENT}{name}"

    def partitions(self, topic: str, lanes: int) -> int:
        return 1 if topic in (self.rules, *self.registers, self.dead_letters) else lanes

    def config(self, topic: str) -> dict[str, str]:
        if topic in (self.items, self.rules):
            return COMPACTED_LATE
        if topic in (self.changelog, self.catalogue):
            return COMPACTED | LARGE_RECORDS
        if topic in (*self.registers, self.output) or topic.startswith(self.placement("")):
            return COMPACTED
        return SHORT_LIVED | LARGE_RECORDS if topic in (self.repartition, self.dead_letters) else {}


@dataclass
class Topic:
    """A topic as it was when it was described. Positions that are taken while it stays equal are offsets of one log."""

    id: str  # A topic that is deleted and made again gets a new one.
    partitions: int
    leader_epochs: tuple[int, ...]  # Of each partition. Kafka raises it with every change of leader.
    max_bytes: int = field(default=ASSUMED_MAX_BYTES, compare=False)  # Of a batch of records.
    latest_timestamp: int = field(default=0, compare=False)  # Among the records read so far; see `truncation`.

    def note_timestamp(self, timestamp: int) -> None:
        self.latest_timestamp = max(self.latest_timestamp, timestamp)

    def note_records(self, records: Iterable[ConsumerRecord]) -> None:
        self.note_timestamp(max(map(attrgetter("timestamp"), records), default=0))


Layout = dict[str, Topic]


@lru_cache(1 << 17)
def _key_hash(key: str | bytes) -> int:
    return murmur2(key.encode() if isinstance(key, str) else key) & 0x7FFFFFFF


def partition_of(key: str | bytes, partitions: int) -> int:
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
            if topic.get("topic_id") in (None, UUID(int=0), str(UUID(int=0))):
                raise SidecartError(
                    f"Kafka gives no id for the topic {topic['name']}, so stored offsets can't be told from those of "
                    "an earlier topic of that name: Sidecart needs Kafka 2.8 or later, with topic ids"
                )
            partitions = sorted(topic["partitions"], key=itemgetter("partition_index"))
            epochs = tuple(partition["leader_epoch"] for partition in partitions)
            layout[topic["name"]] = Topic(str(topic["topic_id"]), len(partitions), epochs)
    return layout


def placement_topics(admin: KafkaAdminClient, output: str) -> dict[str, str]:
    """The topics of this output's placements, present and deleted, by the id of the placement."""
    prefix = output + PLACEMENT
    return {topic.removeprefix(prefix): topic for topic in admin.list_topics() if topic.startswith(prefix)}


def describe_for_writing(admin: KafkaAdminClient, topics: Iterable[str]) -> Layout:
    """As `describe`, with the size of batch that each topic takes."""
    layout = describe(admin, topics)
    for topic, config in read_configs(admin, layout).items():
        layout[topic].max_bytes = int(config.values.get(MAX_BYTES, ASSUMED_MAX_BYTES))
    return layout


def ensure(admin: KafkaAdminClient, settings: Settings, topics: Iterable[str]) -> Layout:
    """Create the topics that are missing. Where all exist and are right, this changes nothing."""
    names, topics = Names.of(settings), list(topics)
    layout = describe(admin, topics)
    # Shoppers are split as the clicks are, so that a Java-keyed click needs no moving. The split never changes.
    models = (names.changelog, names.repartition, names.clicks, *names.shop_topics)
    lanes = next((layout[topic].partitions for topic in models if topic in layout), None)
    if absent := [topic for topic in names.shop_topics if topic in topics and topic not in layout]:
        raise SidecartError(f"Kafka has no topic {', '.join(absent)}, which `topics` in the [input] settings names")
    missing = {
        topic: {
            "num_partitions": names.partitions(topic, lanes or settings.partitions),
            "replication_factor": settings.replicas,
            "configs": names.config(topic),
        }
        for topic in topics
        if topic not in layout
    }
    _check_compacted(admin, settings, layout)
    if not missing:
        return describe_for_writing(admin, topics)
    for result in admin.create_topics(missing, raise_errors=False)["topics"]:
        if result["error_code"] not in (0, TopicAlreadyExistsError.errno):
            cause = result["error_message"] or for_code(result["error_code"]).message
            raise SidecartError(
                f"can't create the topic {result['name']} ({cause}): `sidecart topics` lists what to create beforehand"
            )
    admin.wait_for_topics(list(missing))
    return describe_for_writing(admin, topics)


def _check_compacted(admin: KafkaAdminClient, settings: Settings, layout: Layout) -> None:
    names = Names.of(settings)
    compacted = [topic for topic in layout if POLICY in names.config(topic)]
    configs = read_configs(admin, compacted)
    if unchecked := [topic for topic in compacted if topic not in configs]:
        log.warning(
            "the settings of %s are unchecked, since this Kafka user lacks DescribeConfigs on them: "
            "grant it, or compare them with what `sidecart topics` prints",
            ", ".join(unchecked),
        )
    for topic, config in configs.items():
        if _is_shops_catalogue(settings, topic, config, layout[topic].partitions):
            continue  # Its settings are the shop's affair. Workers save each item, so expiry there loses nothing.
        vital = topic not in (names.items, names.output)  # Expiry there loses nothing that is not kept elsewhere.
        is_foreign = partial(_is_foreign, settings, topic, layout[topic].partitions)
        keep_compacted(admin, topic, config, names.config(topic), vital, is_foreign)


def _is_shops_catalogue(settings: Settings, topic: str, config: TopicConfig, partitions: int) -> bool:
    """Whether `items_topic` names a topic that the shop made for its own records, such as Debezium's."""
    if topic != settings.items_topic or config.values[POLICY] == COMPACTED[POLICY]:
        return False
    from sidecart.streams.kafka.ownership import holds_shops_own_items  # Seldom needed, and slow to import.

    return holds_shops_own_items(settings, topic, partitions)


def _is_foreign(settings: Settings, topic: str, partitions: int) -> bool:
    """Only a topic whose name does not begin with the group's can be another application's by chance."""
    from sidecart.streams.kafka.ownership import holds_foreign_records  # Seldom needed, and slow to import.

    names = Names.of(settings)
    return topic in (names.items, names.rules, names.output) and holds_foreign_records(settings, topic, partitions)
