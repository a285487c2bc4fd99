"""XML product feeds, such as Google Merchant's in RSS or Atom: each product is a row, and its elements are cells."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import polars as pl

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.journal import Reject
from sidecart.streams.events.opening import open_bytes
from sidecart.streams.events.tables.source import CHUNK_ROWS, TableSource, cell

PRODUCT_ELEMENTS = ("item", "entry", "product", "offer")


class XmlFeed(TableSource):
    def __init__(self, path: Path) -> None:
        self._path = path
        # An element such as `sale_price` may first appear in the last product.
        self.header = list({name: None for product in self._products() for name in product})
        if not self.header:
            elements = ", ".join(f"<{name}>" for name in PRODUCT_ELEMENTS)
            raise SidecartError(f"it is XML, but not a product feed, which has one of {elements}: export it as CSV")

    def chunks(self, places: Sequence[int], reject: Reject) -> Iterator[pl.DataFrame]:
        products, first = self._products(), 1
        while some := list(islice(products, CHUNK_ROWS // 10)):
            columns = {cell(place): [_text(product.get(self.header[place])) for product in some] for place in places}
            rows = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
            yield rows.with_row_index("line", first).cast({"line": pl.Int64})
            first += len(some)

    def _products(self) -> Iterator[dict[str, list[str]]]:
        """One at a time, so that the document is never in memory. ElementTree fetches no external entity."""
        above: list[ElementTree.Element] = []
        try:
            with open_bytes(self._path) as file:
                for event, element in ElementTree.iterparse(file, ("start", "end")):
                    if event == "start":
                        above.append(element)
                        continue
                    above.pop()
                    if above and not any(_name(outer.tag) in PRODUCT_ELEMENTS for outer in above):
                        if _name(element.tag) in PRODUCT_ELEMENTS:
                            yield _values(element)
                        above[-1].remove(element)
        except ElementTree.ParseError as error:
            raise SidecartError(f"it is HTML, or XML with a fault ({error}): export it as CSV") from None


def _name(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def _values(product: ElementTree.Element) -> dict[str, list[str]]:
    values = {_name(name): [value] for name, value in product.attrib.items()}
    # Google's own elements come first, since Atom has an `id` and a `link` too.
    for element in sorted(product, key=lambda element: "base.google.com" not in element.tag):
        if text := (element.text or element.get("href") or "").strip():
            name = _name(element.tag)
            if name not in values or name in ("product_type", "category"):
                values.setdefault(name, []).append(text)
    return values


def _text(values: list[str] | None) -> str | None:
    return (values and (values[0] if len(values) == 1 else msgspec.json.encode(values).decode())) or None
