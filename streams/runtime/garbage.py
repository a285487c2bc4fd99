"""Collecting a worker's garbage in short steps.

Python collects once allocations exceed frees by some number. Events replace a shopper's objects and add few, so that
seldom happens, and then it takes tens of milliseconds to go through all that is new since the last time.
"""

import gc
import time

FULL_SECONDS = 6 * 3600  # A full collection holds lists up for a moment, and finds little, since events make no cycles.


class GarbageCollector:
    def __init__(self) -> None:
        self._full_due = time.monotonic() + FULL_SECONDS

    def step(self) -> None:
        """To be called several times a second. Python then seldom starts a collection of its own."""
        if time.monotonic() < self._full_due:
            gc.collect(1)
        else:
            self.collect_all()

    def collect_all(self) -> None:
        gc.collect()
        self._full_due = time.monotonic() + FULL_SECONDS
