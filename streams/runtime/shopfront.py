"""A list maker that is kept current: with the whole catalogue, the rules, and the released model version."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from aiokafka import ConsumerRecord

from sidecart.models.shop import Product
from sidecart.streams import monitoring
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.follower import Follower
from sidecart.streams.kafka.records import read_item, read_rule
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.merchandising.rules import AnyRule, BadRule, check_one_experiment, read_rules
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import Route, route_to_released, routes_for_arms
from sidecart.streams.store.versions import ModelStore, Version

log = logging.getLogger(__name__)

MODEL_POLL_SECONDS = 0.25
MODEL_POLLS_PER_LISTING = 120


class Shopfront:
    def __init__(self, settings: Settings, layout: Callable[[], Layout]) -> None:
        self._settings, self._names = settings, Names.of(settings)
        self.lists = ListMaker(settings.count, settings.repeats)
        self.sold_out: set[str] = set()  # Since the owner last emptied it.
        self._store = ModelStore(settings.model)
        self.version: Version | None = None
        self._upgrade(route_to_released(self._store, name=settings.version))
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
        return [self._follower.run(), *(() if frozen else [self._follow_model()])]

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

    def _upgrade(self, route: Route | None) -> None:
        if route and route.version != self.version:
            self.lists.upgrade(route.version.name, route.patches)
            self.version = route.version
            monitoring.note_model(route.version.number, route.version.created)

    def _next_route(self, relist: bool) -> Route | None:
        (self._store.relist if relist else self._store.poll)()
        route = route_to_released(self._store, self.version)
        self.lists.shelf.recommender.prepare(route.patches if route else ())
        return route

    async def _follow_model(self) -> None:
        """Versions are read and verified in a thread, and swapped in between two batches."""
        complaint = ""
        for polls in count(1):
            await asyncio.sleep(MODEL_POLL_SECONDS)
            try:
                self._upgrade(await asyncio.to_thread(self._next_route, polls % MODEL_POLLS_PER_LISTING == 0))
            except (OSError, SidecartError) as error:
                if complaint != (complaint := str(error)):
                    log.error("staying on model %s: %s", self.lists.version, error)
