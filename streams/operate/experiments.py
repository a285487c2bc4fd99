"""The running experiment's results, from the source topics."""

import asyncio
from contextlib import suppress
from pathlib import Path

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.reader import read
from sidecart.streams.kafka.records import read_events
from sidecart.streams.merchandising.results import ArmResult, Results
from sidecart.streams.merchandising.rules import Experiment, read_rules
from sidecart.streams.operate.rules import current_rules
from sidecart.streams.settings import Settings


def experiment_results(settings: Settings, since: int | None) -> tuple[Experiment, list[ArmResult]]:
    """Without `since`, from when the experiment was set: a file does not say, so there it must be given."""
    in_file = {rule.id: (rule, None) for rule in read_rules(Path(settings.rules))} if settings.rules else {}
    rules = {**in_file, **current_rules(settings)}
    found = [(rule, began) for _, (rule, began) in sorted(rules.items()) if isinstance(rule, Experiment)]
    if not found:
        raise SidecartError("no experiment is among the rules")
    experiment, began = found[0]
    if (start := began if since is None else since) is None:
        raise SidecartError("the experiment is in a file, so say when it began with --from")
    sources = settings.clicks_topic, settings.purchases_topic
    with administer(settings) as admin:
        starts = positions.at_time(admin, topics.partitions_of(topics.describe(admin, sources), sources), start)
    results = Results(experiment)

    async def gather() -> None:
        async with read(settings, starts, starts) as reader:
            async for records in reader.to_end():
                for record in records:
                    with suppress(BadEvent):
                        for event in read_events(record, settings):
                            results.count(event)

    asyncio.run(gather())
    return experiment, results.by_arm()
