"""Bringing rows together by a number, however many rows there are."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import polars as pl

MEMORY_BYTES = 24 << 20  # Of the rows' own data. Sorting and grouping them takes several times as much.
SAMPLES = 64  # Of a run; also its row groups, so that a range of places can be read without the rest.


class Spill:
    """Rows go in as they come, and out in pieces that each hold one range of the column `place`, lowest first."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._held: list[pl.DataFrame] = []
        self._runs: list[Path] = []
        self._samples: list[int] = []

    def add(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self._held.append(rows)
        if sum(held.estimated_size() for held in self._held) >= MEMORY_BYTES:
            self._write_run()

    def pieces(self) -> Iterator[pl.DataFrame]:
        """Rows with one place keep their order."""
        if not self._runs:
            if self._held:
                yield self._take()
            return
        if self._held:
            self._write_run()
        runs = pl.concat([pl.scan_parquet(run, glob=False) for run in self._runs], how="diagonal")
        bounds = sorted(self._samples)[::SAMPLES]
        for low, high in pairwise([*bounds, None]):
            place = pl.col("place")
            if (piece := runs.filter(place >= low, True if high is None else place < high).collect()).height:
                yield piece

    def _take(self) -> pl.DataFrame:
        held, self._held = self._held, []
        return pl.concat(held, how="diagonal", rechunk=True)

    def _write_run(self) -> None:
        run = self._take().sort("place", maintain_order=True)
        step = max(1, run.height // SAMPLES)
        self._runs.append(self._folder / f"{self._name}-{len(self._runs)}.parquet")
        run.write_parquet(self._runs[-1], compression="lz4", row_group_size=step)
        self._samples += run["place"].gather_every(step).to_list()
