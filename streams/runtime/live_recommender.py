"""A list maker that is kept current: with the whole catalogue, the rules, and the released model version."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError

from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.catalogue import LiveCatalogue
from sidecart.streams.kafka.follower import Follower
from sidecart.streams.kafka.forwarding import ForwardedItems
from sidecart.streams.kafka.rules import TopicRules
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.merchandising.rules import AnyRule, BadRule, check_together, read_rules
from sidecart.streams.runtime.model_follower import ModelFollower
from sidecart.streams.settings import Settings
from sidecart.streams.store.loading import routes_for_arms
from sidecart.streams.wall_clock import now_ms

log = logging.getLogger(__name__)

WATCH_SECONDS, RETRY_SECONDS = 0.25, 5.0
SAVED_AT_ONCE = 5000  # Items in one commit.


class Revision(NamedTuple):
    """What has changed in a way that may forbid something on a list that was made before."""

    items: set[str]
    rules: bool


class LiveRecommender:
    def __init__(self, settings: Settings, layout: Callable[[], Layout]) -> None:
        self._settings, self._names = settings, Names.of(settings)
        self.lists = ListMaker(settings.count, settings.repeats, settings.intent)
        self._catalogue = LiveCatalogue(settings)
        self._revision, self._period = Revision(set(), False), 0
        self.model = ModelFollower(settings, self.lists)
        self.lists.warm_up()
        topics = *self._catalogue.topics, self._names.rules
        self._follower = Follower(settings, topics, layout, self._apply, on_reset=self._reset)
        self._topic_rules = TopicRules()
        self._file_stamp = self._stamp()
        self._file_rules = read_rules(Path(settings.rules)) if settings.rules else []
        self._rules_changed = True
        self._rules_turn = asyncio.Lock()
        self._arms_trouble: str | None = None

    @property
    def forwarded_items(self) -> ForwardedItems:
        return self._catalogue.forwarded

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        """To be run for as long as lists are made."""
        frozen = self._settings.frozen or self._settings.version
        return [self._follower.run(), self._watch_rules(), self._watch_arms(), *(() if frozen else [self.model.run()])]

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
                rules = {rule.id: rule for rule in self._file_rules}
                rules |= {rule_id: rule for rule_id, (rule, _) in self._topic_rules.in_force().items()}
                await self._set_rules(list(rules.values()))

    def take_unsaved(self) -> Iterator[tuple[str, int, bytes, bytes]]:
        """Records that keep items and rules safe from compaction, each with its topic and partition.

        One worker commits them, and calls `save_failed` if it could not.
        """
        yield from ((self._names.catalogue, 0, *record) for record in self._catalogue.take_unsaved(SAVED_AT_ONCE))
        yield from ((self._names.rules, *record) for record in self._topic_rules.take_unsaved())

    def save_failed(self) -> None:
        self._catalogue.save_failed()
        self._topic_rules.save_failed()

    def take_revision(self) -> Revision:
        """Since the last call. A rule that starts or ends counts as a change of rules."""
        revision, self._revision = self._revision, Revision(set(), False)
        before, self._period = self._period, self.lists.policies.period(now_ms())
        return revision if self._period == before else revision._replace(rules=True)

    async def _watch_rules(self) -> None:
        """So that a change reaches stored lists while no event comes. `sync` keeps half a transaction out of force."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if self._rules_changed or self._stamp() != self._file_stamp:
                with suppress(KafkaError):
                    await self.sync()

    async def _watch_arms(self) -> None:
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            if self._arms_trouble:
                await self._load_arms()

    async def _set_rules(self, rules: list[AnyRule]) -> None:
        self.lists.set_rules(rules)
        self._revision = self._revision._replace(rules=True)
        await self._load_arms()
        try:
            check_together(rules)
        except BadRule as error:
            log.error("the rules do not hold as written: %s", error)

    async def _load_arms(self) -> None:
        """The versions that the experiment names. If the store is away, they are tried again until it is back."""
        try:
            # A store of its own, since the other is polled from a thread.
            routes = await asyncio.to_thread(
                routes_for_arms, self._settings.model, self.lists.experiment, set(self.lists.fixed)
            )
            for route in routes:
                self.lists.fix(route.version.name, route.patches)
        except (OSError, SidecartError) as error:
            if str(error) != self._arms_trouble:
                log.error("the experiment is not running as written: %s", error)
            self._arms_trouble = str(error)
        else:
            self._arms_trouble = None

    def _stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            if self._settings.rules:
                found = Path(self._settings.rules).stat()
                return found.st_mtime_ns, found.st_size, found.st_ino
        return None

    def _apply(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            if record.topic == self._names.rules:
                self._topic_rules.apply(record)
                self._rules_changed = True
            else:
                self._catalogue.apply(record)
        for item_id, product in self._catalogue.take_changes():
            self.lists.stock(item_id, product)
            if self.lists.has_rules or not self.lists.in_stock(item_id):
                self._revision.items.add(item_id)

    def _reset(self, topic: str) -> None:
        self._catalogue.reset(topic)
        if topic == self._names.rules:
            self._topic_rules, self._rules_changed = TopicRules(), True
