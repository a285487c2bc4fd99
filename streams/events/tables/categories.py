"""An item's categories, from cells that may each hold a level, a path or several paths."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.tables import cells, lists
from sidecart.streams.events.tables.columns import Layout
from sidecart.streams.events.tables.export import CategoryColumn
from sidecart.streams.events.tables.names import plain
from sidecart.streams.events.tables.source import TableSource, scan

Path = tuple[str, ...]
NO_CATEGORY = {"uncategorized", "uncategorised", "none", "na"}
DOTTED = re.compile(r"[a-z_]+(\.[a-z_]+)+")
REST_OF_A_NAME = re.compile(r"[^>]*( & | and )")  # As after the comma of "Food, Beverages & Tobacco".
BETWEEN_COLUMNS = "\0"


class Categories:
    def __init__(self, source: TableSource, layout: Layout) -> None:
        self._source, self._layout = source, layout
        self._of_row = lru_cache(1 << 16)(self._read_row)

    def read(self, columns: Sequence[pl.Series]) -> list[tuple[Path, tuple[Path, ...]]]:
        """For each row, the main category and the others."""
        texts = [pl.lit(column).fill_null("") for column in columns]
        return cells.per_text(pl.select(pl.concat_str(texts, separator=BETWEEN_COLUMNS)).to_series(), self._of_row)

    def _read_row(self, row: str) -> tuple[Path, tuple[Path, ...]]:
        main: Path = ()
        others: list[Path] = []
        texts = unicodedata.normalize("NFC", row).split(BETWEEN_COLUMNS)
        for text, (_, column) in zip(texts, self._layout.categories, strict=False):
            # Of several, the deepest says most about the item. Platforms list "Sale" or a path's own parent first.
            paths = sorted(filter(None, self._paths(text, column)), key=len, reverse=True)
            if self._layout.categories_are_levels:
                paths = [main + path for path in paths]
                main = paths[0] if paths else main
            elif paths and not main:
                main = paths[0]
            others += paths
        distinct = dict.fromkeys(path[: limits.CATEGORY_LEVELS] for path in others)
        # A rule that names a category also matches those below it, so a path's parents need no entry of their own.
        parents = {path[:depth] for path in distinct for depth in range(len(path))}
        main = main[: limits.CATEGORY_LEVELS]
        return main, tuple(path for path in distinct if path not in parents and path != main)[: limits.OTHER_CATEGORIES]

    def _paths(self, text: str, column: CategoryColumn) -> list[Path]:
        if plain(text) in NO_CATEGORY:
            return []
        if DOTTED.fullmatch(text):
            return [_path(text.split("."), column)]
        if (listed := lists.bracketed(text)) is not None:
            if not any(">" in value for value in listed):
                return [_path(listed, column)]
        elif column.several is None:
            listed = self._judge_paths(text, column)
        else:
            listed = lists.split(text, "," * column.several)
        levels = ">|" if column.several is None else column.levels
        return [_path(lists.split(path, levels), column) for path in listed if plain(path) not in NO_CATEGORY]

    def _judge_paths(self, text: str, column: CategoryColumn) -> list[str]:
        """Split where the file does not say how. A comma may also be part of a name, and a bar separate levels."""
        plural = any(plain(self._layout.header.names[place]).endswith("ies") for place in self._places(column))
        paths: list[str] = []
        for piece in lists.split(text, "|;\n" if ">" in text else ";\n" * plural):
            parts = re.split(r"(?<!\\),", piece)
            paths.append(parts[0])
            for part in parts[1:]:
                looks_apart = (plural or (">" in part and ">" in paths[-1])) and not REST_OF_A_NAME.match(part)
                if looks_apart or part.partition(">")[0].strip() in self._top_levels:
                    paths.append(part)
                else:
                    paths[-1] += f",{part}"
        return [path.replace("\\,", ",") for path in paths]

    def _places(self, column: CategoryColumn) -> list[int]:
        return [place for place, other in self._layout.categories if other is column]

    @cached_property
    def _top_levels(self) -> set[str]:
        """The names with which some cell of the file starts."""
        columns = scan(self._source, [place for place, _ in self._layout.categories])
        starts = (texts.str.extract(r"^([^>,|]+)(?:>|$)").str.strip_chars().drop_nulls() for texts in columns)
        return {name for names in starts for name in names.unique()}


def _path(levels: Sequence[str], column: CategoryColumn) -> Path:
    return tuple(level[: limits.TEXT_CHARACTERS] for level in levels[column.has_root :])
