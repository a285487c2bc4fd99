"""Adding and lifting quarantines. Workers follow the control topic; the model is taken back here."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

from kafka import KafkaAdminClient
from msgspec.structs import replace

from sidecart.streams.engine.quarantine import Quarantine, shopper_hash
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import topics
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.topics import Names
from sidecart.streams.runtime.control import current_control, write_control
from sidecart.streams.runtime.rewind import Rewound, rewind
from sidecart.streams.runtime.runs import live_run
from sidecart.streams.runtime.state_copy import StateCopy, scratch_db
from sidecart.streams.settings import Settings

MOST_IDS = 1000  # Of shoppers, and of items: every model version and every commit carries them.


def in_force(settings: Settings) -> tuple[Quarantine, ...]:
    with administer(settings) as admin:
        return current_control(admin, settings).quarantines


def add(settings: Settings, quarantine: Quarantine, user_ids: Collection[str]) -> Quarantine:
    """Each of `user_ids` stands for a whole shopper, with every id that has been merged with it."""
    if quarantine.since >= quarantine.until:
        raise SidecartError("--from must be before --until")
    if max(len(user_ids), len(quarantine.items)) > MOST_IDS:
        raise SidecartError(f"a quarantine can name {MOST_IDS:,} shoppers and as many items: leave out the filter")
    with administer(settings) as admin:
        topics.ensure(admin, settings, [Names.of(settings).control])
        if user_ids:
            hashes = map(shopper_hash, _with_merged_ids(admin, settings, user_ids))
            quarantine = replace(quarantine, shoppers=tuple(sorted(hashes)))
    write_control(settings, {f"quarantine/{quarantine.id}": quarantine})
    return quarantine


def lift(settings: Settings, quarantine_id: str) -> None:
    if quarantine_id not in (quarantine.id for quarantine in in_force(settings)):
        raise SidecartError(f"there is no quarantine {quarantine_id}: see `sidecart quarantine list`")
    write_control(settings, {f"quarantine/{quarantine_id}": None})


def rewind_model(settings: Settings) -> Rewound | None:
    """A learner does the same when it notices the change. This is for when none is running."""
    with administer(settings) as admin, TemporaryDirectory(prefix="sidecart-") as folder:
        return rewind(admin, settings, current_control(admin, settings), Path(folder) / "state", lambda: None)


def _with_merged_ids(admin: KafkaAdminClient, settings: Settings, user_ids: Collection[str]) -> set[str]:
    with TemporaryDirectory(prefix="sidecart-") as folder, scratch_db(Path(folder) / "state") as db:
        copy = StateCopy(settings, db, lambda: None)
        copy.fill(admin, live_run(admin, settings, current_control(admin, settings)))
        found: set[str] = set()
        for user_id in user_ids:
            shopper, chain = copy.shoppers.peek(user_id), {user_id}
            while shopper.merged and shopper.merged.into not in chain:
                chain.add(shopper.merged.into)
                shopper = copy.shoppers.peek(shopper.merged.into)
            found |= {*chain, *copy.ids_of(shopper)}
        return found
