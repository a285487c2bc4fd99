"""Tables whose columns have types: Parquet files and data frames."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from sidecart.streams.events.journal import Reject
from sidecart.streams.events.opening import Block
from sidecart.streams.events.tables.source import CHUNK_ROWS, TableSource, cell

RECORD_COLUMNS = {"items", "events", "properties", "event_params"}
RECORD_ROWS = 5_000


class Parquet(TableSource):
    def __init__(self, table: Path | pl.DataFrame) -> None:
        self._table = (
            pl.scan_parquet(table, glob=False, hive_partitioning=False) if isinstance(table, Path) else table.lazy()
        )
        self._schema = self._table.collect_schema()
        self.header = self._schema.names()

    @property
    def holds_records(self) -> bool:
        """Whether a row is a whole event, as in GA4's export, and not flat."""
        kinds = (kind for name, kind in self._schema.items() if name in RECORD_COLUMNS)
        return any((kind.inner if isinstance(kind, pl.List) else kind) == pl.Struct for kind in kinds)

    def records(self) -> Iterator[Block]:
        table = self._table.with_columns(pl.selectors.datetime().dt.epoch("ms"))
        first = 1
        for chunk in table.collect_batches(chunk_size=RECORD_ROWS):
            lines = io.BytesIO()
            chunk.write_ndjson(lines)
            yield first, lines.getvalue().splitlines()
            first += chunk.height

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        table = self._table.select(self._flat(place).alias(cell(place)) for place in places)
        numbered = table.with_row_index("line", 1).cast({"line": pl.Int64})
        return iter(numbered.collect_batches(chunk_size=CHUNK_ROWS))

    def _flat(self, place: int) -> pl.Expr:
        """Numbers and times stay as they are; all else becomes text."""
        column, kind = pl.nth(place), self._schema[self.header[place]]
        if kind.is_numeric() or kind == pl.Datetime:
            return column
        if kind.is_nested():
            return pl.struct(column.alias("cell")).struct.json_encode().str.slice(len('{"cell":')).str.head(-1)
        return (column.dt.total_seconds() if kind == pl.Duration else column).cast(pl.String)
