"""What a catalogue's rows offer today: the price, and whether the item can be bought."""

import polars as pl
from msgspec.structs import replace

from sidecart.streams.events.journal import Journal
from sidecart.streams.events.tables import cells
from sidecart.streams.events.tables.chunk import Chunk
from sidecart.streams.events.tables.export import CatalogueExport
from sidecart.streams.events.tables.names import plain
from sidecart.streams.events.tables.times import DAY_SECONDS, Times
from sidecart.streams.events.words import STOCK_WORDS

PERIOD = r"^(\d{4}-[^/]+)/(\d{4}-.+)$"  # An ISO 8601 interval, as a Merchant feed gives a sale's dates.


def prices(chunk: Chunk, export: CatalogueExport, now: int) -> pl.Series:
    """The sale price while the sale is on, and otherwise the regular one."""
    regular = chunk.numbers("price", ~chunk.any_of(export.no_price), least=0)
    if "sale_price" not in chunk:
        return regular
    sale = chunk.numbers("sale_price", least=0)
    start, end = _sale_time(chunk, "sale_from", "${1}"), _sale_time(chunk, "sale_until", "${2}")
    end += (end % (DAY_SECONDS * 1000) == 0).cast(pl.Int64) * DAY_SECONDS * 1000  # A date means the whole of that day.
    on = (sale > 0) & (sale < regular).fill_null(True) & (start <= now).fill_null(True) & (now < end).fill_null(True)
    return sale.zip_with(on.fill_null(False), regular)


def _sale_time(chunk: Chunk, field: str, part: str) -> pl.Series:
    """Null where there is none. Magento writes 1/2/26 with the month first, in its default locale."""
    settings, journal = chunk.table.settings, chunk.table.journal
    order = "day-first" if settings.time_format == "day-first" else "month-first"
    times = Times(replace(settings, time_format=order), lambda: iter(()), Journal(journal.path, journal.report))
    texts = chunk.text(field).str.replace(PERIOD, part).str.strip_chars()
    ts = times.read(texts)
    if (ts.is_null() & texts.is_not_null()).any():
        journal.warn(f"{chunk.table.layout.name(field)} has dates that can't be read, so those sales count as on")
    return ts


def stock(chunk: Chunk, export: CatalogueExport) -> pl.Series:
    """From yes or no, or from how many there are. Null where the row does not say."""
    if "in_stock" in chunk:
        found = _has_stock(words := chunk.text("in_stock"))
        chunk.refuse("in_stock", found.is_null() & (words != "NA"), "is not yes, no or a count")
    else:
        found = chunk.constant(None, pl.Boolean)
        for place in chunk.table.layout.header.matching(export.stock_by_location):
            here = _has_stock(chunk.text_at(place))
            found = (found | here).fill_null(found).fill_null(here)
    found = found.set(chunk.any_of(export.always_in_stock), True)
    withdrawn = chunk.any_of(export.not_on_sale)
    return found.set(withdrawn | chunk.frame["withdrawn"] if "withdrawn" in chunk else withdrawn, False)


def _has_stock(words: pl.Series) -> pl.Series:
    counts = words.cast(pl.Float64, strict=False)
    if counts.null_count() > words.null_count():
        counts = cells.bare(words).str.replace_all(",", "").cast(pl.Float64, strict=False)
    others = words.set(counts.is_not_null(), None)
    return (counts > 0).fill_null(cells.meanings(others, lambda word: STOCK_WORDS.get(plain(word)), pl.Boolean))
