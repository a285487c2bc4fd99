"""Going through all the shoppers of a lane, a few at a time, while the lane goes on answering events."""

import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecart.streams.engine.intake import Intake
from sidecart.streams.engine.quarantine import Quarantine, holds
from sidecart.streams.events.facts import Alias, RepartitionRecord
from sidecart.streams.runtime.table import ShopperTable


class Review(Struct, frozen=True, array_like=True):
    """It is committed with the shoppers that it has changed, so the lane's next owner carries on from there."""

    quarantines: tuple[Quarantine, ...] = ()  # Those that the lane applies to events as they come.
    changed: tuple[Quarantine, ...] = ()  # Added or lifted, and not yet carried out for every shopper.
    relinking: bool = False  # For state from Sidecart 0.1, where a shopper kept only their last 100 aliases.
    next_key: bytes = b""

    @property
    def under_way(self) -> bool:
        return bool(self.changed) or self.relinking

    def under(self, quarantines: Sequence[Quarantine]) -> "Review":
        """If these differ from the lane's, the review starts from the first shopper."""
        if not (news := set(quarantines) ^ set(self.quarantines)):
            return self
        return Review(tuple(quarantines), tuple(sorted({*self.changed, *news})), self.relinking)

    def advanced(self, shoppers: ShopperTable, intake: Intake, seconds: float) -> "Review":
        """Review shoppers for about this long. The table must have no changes that are not yet written."""
        deadline = time.monotonic() + seconds
        for key, stored in shoppers.stored(self.next_key):
            if time.monotonic() > deadline and key != self.next_key:
                return replace(self, next_key=key)
            if stored.merged:
                if self.relinking:
                    intake.send(RepartitionRecord(stored.merged.into, (Alias(stored.merged.ts, stored.user_id),)))
            elif self.changed and any(holds(self.changed, stored, f) for f in (*stored.facts(), *stored.archived())):
                intake.review(shoppers.find(stored.user_id))
        return Review(self.quarantines)
