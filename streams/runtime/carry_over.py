"""Giving a new run, or one that was stopped for longer than Kafka's retention, every shopper's earlier events."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from itertools import islice
from pathlib import Path

from sidecart.streams.events.facts import Event
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.runtime.control import Ask, Control
from sidecart.streams.runtime.runs import live_run
from sidecart.streams.runtime.state_copy import StateCopy, scratch_db
from sidecart.streams.settings import Settings

log = logging.getLogger(__name__)

BATCH = 20_000  # Events in one commit.


async def older_events(
    settings: Settings, ask: Ask, control: Control, beginnings: Positions, on_progress: Callable[[], None]
) -> AsyncGenerator[list[Event], None]:
    """In batches, the events that another run has stored, except those that reading from `beginnings` will bring."""
    if (source := await ask(live_run, settings, control, settings.run or "")) is None:
        return
    with scratch_db(Path(settings.state) / "carried-over") as db:
        copy, count = StateCopy(settings, db, on_progress), 0
        await ask(copy.fill, source)
        events = (Event(shopper.user_id, fact) for shopper, facts in copy.events_before(beginnings) for fact in facts)
        while batch := await asyncio.to_thread(lambda: list(islice(events, BATCH))):
            count += len(batch)
            yield batch
    if count:
        log.info("carried over %d events from the run %s", count, source or "without a name")
