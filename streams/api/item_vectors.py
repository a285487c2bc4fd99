"""Reads the vectors that a shop has for its own items, such as embeddings of their pictures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from sidecart.models.settings import ModelSettings
from sidecart.streams.api.arguments import id_of
from sidecart.streams.api.tables import as_polars
from sidecart.streams.errors import SidecartError

_SHAPE = "item_vectors must give each item the same number of finite numbers"


def read_item_vectors(given: Any, settings: ModelSettings) -> dict[str, np.ndarray]:
    """From a mapping of id to vector, or a frame whose first column is the id and whose others hold the numbers.

    The numbers may be one column each, or all in one column of lists.
    """
    if given is None:
        return {}
    if settings.titles:
        raise SidecartError("item_vectors take the place of the `titles` setting: give one or the other")
    if isinstance(given, Mapping):
        ids, rows = list(given), list(given.values())
    else:
        ids, rows = _columns(as_polars(given, "item_vectors"))
    try:
        vectors = np.array(rows, np.float32)
    except (TypeError, ValueError) as error:
        raise SidecartError(f"{_SHAPE}: {error}") from None
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise SidecartError(_SHAPE)
    return dict(zip((id_of(item_id, "item_vectors") for item_id in ids), vectors, strict=True))


def _columns(frame: pl.DataFrame) -> tuple[list[Any], Any]:
    if frame.width < 2:
        raise SidecartError("a frame of item_vectors needs a column of ids and then the numbers")
    numbers = frame[:, 1:]
    nested = numbers.width == 1 and numbers.dtypes[0].is_nested()
    return frame[:, 0].to_list(), list(numbers[:, 0].to_numpy()) if nested else numbers.to_numpy()
