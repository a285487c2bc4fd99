"""Links each variant to its parent, and gives it what the export writes only once for the whole product.

A parent's row may be anywhere in the file, so the file is read ahead. What is kept is a few cells for each product.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from sidecart.streams.events.tables import cells
from sidecart.streams.events.tables.attributes import OF_ONE_VARIANT, Attributes, within_limit
from sidecart.streams.events.tables.chunk import Chunk, chunks, shortened
from sidecart.streams.events.tables.export import CatalogueExport
from sidecart.streams.events.tables.source import cell
from sidecart.streams.events.tables.table import Table

REFERENCE = "reference"  # How a variant names its parent: by an id, a SKU, a handle or a name.


class Variants:
    def __init__(self, table: Table, export: CatalogueExport, attributes: Attributes, places: Sequence[int]) -> None:
        self._table, self._export, self._attributes = table.quietly(), export, attributes
        self._listed_by = dict(self._listed_variants())
        self._first_rows = self._read_first_rows()
        self._parent_attributes: dict[str, dict[str, Any]] = {}
        self._parent_rows = None if export.first_row_is_product else self._read_parent_rows(places)

    def complete(self, chunk: Chunk) -> None:
        """Fill in the chunk's empty cells, and give it the columns `parent_id` and `withdrawn`."""
        references = self._references(chunk)
        chunk.set_text(REFERENCE, references)
        if "product_image" in chunk:  # Later rows have the product's further pictures here.
            chunk.set_text(cell(self._table.layout.places["product_image"]), chunk.constant(None, pl.String))
        parent_id, parent_withdrawn = references, chunk.constant(None, pl.Boolean)
        for prefix in filter(None, (prefix for prefix, _ in self._export.parent_keys)):
            parent_id = parent_id.str.strip_prefix(prefix)
        if self._parent_rows is not None:
            _fill(chunk, parents := _rows_of(references, self._parent_rows))
            parent_id, parent_withdrawn = parents["item_id"].fill_null(parent_id), parents["withdrawn"]
            if self._export.url != "{}":  # The shop has a page for the product, and none for a variant.
                chunk.set_text("url", parents["url"].fill_null(chunk.text("url")))
        _fill(chunk, _rows_of(references, self._first_rows))
        chunk.set_text("parent_id", parent_id)

        withdrawn = parent_withdrawn.fill_null(False)
        if list(self._table.layout.tested(test := self._export.only_through_parent)):
            withdrawn = chunk.any_of([test]) & parent_withdrawn.fill_null(True)
        chunk.frame = chunk.frame.with_columns(withdrawn=withdrawn)

    def with_inherited(self, chunk: Chunk, own: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        """Each row's attributes, with those of its parent that it does not have itself."""
        if not self._parent_attributes:
            return own
        inherited = map(self._parent_attributes.get, chunk.frame[REFERENCE].to_list())
        return (within_limit(theirs | mine) if theirs else mine for theirs, mine in zip(inherited, own, strict=True))

    def _listed_variants(self) -> Iterator[tuple[str, str]]:
        """Each variant with its parent, in an export whose parents list their variants."""
        places = self._table.layout.places
        for chunk in chunks(self._table, [places["item_id"], places["variants"]]) if "variants" in places else ():
            for parent, listed in zip(chunk.ids("item_id"), chunk.text("variants"), strict=True):
                yield from ((sku.strip(), parent) for sku in re.findall(self._export.variant_pattern, listed or ""))

    def _references(self, chunk: Chunk) -> pl.Series:
        if self._export.first_row_is_product:
            return shortened(chunk.words("parent_id")).alias(REFERENCE)
        references = chunk.ids("parent_id")
        # Databases write 0 for "no parent". Where groups are numbered from 0, it is no commoner than the others.
        if (references == "0").any() and "0" in references.drop_nulls().mode():
            references = references.replace("0", None)
        if self._listed_by:
            references = references.fill_null(
                cells.meanings(cells.ids(chunk.text("item_id")), self._listed_by.get, pl.String)
            )
        return references.alias(REFERENCE)

    def _shared_places(self, *fields: str) -> list[int]:
        layout = self._table.layout
        places = [layout.places[field] for field in ("title", "brand", *fields) if field in layout.places]
        return [*places, *(place for place, _ in layout.categories)]

    def _read_first_rows(self) -> pl.DataFrame:
        """For each parent, the shared cells of the first variant that has a title."""
        shared = self._shared_places("product_image")
        if self._export.first_row_is_product:
            shared += self._table.layout.tested(*self._export.not_on_sale)
            shared += (name for name, _ in self._attributes.named)
            shared += (place for name, place in self._attributes.columns.items() if not OF_ONE_VARIANT.fullmatch(name))
        keys = (place for field, place in self._table.layout.places.items() if field in ("item_id", "parent_id"))
        found = []
        for chunk in chunks(self._table, sorted({*shared, *keys})):
            references = self._references(chunk)
            # Most variants come after their product's first row and have no title, so they need not be looked at.
            wanted = references.is_not_null() & (references.is_first_distinct() | chunk.text("title").is_not_null())
            chunk = chunk.with_rows(chunk.frame.filter(wanted))
            rows = _texts(chunk, shared).with_columns(references.filter(wanted), last=chunk.text("title").is_null())
            found.append(_one_each([rows]))
        return _one_each(found)

    def _read_parent_rows(self, places: Sequence[int]) -> pl.DataFrame | None:
        """The rows that variants name as their parent, if the file has such rows."""
        wanted, found = self._first_rows[REFERENCE].implode(), []
        for chunk in chunks(self._table, places):
            for keys in self._keys(chunk):
                if not (is_parent := keys.is_in(wanted).fill_null(False)).any():
                    continue
                parents, keys = chunk.with_rows(chunk.frame.filter(is_parent)), keys.filter(is_parent)
                is_translation = parents.any_of([self._export.translation])
                found.append(
                    _texts(parents, self._shared_places("image_url")).with_columns(
                        keys.alias(REFERENCE),
                        item_id=parents.item_ids(),
                        url=parents.text("url"),
                        withdrawn=parents.any_of(self._export.not_on_sale),
                        last=is_translation,
                    )
                )
                for key, attributes, later in zip(keys, self._attributes.read(parents), is_translation, strict=True):
                    if not (later and key in self._parent_attributes):
                        shared = {
                            name: value for name, value in attributes.items() if not OF_ONE_VARIANT.fullmatch(name)
                        }
                        self._parent_attributes[key] = shared
        return _one_each(found) if found else None

    def _keys(self, chunk: Chunk) -> Iterator[pl.Series]:
        """The references that would mean each row."""
        if not self._export.parent_keys:
            yield cells.ids(chunk.text("item_id"))
        for prefix, column in self._export.parent_keys:
            if (place := self._table.layout.header.first(column)) is not None:
                yield prefix + cells.ids(chunk.text_at(place))


def _texts(chunk: Chunk, places: Iterable[int]) -> pl.DataFrame:
    return pl.DataFrame({"line": chunk.lines} | {cell(place): chunk.text_at(place) for place in places})


def _one_each(rows: list[pl.DataFrame]) -> pl.DataFrame:
    """The first row for each reference, passing over those marked `last` where there is another."""
    if not rows:
        return pl.DataFrame(schema={REFERENCE: pl.String})
    return pl.concat(rows).sort("last", "line").unique(REFERENCE, keep="first")


def _rows_of(references: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    return references.to_frame().join(rows, on=REFERENCE, how="left", maintain_order="left")


def _fill(chunk: Chunk, others: pl.DataFrame) -> None:
    for name in others.columns:
        if name.startswith("cell"):
            chunk.set_text(name, chunk.text_in(name).fill_null(others[name]))
