"""What a Sidecart process does first and last, whether the `sidecart` or the `faust` command started it."""

import gc
import os
import sys
from collections.abc import Callable

from sidecart.streams.errors import SidecartError


def run_command(command: Callable[[], object]) -> None:
    """Run it, and if it fails, exit with the cause on one line."""
    # By default torch's and faiss's threads spin while they wait, which is ruinous on cores that others use too.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Events make many objects and no cycles. Young collections stay short, and full ones, which are slow, become rare.
    gc.set_threshold(5000, 1, 5000)
    try:
        command()
    except Exception as error:
        if os.environ.get("SIDECART_DEBUG"):
            raise
        foreseen = isinstance(error, SidecartError | OSError | ValueError)
        cause = str(error) if foreseen else f"{error!r} (SIDECART_DEBUG=1 shows where)"
        sys.exit(f"sidecart: {' '.join(cause.splitlines())}")


def keep_to_one_core() -> None:
    """For the learner, so that a worker beside it keeps the other. Call it before numpy or torch is imported."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
