"""Products, from a catalogue or from what the rows of a log say of their items."""

from collections.abc import Iterator
from functools import cached_property
from itertools import compress, islice, repeat
from operator import itemgetter

import polars as pl

from sidecart.models.shop import Product
from sidecart.streams.events import limits
from sidecart.streams.events.stock import StockUpdate
from sidecart.streams.events.tables import cells, offers
from sidecart.streams.events.tables.attributes import Attributes
from sidecart.streams.events.tables.chunk import Chunk, chunks
from sidecart.streams.events.tables.export import CatalogueExport
from sidecart.streams.events.tables.table import Table
from sidecart.streams.events.tables.variants import Variants

TOTALS = ["Total", "TOTAL", "Totals", "Grand Total", "Grand total"]
NO_IMAGE = "no_selection"
STOCK_FIELDS = {"item_id", "in_stock", "price", "sale_price"}
BATCH = 200  # Few enough to be let go of before the garbage collector has to walk them.


class CatalogueReader:
    def __init__(self, table: Table, export: CatalogueExport, now: int) -> None:
        self._table, self._export, self._now = table, export, now
        layout, header = table.layout, table.layout.header
        tests = (*export.not_on_sale, *export.always_in_stock, *export.no_price)
        flags = {*layout.tested(*tests, export.translation, export.only_through_parent)}
        flags |= {*layout.option_places, *header.matching(export.stock_by_location)}
        # A shop's own status column may be of use to its rules as well. A platform's is not.
        self._attributes = Attributes(layout, export, {*layout.used, *(flags if export.name else ())})
        self._places = sorted({*layout.used, *flags, *self._attributes.places})
        describes = layout.categories or self._attributes.places or layout.places.keys() - STOCK_FIELDS
        self.only_stock = not describes and len(layout.places) > 1

    def batches(self) -> Iterator[list[Product]]:
        has_variants = self._table.layout.places.keys() & {"parent_id", "variants"} or self._export.only_through_parent
        variants = Variants(self._table, self._export, self._attributes, self._places) if has_variants else None
        for chunk in chunks(self._table, self._places):
            products = self._stock_updates(chunk) if self.only_stock else self._products(chunk, variants)
            good = products if chunk.good.all() else compress(products, chunk.good.to_list())
            while batch := list(islice(good, BATCH)):
                yield batch

    def _stock_updates(self, chunk: Chunk) -> Iterator[Product]:
        """A table of nothing but stock and prices must not replace the items' entries."""
        item_id = self._item_ids(chunk)
        in_stock, price = offers.stock(chunk, self._export), offers.prices(chunk, self._export, self._now)
        chunk.skip(in_stock.is_null() & price.is_null(), "with neither stock nor a price")
        return map(StockUpdate.of, item_id.to_list(), in_stock.to_list(), price.to_list())

    def _products(self, chunk: Chunk, variants: Variants | None) -> Iterator[Product]:
        export = self._export
        self._skip_pictures(chunk)
        if variants:
            variants.complete(chunk)
        item_id = self._item_ids(chunk)
        self._skip_translations(chunk, item_id)
        attributes, brands = self._attributes.read(chunk), chunk.words("brand").to_list()
        if variants:
            attributes = variants.with_inherited(chunk, attributes)
        if export.brand_attribute:
            attributes = list(attributes)
            named = (own.get(export.brand_attribute) for own in attributes)
            brands = [
                brand or (name if isinstance(name, str) else None) for brand, name in zip(brands, named, strict=True)
            ]
        categories = chunk.categories()
        image = _addresses(chunk, "image_url", export.image_url).fill_null(_addresses(chunk, "product_image", "{}"))
        return map(
            Product,
            item_id.to_list(),
            chunk.words("title").to_list(),
            map(itemgetter(0), categories),
            brands,
            offers.prices(chunk, export, self._now).to_list(),
            _values(chunk.numbers("rating")),
            self._in_stock(chunk, item_id).to_list(),
            _values(chunk.raw("parent_id")),
            attributes,
            map(itemgetter(1), categories),
            _values(image),
            _values(_addresses(chunk, "url", export.url)),
        )

    def _in_stock(self, chunk: Chunk, item_id: pl.Series) -> pl.Series:
        """A shop may give all of a product's sizes one SKU. They are then one item, in stock while any size is."""
        in_stock = offers.stock(chunk, self._export).fill_null(True)
        if self._export.first_row_is_product and item_id.n_unique() < len(item_id):
            return in_stock | item_id.is_in(item_id.filter(in_stock & chunk.good).implode()).fill_null(False)
        return in_stock

    def _item_ids(self, chunk: Chunk) -> pl.Series:
        item_id = chunk.item_ids()
        chunk.refuse("item_id", item_id.is_null(), "is empty")
        if (totals := item_id.is_in(TOTALS)).any():
            chunk.skip(totals & chunk.text("title").is_null(), "with totals")
        return item_id

    def _skip_pictures(self, chunk: Chunk) -> None:
        """Each further picture of a product may have a row, which names the product and nothing else of a variant."""
        if "parent_id" in chunk and chunk.text("item_id").null_count():
            columns = [
                *map(chunk.text, ("item_id", "title", "price")),
                *map(chunk.text_at, chunk.table.layout.option_places),
            ]
            is_bare = pl.select(pl.all_horizontal(column.is_null() for column in columns)).to_series()
            chunk.skip(is_bare & chunk.text("parent_id").is_not_null(), "with no variant")

    def _skip_translations(self, chunk: Chunk, item_id: pl.Series) -> None:
        if not (is_translation := chunk.any_of([self._export.translation])).any():
            return
        repeated = []
        for row in is_translation.arg_true():
            if item_id[row] in self._described:
                repeated.append(row)
            self._described.add(item_id[row])
        chunk.skip(chunk.constant(False, pl.Boolean).scatter(repeated, True), "for another store view")

    @cached_property
    def _described(self) -> set[str]:
        """The items that have a row of their own, or whose first translation has stood in for one."""
        rows = chunks(self._table.quietly(), self._places)
        return {item for chunk in rows for item in chunk.item_ids().filter(~chunk.any_of([self._export.translation]))}


