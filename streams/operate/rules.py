"""The rules topic."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

import msgspec
from kafka import KafkaProducer

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.client import administer, blocking_connection
from sidecart.streams.kafka.reader import scan_topic
from sidecart.streams.kafka.rules import TopicRules
from sidecart.streams.kafka.topics import Names, describe, ensure
from sidecart.streams.merchandising.rules import AnyRule, Experiment, Placement, check_together, read_rules
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore


def topic_rules(settings: Settings) -> dict[str, tuple[AnyRule, int]]:
    """Each rule with the time at which it was last set."""

    async def gather() -> dict[str, tuple[AnyRule, int]]:
        rules = TopicRules()
        async for record in scan_topic(settings, Names.of(settings).rules):
            rules.apply(record)
        return rules.in_force()

    return asyncio.run(gather())


def file_rules(settings: Settings) -> dict[str, tuple[AnyRule, int | None]]:
    """As `topic_rules`, from the settings' file, which does not say when a rule was set."""
    return {rule.id: (rule, None) for rule in read_rules(Path(settings.rules))} if settings.rules else {}


def rules_in_force(settings: Settings) -> dict[str, tuple[AnyRule, int | None]]:
    """Those that a worker with these settings has: the file's, and over them the topic's."""
    with administer(settings) as admin:
        has_topic = bool(describe(admin, [Names.of(settings).rules]))
    return {**file_rules(settings), **(topic_rules(settings) if has_topic else {})}


def change_rules(
    settings: Settings,
    changes: Mapping[str, AnyRule | None],
    replace: bool = False,
    review: Callable[[Mapping[str, AnyRule | None]], None] = lambda _: None,
    dry_run: bool = False,
) -> int:
    """Set these rules, or with None delete them, and count what changed. `replace` deletes all others.

    `review` is shown what is about to change, and can stop that by raising.
    """
    names = Names.of(settings)
    topic = names.rules
    with administer(settings) as admin:
        ensure(admin, settings, [topic])
        before = {rule_id: rule for rule_id, (rule, _) in topic_rules(settings).items()}
        if unknown := [rule_id for rule_id, rule in changes.items() if rule is None and rule_id not in before]:
            raise SidecartError(f"there is no rule {unknown[0]}")
        after = {**(dict.fromkeys(before) if replace else before), **changes}
        check_together(filter(None, after.values()))
        # An unchanged rule is not sent again, since an experiment is counted from when it was set.
        changed = {rule_id: rule for rule_id, rule in after.items() if rule != before.get(rule_id)}
        review(changed)
        if dry_run:
            return len(changed)
        # Workers would create these too, but could only log a refusal. The changelog gives their partition count.
        streamed = [names.placement(rule.id) for rule in changed.values() if isinstance(rule, Placement) and rule.on]
        if streamed and describe(admin, [names.changelog]):
            ensure(admin, settings, [*streamed, names.changelog])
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
