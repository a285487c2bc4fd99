"""Gets a trainer going again once some of its numbers are NaN or infinite.

Going back to an earlier version would mean learning the same events again, which may well end the same way, or else
skipping them. So all that is finite is kept, and each bad number gets the value that it had in the last good version.
"""

from itertools import takewhile

import numpy as np

from sidecart.models.tables.finite import float_arrays, is_finite
from sidecart.models.trainer import Trainer
from sidecart.streams.store.loading import route_to
from sidecart.streams.store.versions import NOT_FINITE, ModelStore


def repaired(trainer: Trainer, store: ModelStore) -> Trainer:
    """A new trainer. It has none of the old one's training samples, in which the cause may lie."""
    snapshot, good = trainer.snapshot(), {}
    if last_good := next((version for version in store.sound() if version.provenance.held_back != NOT_FINITE), None):
        # The gate of release 0.1.0 did not look into tables of records, so it may have passed bad numbers.
        patches = list(takewhile(is_finite, route_to(store, last_good, learning=True).patches))
        good = Trainer.restore(patches).view().tensors if patches else {}
    for name, tensor in snapshot.tensors.items():
        earlier = float_arrays(name, good.get(name, tensor))
        for values, earlier_values in zip(float_arrays(name, tensor), earlier, strict=True):
            _mend(np.atleast_1d(values), np.atleast_1d(earlier_values))
    return Trainer.restore([snapshot], trainer.settings.device)


def _mend(values: np.ndarray, earlier: np.ndarray) -> None:
    """Rows that are new since, and numbers that were bad already, become zero."""
    rows = min(len(values), len(earlier)) if values.shape[1:] == earlier.shape[1:] else 0
    if rows:
        np.copyto(values[:rows], earlier[:rows], where=~np.isfinite(values[:rows]))
    values[~np.isfinite(values)] = 0
