"""Checks on what callers pass to the models that speak in the shop's ids."""

from collections.abc import Iterable
from typing import Any


def checked_id(name: Any) -> str:
    if not isinstance(name, str):
        raise ValueError(f"ids are strings, not {type(name).__name__}: {name!r}")
    return name


def checked_ids(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise ValueError(f"expected a sequence of ids, not the string {names!r}")
    return list(map(checked_id, names))


def positive(k: int) -> int:
    if k < 1:
        raise ValueError(f"k must be positive, not {k}")
    return k
