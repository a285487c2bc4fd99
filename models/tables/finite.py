"""Checks that a patch holds no NaN or infinity."""

import numpy as np

from sidecart.models.patch import Patch
from sidecart.models.tables.layout import RECORD_TABLES
from sidecart.models.tables.model import in_current_layout


def is_finite(patch: Patch) -> bool:
    tensors = in_current_layout(patch).tensors
    return all(np.isfinite(array).all() for name in tensors for array in float_arrays(name, tensors[name]))


def float_arrays(name: str, tensor: np.ndarray) -> list[np.ndarray]:
    """Views of a tensor's floats. A table of records travels as bytes, so it is looked at through its record type."""
    table, _, content = name.rpartition("/")
    arrays = [tensor]
    if content == "values" and table in RECORD_TABLES:
        records = tensor.view(RECORD_TABLES[table])
        arrays = [records[field] for field in records.dtype.names or ()]
    return [array for array in arrays if array.dtype.kind == "f"]
