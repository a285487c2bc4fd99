"""The rules that the rules topic holds.

A record that can't be read leaves the rule with that id as it was. But compaction would keep the bad record and drop
the good one, so a worker writes the good one back under another key, naming the bad record that it stands in for.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from sidecart.streams.kafka.records import KEPT_RULE, Record, read_rule, rule_id_of
from sidecart.streams.kafka.statements import Statement, statement
from sidecart.streams.merchandising.rules import AnyRule, BadRule


class KeptRule(Struct):
    refused: Statement[str]  # The value is the rule's id.
    rule: Statement[AnyRule | None]


class TopicRules:
    def __init__(self) -> None:
        self._latest: dict[str, Statement[AnyRule | None]] = {}
        self._refused: dict[str, Statement[str]] = {}  # By rule id, for as long as no kept rule has been read for it.
        self._saving: set[Statement[str]] = set()

    def apply(self, record: Record) -> None:
        if record.key and record.key.endswith(KEPT_RULE):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Somebody else's record.
                self._take_kept(msgspec.json.decode(record.value or b"", type=KeptRule))
            return
        try:
            rule_id, rule = read_rule(record)
        except BadRule:  # The lane that has this partition writes the dead letter.
            with suppress(BadRule):
                rule_id = rule_id_of(record)
                self._refused[rule_id] = statement(record, rule_id)
        else:
            self._take(rule_id, statement(record, rule))

    def in_force(self) -> dict[str, tuple[AnyRule, int]]:
        """Each rule with the time at which it was last set."""
        return {rule_id: (stated.value, stated.timestamp) for rule_id, stated in self._latest.items() if stated.value}

    def take_unsaved(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Partitions, keys and values for the rules topic. If they are not committed, call `save_failed`."""
        for rule_id, refused in self._refused.items():
            rule = self._latest.get(rule_id)
            if rule and rule.value and refused.supersedes(rule) and refused not in self._saving:
                self._saving.add(refused)
                yield refused.partition, rule_id.encode() + KEPT_RULE, msgspec.json.encode(KeptRule(refused, rule))

    def save_failed(self) -> None:
        self._saving.clear()

    def _take_kept(self, kept: KeptRule) -> None:
        """It counts only while the bad record is there: a later rule or tombstone ends both."""
        if self._refused.get(rule_id := kept.refused.value) == kept.refused:
            del self._refused[rule_id]
            self._take(rule_id, kept.rule)

    def _take(self, rule_id: str, stated: Statement[AnyRule | None]) -> None:
        if rule_id not in self._latest or stated.supersedes(self._latest[rule_id]):
            self._latest[rule_id] = stated
