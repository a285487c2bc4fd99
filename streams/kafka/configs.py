"""The settings of topics that exist already: reading them, and putting right those that Sidecart relies on."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from sidecart.streams.errors import SidecartError

log = logging.getLogger(__name__)

POLICY, MIN_LAG, MAX_LAG = "cleanup.policy", "min.compaction.lag.ms", "max.compaction.lag.ms"
MAX_BYTES = "max.message.bytes"
NO_LIMIT = str(2**63 - 1)
RISKS = {
    POLICY: "drops records by age",
    MIN_LAG: "may drop a record for a later stock update or a bad record, before a worker has saved it",
    MAX_LAG: "may keep an erased shopper's records for good",
}


class TopicConfig(NamedTuple):
    values: dict[str, str]
    chosen: set[str]  # The keys that were set for this topic, and are not the broker's defaults.


def read_configs(admin: KafkaAdminClient, topics: Iterable[str]) -> dict[str, TopicConfig]:
    """Topics on which the user lacks DescribeConfigs are left out."""
    resources = [ConfigResource("TOPIC", topic, [*RISKS, MAX_BYTES]) for topic in topics]
    described = admin.describe_configs(resources, config_filter="all")["topic"] if resources else {}
    return {
        topic: TopicConfig(
            {key: entry["value"] for key, entry in entries.items()},
            {key for key, entry in entries.items() if entry["config_source"] == "DYNAMIC_TOPIC_CONFIG"},
        )
        for topic, entries in described.items()
        if POLICY in entries
    }


def keep_compacted(
    admin: KafkaAdminClient,
    topic: str,
    config: TopicConfig,
    wanted: dict[str, str],
    vital: bool,
    is_foreign: Callable[[], bool],
) -> None:
    """A client that names a missing topic has the broker create it with defaults, which delete by age.

    Such defaults are replaced. What an operator chose is left, and so is a topic that holds another application's data.
    """
    faults = _faults(config, wanted)
    if not faults:
        return
    foreign = is_foreign()
    if foreign and POLICY in faults:
        raise SidecartError(
            f"the topic {topic} holds records that are not Sidecart's, and was left as it is: name another topic in "
            "the settings (items_topic, rules_topic or recommendations_topic), or set its cleanup.policy to compact"
        )
    fixes = {key: value for key, value in faults.items() if key not in config.chosen and not foreign}
    if POLICY in fixes:
        fixes = {key: value for key, value in wanted.items() if key not in RISKS and key not in config.chosen} | fixes
    if fixes and admin.alter_configs([ConfigResource("TOPIC", topic, fixes)])["topic"][topic] == "OK":
        log.info("set %s on the topic %s", ", ".join(f"{key}={value}" for key, value in fixes.items()), topic)
        faults = {key: value for key, value in faults.items() if key not in fixes}
    for key, value in faults.items():
        problem = f"the topic {topic} {RISKS[key]}: set its {key} to {value}"
        if vital and key == POLICY:
            raise SidecartError(problem)
        log.warning(problem)


def _faults(config: TopicConfig, wanted: dict[str, str]) -> dict[str, str]:
    """The settings that put something at risk, each with its right value."""
    values, faults = config.values, {}
    if values[POLICY] != wanted[POLICY]:
        faults[POLICY] = wanted[POLICY]
    if MAX_LAG in wanted and values.get(MAX_LAG) == NO_LIMIT:
        faults[MAX_LAG] = wanted[MAX_LAG]
    if MIN_LAG in wanted and values.get(MIN_LAG) == "0":  # Kafka refuses a minimum above the maximum.
        faults[MIN_LAG] = min(wanted[MIN_LAG], values.get(MAX_LAG, NO_LIMIT), key=int)
    return faults