def _values(column: pl.Series) -> Iterator | list:
    return repeat(None) if column.null_count() == len(column) else column.to_list()


def _addresses(chunk: Chunk, field: str, template: str) -> pl.Series:
    """The first address in each cell. What is not a whole address goes into the export's template."""
    if field not in chunk:
        return chunk.raw(field)
    first = cells.ids(chunk.text(field)).replace(NO_IMAGE, None)
    if (several := first.str.contains_any([",", "|", "["])).any():
        first = first.str.replace_all(r"""^\[["']|(?:["']?, |["']?,["']?http|\||["']\]$).*""", "").zip_with(
            several, first
        )
    if template != "{}":
        before, _, after = template.partition("{}")
        first = first.zip_with(first.str.contains("://", literal=True), before + first.str.strip_prefix("/") + after)
    return first.set(first.str.len_bytes() > limits.TEXT_CHARACTERS, None)


def describe(chunk: Chunk, rows: pl.DataFrame, products: dict[str, Product]) -> None:
    """Add to `products` what the first row to sell each item says of it."""
    # Lines that are returned or free are often stock corrections, with a remark in place of the title.
    sold = rows.filter("good", pl.col("quantity") > 0, pl.col("price").fill_null(1) > 0).drop_nulls("item_id")
    firsts = sold.unique("item_id", keep="first", maintain_order=True)
    firsts = firsts.filter(pl.Series([item not in products for item in firsts["item_id"].to_list()], dtype=pl.Boolean))
    if firsts.is_empty():
        return
    theirs = Chunk(chunk.table, chunk.frame[chunk.lines.search_sorted(firsts["line"])], {})
    columns = (
        firsts["item_id"],
        theirs.words("title"),
        theirs.categories(),
        theirs.words("brand"),
        firsts["price"].clip(0, limits.MAGNITUDE),
    )
    for item_id, title, (category, others), brand, price in compress(zip(*columns, strict=True), theirs.good):
        if title or category or brand:
            products[item_id] = Product(item_id, title, category, brand, price, other_categories=others)
