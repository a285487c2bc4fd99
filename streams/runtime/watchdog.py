"""Ends a process that is stuck. It is a thread, so it works when the event loop does not."""

import os
import sys
import threading
import time

TICK_SECONDS = 0.25


class Watchdog:
    def __init__(self, patience: float) -> None:
        self.suspicion = "it has not joined its consumer group"
        self._patience, self._silence = patience, 0.0
        self._stopped = threading.Event()

    def __enter__(self) -> "Watchdog":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def beat(self) -> None:
        """There was progress, or there is nothing to do."""
        self._silence = 0.0

    def _watch(self) -> None:
        # Ticks are counted, not the clock, so that a process which was paused gets time to catch up.
        while not self._stopped.is_set():
            time.sleep(TICK_SECONDS)
            self._silence += TICK_SECONDS
            if self._silence > self._patience:
                print(f"sidecart: no progress for {self._patience:g} s: {self.suspicion}", file=sys.stderr, flush=True)
                os._exit(1)
