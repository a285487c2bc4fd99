"""Checks on what callers pass to the models that take the shop's own ids."""

from collections.abc import Iterable, Mapping
from typing import Any


def checked_id(name: Any) -> str:
    if not isinstance(name, str):
        raise ValueError(f"ids are strings, not {type(name).__name__}: {name!r}")
    if not name.strip():
        raise ValueError(f"an id must not be blank, as {name!r} is")
    return str(name)  # numpy's strings are a subclass, which can't be saved.


def checked_ids(names: Iterable[str]) -> list[str]:
    return list(map(checked_id, _checked_collection(names, "a sequence of ids")))


def checked_sequences(sequences: Iterable[Iterable[str]]) -> list[list[str]]:
    """Baskets or histories as lists of ids, without the padding that makes short ones fill a rectangle."""
    return [
        [checked_id(name) for name in _checked_collection(sequence, "a sequence of ids") if not _is_padding(name)]
        for sequence in _checked_collection(sequences, "sequences of ids")
    ]


def _is_padding(name: object) -> bool:
    """A blank string, None or NaN."""
    return name is None or (isinstance(name, str) and not name.strip()) or (isinstance(name, float) and name != name)


def _checked_collection(given: Any, expected: str) -> Iterable[Any]:
    """Refuses what Python would iterate over, but not by its ids: a string gives letters and a frame gives columns."""
    if isinstance(given, str):
        raise ValueError(f"expected {expected}, not the string {given!r}")
    if hasattr(given, "columns"):
        raise ValueError(
            f"expected {expected}, not a data frame. Group its rows first: with polars, "
            "frame.group_by('order_id').agg('item_id')['item_id']; "
            "with pandas, frame.groupby('order_id')['item_id'].agg(list)"
        )
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise ValueError(f"expected {expected}, not a {type(given).__name__}")
    return given


def positive(k: int) -> int:
    if k < 1:
        raise ValueError(f"k must be positive, not {k}")
    return k
