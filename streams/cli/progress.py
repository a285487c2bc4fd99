"""Showing how much is left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TaskID

LOG_SECONDS = 2


@contextmanager
def countdown(unit: str = "records") -> Iterator[Callable[[str, int], None]]:
    """Gives a function to tell each stage's remaining count to. A terminal gets bars, and a log gets lines."""
    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    totals: dict[str, int] = {}
    logged = 0.0

    def update(stage: str, left: int) -> None:
        nonlocal logged
        if stage not in tasks:
            tasks[stage], totals[stage] = bars.add_task(stage), left
        total = totals[stage] = max(totals[stage], left, 1)
        bars.update(tasks[stage], total=total, completed=total - left)
        if bars.disable and (not left or time.monotonic() > logged + LOG_SECONDS):
            console.print(f"{stage}: {1 - left / total:.0%}, {left} {unit} left")
            logged = time.monotonic()

    with Progress(console=console, disable=not console.is_terminal) as bars:
        yield update
