"""Products, from a catalogue or from what the rows of a log say of their items."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from sidecart.models.shop import Product, Scalar
from sidecart.streams.events import limits
from sidecart.streams.events.schema import BadEvent, Item
from sidecart.streams.events.tables import cells
from sidecart.streams.events.tables.chunk import Chunk, Table
from sidecart.streams.events.tables.columns import plain
from sidecart.streams.events.tables.source import cell

STOCK_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "instock", "available", "backorder", "onbackorder", "preorder"), True),
    **dict.fromkeys(("false", "f", "no", "n", "outofstock", "soldout", "unavailable", "discontinued"), False),
}
SHARED_BY_VARIANTS = ("title", "category", "brand")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


def read_catalogue(table: Table) -> Iterator[Product]:
    """Columns that are no field become attributes."""
    layout = table.layout
    extra = {name: place for place, name in enumerate(layout.header) if name and place not in layout.used}
    extra = dict(list(extra.items())[: limits.ATTRIBUTES])
    above: dict[str, Any] = {}
    for chunk in table.chunks(sorted({*layout.used, *extra.values()})):
        fields = _fields(chunk)
        attributes = [cells.text(chunk.frame[cell(place)]) for place in extra.values()]
        for line, *values in chunk.each_good(chunk.lines, *fields.values(), *attributes):
            row = dict(zip(fields, values, strict=False))
            if row["parent_id"] and row["parent_id"] == above.get("parent_id"):
                row |= {name: above[name] for name in SHARED_BY_VARIANTS if not row[name]}
            above = row
            row["attributes"] = {
                name: _typed(text)
                for name, text in zip(extra, values[len(fields) :], strict=True)
                if text is not None and len(text) <= limits.TEXT_CHARACTERS
            }
            try:
                yield msgspec.convert(row, Item).product()
            except (msgspec.ValidationError, BadEvent) as error:
                chunk.reject(line, str(error))


def _fields(chunk: Chunk) -> dict[str, pl.Series]:
    fields = {
        "item_id": chunk.ids("item_id"),
        "title": chunk.words("title"),
        "category": chunk.categories(),
        "brand": chunk.words("brand"),
        "price": chunk.numbers("price", least=0),
        "rating": chunk.numbers("rating"),
        "in_stock": _stock(chunk),
        "parent_id": chunk.ids("parent_id"),
    }
    nameless = fields["item_id"].is_null()
    # Shopify gives each further picture of a product a row.
    chunk.skip(nameless & fields["parent_id"].is_not_null() & fields["price"].is_null(), "with no variant")
    chunk.refuse("item_id", nameless, "is empty")
    return fields


def _stock(chunk: Chunk) -> pl.Series:
    """Yes or no, or how many there are."""
    words = chunk.text("in_stock")
    counts = words.str.replace_all(r"[,\s]", "").cast(pl.Float64, strict=False)
    meanings = {word: STOCK_WORDS.get(plain(word)) for word in words.filter(counts.is_null()).drop_nulls().unique()}
    stock = (counts > 0).fill_null(words.replace_strict(meanings, default=None, return_dtype=pl.Boolean))
    chunk.refuse("in_stock", stock.is_null() & words.is_not_null(), "is not yes, no or a count")
    return stock


def _typed(text: str) -> Scalar:
    """So that a rule can compare an age limit. A code with a leading zero stays text."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[2] else int(text)
    return {"true": True, "false": False}.get(text.lower(), text)


class Descriptions:
    """What the first row to describe each item says of it."""

    def __init__(self) -> None:
        self.products: dict[str, Product] = {}

    def gather(self, chunk: Chunk, rows: pl.DataFrame) -> None:
        # Lines that are returned or free are often stock corrections, with a remark in place of the title.
        sold = rows.filter("good", pl.col("quantity") > 0, pl.col("price").fill_null(1) > 0).drop_nulls("item_id")
        firsts = sold.unique("item_id", keep="first", maintain_order=True)
        firsts = firsts.filter(
            pl.Series([item not in self.products for item in firsts["item_id"].to_list()], dtype=pl.Boolean)
        )
        theirs = Chunk(chunk.table, chunk.frame[chunk.lines.search_sorted(firsts["line"])], {})
        columns = firsts["item_id"], theirs.words("title"), theirs.categories(), theirs.words("brand"), firsts["price"]
        for item_id, title, category, brand, price in theirs.each_good(*columns):
            if title or category or brand:
                levels = tuple(map(_cut, category[: limits.CATEGORY_LEVELS]))
                price = price if price and price <= limits.MAGNITUDE else None
                self.products[item_id] = Product(item_id, title and _cut(title), levels, brand and _cut(brand), price)


def _cut(text: str) -> str:
    return text[: limits.TEXT_CHARACTERS]
