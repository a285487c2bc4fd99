"""What every kind of table file offers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Protocol

import polars as pl

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.journal import Reject
from sidecart.streams.events.tables import cells

CHUNK_ROWS = 100_000
SAMPLE_ROWS = 2000


class TableSource(Protocol):
    header: list[str]
    is_plain_text: bool = False  # Whether the setting `encoding` says how its bytes are read.

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        """From the start on every call: the column `line`, and the columns at these places, named by `cell`.

        A cell that holds a list is given as JSON text.
        """


def cell(place: int) -> str:
    return f"cell{place}"


def scan(source: TableSource, places: Sequence[int]) -> Iterator[pl.Series]:
    """The text of these columns, one after the other, a chunk at a time. Bad rows are left for the main reading."""
    for frame in source.chunks(places, lambda line, reason: None) if places else ():
        yield pl.concat(cells.text(frame[cell(place)]) for place in places)


class Sample:
    """A table's first rows, which are read only if they are asked for."""

    def __init__(self, source: TableSource) -> None:
        self._source, self.header = source, source.header

    def column(self, place: int) -> pl.Series:
        """As text, without the empty cells."""
        return pl.Series(dtype=pl.String) if self._rows is None else cells.text(self._rows[cell(place)]).drop_nulls()

    @cached_property
    def _rows(self) -> pl.DataFrame | None:
        chunks = self._source.chunks(range(len(self.header)), lambda line, reason: None)
        return next((chunk.head(SAMPLE_ROWS) for chunk in chunks), None)


@contextmanager
def polars_errors() -> Iterator[None]:
    """A damaged file or a wrong time pattern, as one line."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise SidecartError(str(error).partition("\n")[0]) from error
