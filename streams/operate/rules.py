"""The rules topic."""

import asyncio
from collections.abc import Mapping
from contextlib import closing

import msgspec
from kafka import KafkaProducer

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.client import administer, blocking_connection
from sidecart.streams.kafka.reader import scan_topic
from sidecart.streams.kafka.rules import TopicRules
from sidecart.streams.kafka.topics import Names, ensure
from sidecart.streams.merchandising.rules import AnyRule, Experiment, check_together
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore


def current_rules(settings: Settings) -> dict[str, tuple[AnyRule, int]]:
    """Each rule with the time at which it was last set."""

    async def gather() -> dict[str, tuple[AnyRule, int]]:
        rules = TopicRules()
        async for record in scan_topic(settings, Names.of(settings).rules):
            rules.apply(record)
        return rules.in_force()

    return asyncio.run(gather())


def change_rules(settings: Settings, changes: Mapping[str, AnyRule | None], replace: bool = False) -> int:
    """Set these rules, or with None delete them, and count what changed. `replace` deletes all others."""
    topic = Names.of(settings).rules
    with administer(settings) as admin:
        ensure(admin, settings, [topic])
        before = {rule_id: rule for rule_id, (rule, _) in current_rules(settings).items()}
        if unknown := [rule_id for rule_id, rule in changes.items() if rule is None and rule_id not in before]:
            raise SidecartError(f"there is no rule {unknown[0]}")
        after = {**(dict.fromkeys(before) if replace else before), **changes}
        check_together(filter(None, after.values()))
        # An unchanged rule is not sent again, since an experiment is counted from when it was set.
        changed = {rule_id: rule for rule_id, rule in after.items() if rule != before.get(rule_id)}
        for rule in changed.values():
            if isinstance(rule, Experiment) and (versions := [arm.version for arm in rule.arms if arm.version]):
                store = ModelStore(settings.model)
                for name in versions:
                    store.keep(store.named(name))
        # In one transaction, so that no list is made under half of the change.
        with closing(
            KafkaProducer(**blocking_connection(settings), transactional_id=f"{settings.group}-rules")
        ) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            for rule_id, rule in changed.items():
                producer.send(topic, msgspec.json.encode(rule) if rule else None, rule_id.encode(), partition=0)
            producer.commit_transaction()
    return len(changed)
