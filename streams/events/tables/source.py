"""What every kind of table file offers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import polars as pl

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.journal import Reject

CHUNK_ROWS = 100_000


class Source(Protocol):
    header: list[str]

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        """From the start on every call: the column `line`, and the columns at these places, named by `cell`."""


def cell(place: int) -> str:
    return f"cell{place}"


@contextmanager
def polars_errors() -> Iterator[None]:
    """A damaged file or a wrong time pattern, as one line."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise SidecartError(str(error).partition("\n")[0]) from error
