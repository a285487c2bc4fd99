"""Workbooks: .xlsx, .xls, .xlsb and .ods."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.journal import Reject
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables.columns import HEADER_WITHIN_LINES, best_header
from sidecart.streams.events.tables.source import CHUNK_ROWS, TableSource, cell


class Sheet(TableSource):
    """A sheet's cells as text. They wait in a Parquet file, so that many workbooks don't add up in memory."""

    def __init__(self, name: str, cells: pl.DataFrame, settings: InputSettings, copy: Path) -> None:
        top = enumerate(cells.head(HEADER_WITHIN_LINES).fill_null("").rows(), 1)
        found = best_header(((number, "", list(row)) for number, row in top), settings)
        self.above: int = found[0] if found else 1
        self.header: list[str] = found[2] if found else list(cells.fill_null("").row(0))
        self.name, self._copy = name, copy
        cells.columns = list(map(cell, range(cells.width)))
        cells.with_row_index("line", 1).cast({"line": pl.Int64}).slice(self.above).write_parquet(copy)

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        rows = pl.scan_parquet(self._copy, glob=False).select("line", *map(cell, places))
        return iter(rows.collect_batches(chunk_size=CHUNK_ROWS))


def read_sheets(content: bytes, settings: InputSettings, folder: Path) -> list[Sheet]:
    """The sheets that are visible and not empty."""
    sheets: list[Sheet] = []
    try:
        workbook = fastexcel.read_excel(content)
        for number, name in enumerate(workbook.sheet_names):
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible" and sheet.height:
                sheets.append(Sheet(name, sheet.to_polars(), settings, folder / f"sheet-{number}.parquet"))
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise SidecartError(f"it is an archive, or a workbook that is damaged or has a password ({cause})") from None
    if not sheets:
        raise SidecartError("it is a workbook with no cells in it")
    return sheets
