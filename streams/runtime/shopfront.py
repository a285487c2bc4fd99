"""A list maker that is kept current: with the whole catalogue, the rules, and the released model version."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiokafka import ConsumerRecord

from sidecart.models.shop import Product
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.follower import Follower
from sidecart.streams.kafka.records import read_item, read_rule
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.merchandising.rules import AnyRule, BadRule, check_one_experiment, read_rules
from sidecart.streams.runtime.model_follower import ModelFollower
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import routes_for_arms

log = logging.getLogger(__name__)


class Shopfront:
    def __init__(self, settings: Settings, layout: Callable[[], Layout]) -> None:
        self._settings, self._names = settings, Names.of(settings)
        self.lists = ListMaker(settings.count, settings.repeats)
        self.sold_out: set[str] = set()  # Since the owner last emptied it.
        self.model = ModelFollower(settings, self.lists)
        self.lists.warm_up()
        self._follower = Follower(settings, (self._names.items, self._names.rules), layout, self._apply)
        # Producers that partition differently put one key in two partitions. There the later timestamp wins.
        self._latest: dict[str, tuple[int, int]] = {}
        self._topic_rules: dict[str, AnyRule] = {}
        self._file_stamp = self._stamp()
        self._file_rules = read_rules(Path(settings.rules)) if settings.rules else []
        self._rules_changed = True
        self._rules_turn = asyncio.Lock()

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        """To be run for as long as lists are made."""
        frozen = self._settings.frozen or self._settings.version
        return [self._follower.run(), *(() if frozen else [self.model.run()])]

    async def sync(self) -> None:
        """Return once every change of stock or rules that was made before this call is in force."""
        await self._follower.sync()
        if (stamp := self._stamp()) != self._file_stamp:
            self._file_stamp = stamp
            try:
                self._file_rules, self._rules_changed = read_rules(Path(self._settings.rules or "")), True
            except BadRule as error:
                log.error("keeping the rules as they were: %s", error)
        async with self._rules_turn:
            if self._rules_changed:
                self._rules_changed = False
                await self._set_rules([*({rule.id: rule for rule in self._file_rules} | self._topic_rules).values()])

    async def _set_rules(self, rules: list[AnyRule]) -> None:
        self.lists.set_rules(rules)
        try:
            # A store of its own, since the other is polled from a thread.
            routes = await asyncio.to_thread(
                routes_for_arms, self._settings.model, self.lists.experiment, set(self.lists.fixed)
            )
            for route in routes:
                self.lists.fix(route.version.name, route.patches)
            check_one_experiment(rules)
        except (OSError, SidecartError) as error:
            log.error("the experiment is not running as written: %s", error)

    def _stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            if self._settings.rules:
                found = Path(self._settings.rules).stat()
                return found.st_mtime_ns, found.st_size, found.st_ino
        return None

    def _apply(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            with suppress(SidecartError):  # The lane that has this partition writes the dead letter.
                if record.topic == self._names.rules:
                    rule_id, rule = read_rule(record)
                    self._topic_rules.pop(rule_id, None)
                    self._topic_rules |= {rule_id: rule} if rule else {}
                    self._rules_changed = True
                else:
                    self._stock(record)

    def _stock(self, record: ConsumerRecord) -> None:
        entry = read_item(record, self._settings)
        partition, timestamp = self._latest.get(entry.item_id, (record.partition, 0))
        if partition == record.partition or timestamp <= record.timestamp:
            self._latest[entry.item_id] = record.partition, record.timestamp
            was_in_stock = self.lists.in_stock(entry.item_id)
            self.lists.stock(entry.item_id, entry if isinstance(entry, Product) else None)
            if was_in_stock and not self.lists.in_stock(entry.item_id):
                self.sold_out.add(entry.item_id)
