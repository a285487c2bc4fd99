"""What a table's rows are, where that takes a look at the rows as well as the header."""

import polars as pl

from sidecart.streams.events.settings import BASKET, InputSettings
from sidecart.streams.events.tables.columns import SHOPPER_FIELDS, Layout, recognise
from sidecart.streams.events.tables.names import STOCK_COUNTS, plain
from sidecart.streams.events.tables.source import Sample

TIME_OF_DAY = r"[1-9]\d?:\d\d|:[1-9]\d|:0[1-9]|^\d{9}"  # Any but midnight, or an epoch number.


def understand(sample: Sample, settings: InputSettings) -> tuple[Layout, str | None]:
    """The layout, which may lack something, and what was assumed of the rows' type, if anything."""
    layout = recognise(sample.header, settings)
    if layout.is_catalogue:
        if "in_stock" not in layout.places.keys() | settings.columns.keys():
            _find_stock_count(layout, sample)
        return layout, None
    if len(layout.item_lists) == 1 and "items" not in settings.columns:
        _reconsider_list(layout, sample)
    if "type" in layout.places:
        return layout, None
    if settings.row_type:
        layout.row_type = settings.row_type.replace(BASKET, "purchase")
        return layout, None
    layout.row_type, assumed = _implied_type(layout, sample)
    return layout, assumed


def is_bare_baskets(layout: Layout) -> bool:
    """Whether a row is an order of nobody's. Such orders need no time, since no shopper has two."""
    return bool(layout.item_lists) and not layout.places.keys() & set(SHOPPER_FIELDS) - {"order_id"}


def _find_stock_count(layout: Layout, sample: Sample) -> None:
    place = layout.header.first(STOCK_COUNTS)
    if place is not None and sample.column(place).str.contains(r"^-?[\d.,]+$").all():
        layout.places["in_stock"] = place


def _reconsider_list(layout: Layout, sample: Sample) -> None:
    """A column called "Items" may also hold one item of an order a row, or the number of items in the order."""
    cells = sample.column(layout.item_lists[0])
    if "order_id" not in layout.places or cells.str.starts_with("[").any():
        return
    if sample.column(layout.places["order_id"]).is_duplicated().any():
        layout.places["item_id"] = layout.item_lists.pop()
    elif len(cells) and cells.str.contains(r"^\d{1,2}$").all():
        layout.item_lists.pop()


def _implied_type(layout: Layout, sample: Sample) -> tuple[str | None, str | None]:
    places = layout.places
    if layout.item_lists or {"order_id", "quantity"} & places.keys():
        return "purchase", None
    if "value" in places:
        return "engagement", None
    if "session_id" in places:
        return "view", "the rows have a session and no order or quantity, so they are read as views"
    if {"price", "line_total"} & places.keys():
        return "purchase", "the rows have a price, so they are read as purchases"
    if "ts" in places and "clock" not in places and _has_only_dates(layout, sample.column(places["ts"])):
        return "purchase", "the rows have a date and no time, so a shopper's rows of one day are read as an order"
    return None, None


def _has_only_dates(layout: Layout, times: pl.Series) -> bool:
    if times.is_empty():
        return "dat" in plain(layout.name("ts"))
    return not times.str.contains(TIME_OF_DAY).any() and bool((times.str.len_chars() >= len("1/1/26")).any())
