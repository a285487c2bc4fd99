"""An event loop that always ends."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import uvloop

CANCELLATIONS = 20


def run_to_completion(main: Coroutine[Any, Any, None]) -> None:
    """As `asyncio.run`, which would wait for ever on a Faust or aiokafka task that shrugs off one cancellation."""
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        loop.run_until_complete(main)
    finally:
        for _ in range(CANCELLATIONS):
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=0.05))
        asyncio.set_event_loop(None)
        loop.close()
