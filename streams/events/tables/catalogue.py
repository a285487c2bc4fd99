"""Products, from a catalogue or from what the rows of a log say of their items."""

import re
from collections.abc import Iterable, Iterator
from itertools import compress, islice

import polars as pl
from msgspec.structs import replace

from sidecart.models.shop import Product, Scalar
from sidecart.streams.events import limits
from sidecart.streams.events.tables import cells
from sidecart.streams.events.tables.chunk import Chunk, Table
from sidecart.streams.events.tables.columns import plain
from sidecart.streams.events.tables.source import cell

STOCK_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "instock", "available", "backorder", "onbackorder", "preorder"), True),
    **dict.fromkeys(("false", "f", "no", "n", "outofstock", "soldout", "unavailable", "discontinued"), False),
}
# A longer text is left out, so that every item fits in a record.
ATTRIBUTE_BYTES = limits.RECORD_BYTES // (2 * limits.ATTRIBUTES)
TOTALS = ["Total", "TOTAL", "Totals", "Grand Total", "Grand total"]
BATCH = 200  # Few enough to be let go of before the garbage collector has to walk them.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


def read_catalogue(table: Table) -> Iterator[list[Product]]:
    """Columns that are no field become attributes: "Age Limit" is `age_limit`."""
    layout = table.layout
    names = ("_".join(re.findall(r"[^\W_]+", name.lower())) for name in layout.header)
    extra = {name: place for place, name in enumerate(names) if name and place not in layout.used}
    extra = dict(list(extra.items())[: limits.ATTRIBUTES])
    variants = Variants()
    for chunk in table.chunks(sorted({*layout.used, *extra.values()})):
        products = _products(chunk, _attributes(chunk, extra))
        good = compress(map(variants.complete, products) if "parent_id" in chunk else products, chunk.good.to_list())
        while batch := list(islice(good, BATCH)):
            yield batch


class Variants:
    """An export may describe only the first variant of a product."""

    _above = Product("")

    def complete(self, product: Product) -> Product:
        if product.parent_id and product.parent_id == self._above.parent_id:
            shared = ("title", "category", "brand")
            product = replace(
                product, **{name: getattr(product, name) or getattr(self._above, name) for name in shared}
            )
        self._above = product
        return product


def _products(chunk: Chunk, attributes: Iterable[dict[str, Scalar]]) -> Iterator[Product]:
    item_id, parent_id, price = chunk.ids("item_id"), chunk.ids("parent_id"), chunk.numbers("price", least=0)
    # Shopify gives each further picture of a product a row.
    chunk.skip(item_id.is_null() & parent_id.is_not_null() & price.is_null(), "with no variant")
    chunk.refuse("item_id", item_id.is_null(), "is empty")
    title = chunk.words("title")
    chunk.skip(item_id.is_in(TOTALS) & title.is_null(), "with totals")
    columns = (
        item_id.to_list(),
        title.to_list(),
        chunk.categories(),
        chunk.words("brand").to_list(),
        price.to_list(),
        chunk.numbers("rating").to_list(),
        _stock(chunk).to_list(),
        parent_id.to_list(),
    )
    return map(Product, *columns, attributes)


def _stock(chunk: Chunk) -> pl.Series:
    """Yes or no, or how many there are."""
    words = chunk.text("in_stock")
    counts = words.str.replace_all(r"[,\s]", "").cast(pl.Float64, strict=False)
    meanings = {word: STOCK_WORDS.get(plain(word)) for word in words.filter(counts.is_null()).drop_nulls().unique()}
    stock = (counts > 0).fill_null(words.replace_strict(meanings, default=None, return_dtype=pl.Boolean))
    chunk.refuse("in_stock", stock.is_null() & words.is_not_null(), "is not yes, no or a count")
    return stock.fill_null(True)


def _attributes(chunk: Chunk, extra: dict[str, int]) -> Iterator[dict[str, Scalar]]:
    columns = []
    for name, place in extra.items():
        texts = cells.text(chunk.frame[cell(place)])
        texts = texts.set(texts.str.len_bytes() > ATTRIBUTE_BYTES, None)
        values = {text: _typed(text) for text in texts.drop_nulls().unique().to_list()}
        columns.append((name, list(map(values.get, texts.to_list()))))
    for row in range(len(chunk.frame)):
        attributes: dict[str, Scalar] = {}
        for name, column in columns:
            if (value := column[row]) is not None:
                attributes[name] = value
        yield attributes


def _typed(text: str) -> Scalar:
    """So that a rule can compare an age limit. A code with a leading zero stays text."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[2] else int(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def describe(chunk: Chunk, rows: pl.DataFrame, products: dict[str, Product]) -> None:
    """Add to `products` what the first row to sell each item says of it."""
    # Lines that are returned or free are often stock corrections, with a remark in place of the title.
    sold = rows.filter("good", pl.col("quantity") > 0, pl.col("price").fill_null(1) > 0).drop_nulls("item_id")
    firsts = sold.unique("item_id", keep="first", maintain_order=True)
    firsts = firsts.filter(pl.Series([item not in products for item in firsts["item_id"].to_list()], dtype=pl.Boolean))
    theirs = Chunk(chunk.table, chunk.frame[chunk.lines.search_sorted(firsts["line"])], {})
    price = firsts["price"].clip(0, limits.MAGNITUDE)
    title, brand = theirs.words("title"), theirs.words("brand")
    described = map(
        Product, firsts["item_id"].to_list(), title.to_list(), theirs.categories(), brand.to_list(), price.to_list()
    )
    for product in compress(described, theirs.good.to_list()):
        if product.title or product.category or product.brand:
            products[product.item_id] = product
