"""Checks that a patch holds no NaN or infinity."""

import numpy as np

from sidecart.models.patch import Patch
from sidecart.models.tables.layout import RECORD_TABLES


def is_finite(patch: Patch) -> bool:
    """A table of records travels as bytes, so its fields are looked at through its record type."""
    for name, tensor in patch.tensors.items():
        table, _, content = name.rpartition("/")
        if content == "values" and table in RECORD_TABLES:
            records = tensor.view(RECORD_TABLES[table])
            arrays = [records[field] for field in records.dtype.names or ()]
        else:
            arrays = [tensor]
        if not all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"):
            return False
    return True
