"""When a worker's lanes commit: in turns, and in the background.

A commit takes three round trips to the broker, and the CPU to encode every changed shopper. If all lanes stopped for
that together, a tenth of all lists would wait for it. So a quarter of the lanes commit at a time, and the worker goes
on making lists. Those of a lane that is committing are held in its outbox, for its next transaction.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any

from sidecart.streams import monitoring
from sidecart.streams.kafka.positions import Positions
from sidecart.streams.runtime.lane import Lane, PreparedCommit, all_steps

TURNS = 4
MOST_SECONDS_APART = 0.05  # From one turn to the next. That is enough for a commit to end.


class CommitTurns:
    """At most one commit is under way, of one or more lanes. `confirm` raises if positions must not be stored."""

    def __init__(self, seconds: float, confirm: Callable[[Positions], Coroutine[Any, Any, None]]) -> None:
        self._seconds, self._confirm = seconds, confirm
        self._due_at: list[float] = []  # For each turn.
        self._task: asyncio.Task[None] | None = None
        self._begun = 0.0

    @property
    def under_way(self) -> bool:
        return self._task is not None

    async def take_due(self) -> list[int]:
        """The turns that have come, if the last commit has ended. This raises whatever that commit raised.

        It waits for a commit that has taken a whole interval, so that held lists can't pile up without limit.
        """
        if self._task and not self._task.done() and time.monotonic() < self._begun + self._seconds:
            return []
        await self.wait()
        now = time.monotonic()
        if not self._due_at:
            apart = min(self._seconds / TURNS, MOST_SECONDS_APART)
            self._due_at = [now + self._seconds - turn * apart for turn in range(TURNS)]
            return list(range(TURNS))
        due = [turn for turn, at in enumerate(self._due_at) if at <= now]
        for turn in due:  # By whole intervals, so that turns which fell together in a backlog part again.
            self._due_at[turn] += self._seconds * (1 + (now - self._due_at[turn]) // self._seconds)
        return due

    def begin(self, lanes: Iterable[Lane]) -> None:
        """Commit these lanes as they are at this moment. No commit may be under way."""
        assert not self.under_way
        self._begun = time.monotonic()
        if prepared := {lane: commit for lane in lanes if (commit := lane.prepare_commit())}:
            self._task = asyncio.create_task(self._finish(prepared))

    async def wait(self) -> None:
        """Until the commit that is under way has ended. One that failed raises here until `abandon` is called."""
        if self._task:
            await self._task
            self._task = None

    async def abandon(self) -> None:
        """Stop at once. Kafka may or may not have taken the commit, which the lane's next owner finds out."""
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _finish(self, prepared: dict[Lane, PreparedCommit]) -> None:
        reached = {tp: offset for commit in prepared.values() for tp, offset in commit.positions.items()}
        confirmed = asyncio.create_task(self._confirm(reached))
        await all_steps(confirmed, *(lane.finish_commit(commit, confirmed) for lane, commit in prepared.items()))
        monitoring.COMMIT_SECONDS.observe(time.monotonic() - self._begun)


def lanes_of(turns: Iterable[int], lanes: Mapping[int, Lane]) -> list[Lane]:
    """The first turn has the lane with the lowest number."""
    numbers = sorted(lanes)
    return [lanes[number] for turn in turns for number in numbers[turn::TURNS]]
