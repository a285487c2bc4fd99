"""A table with what is known of it as a whole: its layout, how it spells numbers and times, and which ids are real."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

import polars as pl

from sidecart.streams.events.journal import Journal
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables import cells, placeholders, shapes
from sidecart.streams.events.tables.categories import Categories
from sidecart.streams.events.tables.source import Sample, TableSource, polars_errors, scan
from sidecart.streams.events.tables.times import Times

NUMBER_FIELDS = ("quantity", "price", "sale_price", "line_total", "value", "dwell", "rating")


class Table:
    """`all_tables` gives every table among the command's files, this one too. It opens them, so it is called late."""

    def __init__(
        self,
        source: TableSource,
        settings: InputSettings,
        journal: Journal,
        all_tables: Callable[[], Sequence["Table"]],
    ) -> None:
        self.source, self.settings, self.journal, self.all_tables = source, settings, journal, all_tables
        self.sample = Sample(source)
        with polars_errors():
            self.layout, self.assumption = shapes.understand(self.sample, settings)
        self.numbers = cells.Numbers(settings, partial(self._scan_with_siblings, NUMBER_FIELDS), journal)
        self.times = Times(settings, partial(self._scan_with_siblings, ("ts",)), journal)
        self.categories = Categories(source, self.layout)
        # With a pair of files a day, every file of lines needs every file of order headers. So headers that fit in
        # one chunk are kept once they are read, by the column that names the order.
        self.small_order_headers: dict[int, pl.DataFrame] = {}
        self.is_real_id = cache(self._is_real_id)

    def quietly(self) -> "Table":
        """The same table for a further reading, whose faults and counts would repeat those of the main one."""
        return Table(self.source, self.settings, Journal(self.journal.path, lambda problem: None), self.all_tables)

    def scan(self, fields: Iterable[str]) -> Iterator[pl.Series]:
        return scan(self.source, sorted({self.layout.places[field] for field in fields if field in self.layout.places}))

    def _scan_with_siblings(self, fields: Iterable[str]) -> Iterator[pl.Series]:
        """One day's file can't show whether 01/02 is in January, but another with the same columns may."""
        yield from self.scan(fields)
        for other in self.all_tables():
            if other.source is not self.source and other.source.header == self.source.header:
                yield from other.scan(fields)

    def _is_real_id(self, field: str, word: str) -> bool:
        """Whether a word such as NA is an id in this field, and not a placeholder."""
        if field == "item_id" and any(word in table._listed_words for table in self.all_tables()):
            return True
        return placeholders.fits_among(word, self.scan([field]))

    @cached_property
    def _listed_words(self) -> set[str]:
        """The placeholder words that this table, if it is a catalogue, has as the id of exactly one row."""
        columns = self.scan(["item_id"]) if self.layout.is_catalogue else ()
        found = [word for ids in columns for word in ids.filter(ids.is_in(placeholders.WORDS))]
        return {word for word in set(found) if found.count(word) == 1}
