"""The running experiment's results, from the source topics."""

import logging
from pathlib import Path

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.history import event_partitions, events_from
from sidecart.streams.kafka.topics import Names
from sidecart.streams.merchandising.results import ArmResult, Results
from sidecart.streams.merchandising.rules import Experiment, read_rules
from sidecart.streams.operate.rules import current_rules
from sidecart.streams.runtime.control import current_control
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)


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
    with administer(settings) as admin:
        partitions = event_partitions(settings, topics.describe(admin, Names.of(settings).sources))
        starts, quarantines = positions.at_time(admin, partitions, start), current_control(admin, settings).quarantines
        if any(0 < first == starts[tp] for tp, first in positions.beginnings(admin, partitions).items()):
            log.warning(
                "Kafka may have dropped the experiment's first events: these results are for those that it holds"
            )
    results = Results(experiment)
    for _, event in events_from(settings, starts, lambda: None):
        if not any(quarantine.covers(event.fact, [event.user_id]) for quarantine in quarantines):
            results.count(event)
    return experiment, results.by_arm()
