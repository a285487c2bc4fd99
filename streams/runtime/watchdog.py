"""Ends a process that is stuck. It is a thread, so it works when the event loop does not."""

import os
import sys
import threading
import time

from sidecart.streams.kafka.positions import Positions

TICK_SECONDS = 0.25


class Watchdog:
    def __init__(self, patience: float) -> None:
        self.suspicion = "it has not joined its consumer group"
        self._patience, self._silence = patience, 0.0
        self._positions: Positions = {}
        self._awaited: set[int] = set()
        self._stopped = threading.Event()

    def __enter__(self) -> "Watchdog":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stand_down()

    def stand_down(self) -> None:
        self._stopped.set()

    def beat(self) -> None:
        """There was progress, or there is nothing to do."""
        self._silence = 0.0

    def observe(self, committed: Positions, lags: Positions, lanes: int) -> None:
        """Every lane that has lag must move on, so that a busy lane can't hide a stuck one."""
        lagging = {tp.partition % lanes for tp, lag in lags.items() if lag}
        moved = {tp.partition % lanes for tp, offset in committed.items() if offset != self._positions.get(tp, offset)}
        self._positions = committed
        self._awaited = (self._awaited & lagging) - moved
        self.suspicion = f"{sum(lags.values())} records are waiting"
        if not self._awaited:
            self.beat()
            self._awaited = lagging

    def _watch(self) -> None:
        # Ticks are counted, not the clock, so that a process which was paused gets time to catch up.
        while not self._stopped.is_set():
            time.sleep(TICK_SECONDS)
            self._silence += TICK_SECONDS
            if self._silence > self._patience:
                print(f"sidecart: no progress for {self._patience:g} s: {self.suspicion}", file=sys.stderr, flush=True)
                os._exit(1)
