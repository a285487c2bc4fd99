"""Quarantines: the events of a bad producer, which are set aside until an operator lifts the quarantine."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct
from xxhash import xxh32_hexdigest

from sidecart.models.shop import Click, EngagementFact, Order, RefundFact
from sidecart.streams.engine.codec import shopper_key
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.facts import Fact, ProfileFact

# Merges and erasures say who a shopper is, and are never set aside.
_KINDS: dict[str, tuple[type, ...]] = {"clicks": (Click, ProfileFact), "purchases": (Order, RefundFact, EngagementFact)}
_KINDS["all"] = (*_KINDS["clicks"], *_KINDS["purchases"])


class Quarantine(Struct, frozen=True, order=True):
    """The events with `since <= ts < until` that meet every other condition given."""

    since: int
    until: int
    topic: Literal["clicks", "purchases", "all"] = "all"  # The types of event that belong on it.
    shoppers: tuple[str, ...] = ()  # Hashes, so that an erased shopper's id does not live on here.
    items: tuple[str, ...] = ()  # An order with one of them is set aside whole.

    @property
    def id(self) -> str:
        return "q" + xxh32_hexdigest(msgspec.json.encode(self))

    def covers(self, fact: Fact, user_ids: Iterable[str] | None = None) -> bool:
        """For a shopper who goes by these ids or, with None, for some shopper."""
        if not (self.since <= fact.ts < self.until and isinstance(fact, _KINDS[self.topic])):
            return False
        if self.items and not any(item in self.items for item in _items_of(fact)):
            return False
        return not self.shoppers or user_ids is None or any(shopper_hash(id_) in self.shoppers for id_ in user_ids)


def shopper_hash(user_id: str) -> str:
    return shopper_key(user_id).hex()


def holds(quarantines: Iterable[Quarantine], shopper: Shopper, fact: Fact) -> bool:
    """Whether any of them covers this event of the shopper's, under their own id or one that was merged into it."""
    return any(
        quarantine.covers(fact) and quarantine.covers(fact, [shopper.user_id, *(a.user_id for a in shopper.aliases)])
        for quarantine in quarantines
    )


def _items_of(fact: Fact) -> tuple[str, ...]:
    if isinstance(fact, Order | RefundFact):
        return fact.items
    return (fact.item_id,) if isinstance(fact, Click | EngagementFact) else ()
