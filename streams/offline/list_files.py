"""Writing lists to a file: a row for each item in CSV and Parquet, and a line for each list in JSON Lines."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec
import polars as pl

from sidecart.streams.engine.details import with_details
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.merchandising.serving_model import ServingModel

LISTS_AT_ONCE = 10_000
# A spreadsheet runs a cell that starts with one of these as a formula, even in quotes. An apostrophe makes it text.
FORMULA_START = r"^(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n])"
PICK_COLUMNS = {
    "rank": pl.Int32,
    "item_id": pl.String,
    "score": pl.Float64,
    "chance": pl.Float64,
    "reason": pl.String,
    "because": pl.String,
    "rec_id": pl.String,
}
DETAIL_COLUMNS = {"title": pl.String, "brand": pl.String, "price": pl.Float64, "image_url": pl.String, "url": pl.String}


class ListFile:
    def __init__(
        self, path: Path, per: Literal["item", "user"], details: ServingModel | None, attributes: Collection[str]
    ) -> None:
        """With `details`, items are described from its catalogue. JSON Lines then has these of their `attributes`."""
        self._path, self._per, self._details, self._attributes = path, per, details, attributes
        self._columns = {"anchor_id" if per == "item" else "user_id": pl.String} | PICK_COLUMNS

    def write(self, lists: Iterable[Recommendation]) -> None:
        """The file appears whole or not at all, so a job that reads it never gets half of the lists."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".sidecart-", dir=self._path.parent) as folder:
            draft, suffix = Path(folder, "draft"), self._path.suffix.lower()
            write = self._write_csv if suffix == ".csv" else self._write_parquet if suffix == ".parquet" else None
            (write or self._write_lines)(iter(lists), draft)
            draft.replace(self._path)

    def _write_lines(self, lists: Iterator[Recommendation], path: Path) -> None:
        with path.open("wb") as file:
            for listed in lists:
                whole = with_details(listed, self._details, self._attributes) if self._details else listed
                file.write(msgspec.json.encode(whole) + b"\n")

    def _write_csv(self, lists: Iterator[Recommendation], path: Path) -> None:
        with path.open("wb") as file:
            for number, frame in enumerate(self._frames(lists)):
                as_text = frame.with_columns(pl.col(pl.String).str.replace(FORMULA_START, "'$1"))
                as_text.write_csv(file, include_header=not number, quote_style="non_numeric")

    def _write_parquet(self, lists: Iterator[Recommendation], path: Path) -> None:
        """Polars can't add to a Parquet file, so parts are written first, and streamed into one."""
        parts = []
        for number, frame in enumerate(self._frames(lists)):
            parts.append(path.with_name(f"part-{number}"))
            frame.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(path)

    def _frames(self, lists: Iterator[Recommendation]) -> Iterator[pl.DataFrame]:
        """At least one, so that a file with no list still has its columns."""
        yield self._frame(list(islice(lists, LISTS_AT_ONCE)))
        while some := list(islice(lists, LISTS_AT_ONCE)):
            yield self._frame(some)

    def _frame(self, lists: list[Recommendation]) -> pl.DataFrame:
        picks = [pick for listed in lists for pick in listed.items]
        owners = [listed.anchors[0] if self._per == "item" else listed.user_id for listed in lists]
        columns = [
            [owner for owner, listed in zip(owners, lists, strict=True) for _ in listed.items],
            [rank for listed in lists for rank in range(1, len(listed.items) + 1)],
            *(list(map(attrgetter(name), picks)) for name in ("item_id", "score", "chance", "reason", "because")),
            [listed.rec_id for listed in lists for _ in listed.items],
        ]
        frame = pl.DataFrame(columns, self._columns, orient="col")
        if self._details is None:
            return frame
        products = map(self._details.product, frame["item_id"].unique())
        rows = list(map(attrgetter("item_id", *DETAIL_COLUMNS), products))
        described = pl.DataFrame(rows, {"item_id": pl.String} | DETAIL_COLUMNS, orient="row")
        return frame.join(described, "item_id", "left", maintain_order="left")
