"""Hands the caller's frames and paths to the readers that the commands use."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from sidecart.models.shop import Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import Frame, Report, read_events
from sidecart.streams.events.settings import ITEM, InputSettings

Tables = Any  # A polars or pandas frame, a path, or a list of those. None is no table.

log = logging.getLogger("sidecart")


class InputTables:
    """Events and a catalogue, which can be read more than once."""

    def __init__(self, events: Tables, catalogue: Tables, settings: InputSettings) -> None:
        self._catalogue, self._events = _sources(catalogue, "catalogue"), _sources(events, "events")
        names = (source.name if isinstance(source, Frame) else str(source) for source in self._catalogue)
        catalogues = {name: {"types": ITEM} | settings.files.get(name, {}) for name in names}
        self._settings = replace(settings, files=settings.files | catalogues)

    def read(self, training: bool = False, report: Report = log.warning) -> Iterator[Event | Product]:
        """For `training`, the titles and categories in event rows also describe their items, as in `sidecart train`."""
        settings = self._settings.describing() if training else self._settings
        return read_events([*self._catalogue, *self._events], settings, report)


def _sources(tables: Tables, argument: str) -> list[Path | Frame]:
    """In messages, a frame goes by the name of its argument, with a number if there are several."""
    if isinstance(tables, list | tuple):
        return [_source(table, f"{argument}-{number}") for number, table in enumerate(tables, 1)]
    return [] if tables is None else [_source(tables, argument)]


def _source(table: Any, name: str) -> Path | Frame:
    if not isinstance(table, str | os.PathLike):
        return Frame(name, as_polars(table, name))
    path = Path(table).expanduser()
    if not path.is_file():  # Not a pipe either, which could be read only once.
        raise SidecartError(f"can't read {path}: there is no such file")
    return path


def as_polars(table: Any, name: str) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy().collect()
    if not hasattr(table, "iloc") or table.ndim != 2:
        raise SidecartError(f"{name} must be a polars or pandas frame, or a path, not {type(table).__name__}")
    if named := [level for level in table.index.names if level is not None and level not in table.columns]:
        table = table.reset_index(named)  # Such as the item id of a catalogue.
    # pandas lets a column mix numbers and text, as product codes often do, and polars does not.
    mixed = [column for column, kind in table.dtypes.items() if kind == "object" and _is_mixed(table[column])]
    return pl.from_pandas(table.astype(dict.fromkeys(mixed, "string")))


def _is_mixed(column: Any) -> bool:
    kinds = set(map(type, column.dropna()))
    return str in kinds and len(kinds) > 1
