"""An item's attributes: the columns that are no field, and the names and values that an export lists."""

import re
from collections.abc import Iterable
from itertools import compress
from typing import Any

import polars as pl

from sidecart.models.shop import Scalar
from sidecart.streams.events import limits
from sidecart.streams.events.tables import cells, lists
from sidecart.streams.events.tables.chunk import Chunk
from sidecart.streams.events.tables.columns import Layout
from sidecart.streams.events.tables.export import CatalogueExport
from sidecart.streams.events.tables.names import ATTRIBUTE_BYTES, attribute_name, plain

NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
GROUPED_NUMBER = re.compile(r"\W*\d+(,\d+|(,\d{3})+(\.\d+)?)( ?[^\d,]+)?")  # "1,5 kg" and "1,200" are one value.
PACKED = re.compile(r'(?:^|,)(\w+)="?(.*?)"?(?=,\w+=|$)', re.DOTALL)  # "size=S,colour=Red"
BETWEEN = "\0"
PROSE = re.compile(r".*(description|body|note|comment|text|title|name|address|url|link).*")
TAGS = re.compile(r".*(tag|label|keyword)s")
LONGEST_LISTED_VALUE = 60
OF_ONE_VARIANT = re.compile(r"variant_.*|.*(sku|gtin|barcode|price).*|id|token")  # Never passed on to another.


class Attributes:
    def __init__(self, layout: Layout, export: CatalogueExport, taken: set[int]) -> None:
        """`taken` are the columns that have another use."""
        self._export, header = export, layout.header
        name_pattern, value_pattern = export.named_attributes or ("", "")
        self.named = list(zip(header.matching(name_pattern), header.matching(value_pattern), strict=False))
        taken = taken | {*header.matching(export.private), *(place for pair in self.named for place in pair)}
        columns = {attribute_name(name): place for place, name in enumerate(header.names) if place not in taken}
        columns.pop("", None)
        self.columns = columns

    @property
    def places(self) -> list[int]:
        return [*self.columns.values(), *(place for pair in self.named for place in pair)]

    def read(self, chunk: Chunk) -> Iterable[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{} for _ in range(len(chunk.frame))]
        for name_place, value_place in self.named:
            pairs = chunk.text_at(name_place) + BETWEEN + chunk.text_at(value_place)
            found = cells.per_text(pairs.fill_null(BETWEEN), lambda pair: self._named(*pair.split(BETWEEN, 1)))
            for attributes, named in zip(rows, found, strict=True):
                attributes |= named
        if "attributes" in chunk:
            for attributes, packed in zip(rows, chunk.text("attributes").fill_null("").to_list(), strict=True):
                for name, text in PACKED.findall(packed):
                    attributes |= self._named(name, text)
        for name, place in self.columns.items():
            texts = chunk.text_at(place)
            kept = (texts.str.len_bytes() <= ATTRIBUTE_BYTES).fill_null(False)
            having = rows if kept.all() else compress(rows, kept.to_list())
            for attributes, value in zip(having, _values(name, texts.filter(kept)), strict=True):
                attributes[name] = value
        crowded = "attributes" in chunk or len(self.columns) + len(self.named) > limits.ATTRIBUTES
        return map(within_limit, rows) if crowded else rows

    def _named(self, name: str, text: str) -> dict[str, Any]:
        """The attribute whose name is in a cell too, or none."""
        export = self._export
        if not name or not 0 < len(text.encode()) <= ATTRIBUTE_BYTES or re.fullmatch(export.private, plain(name)):
            return {}
        if export.naming and text == export.naming.no_option:
            return {}
        values = list(map(_typed, lists.split(text, export.value_separator)))
        return {attribute_name(name): values[0] if len(values) == 1 else values}


def within_limit(attributes: dict[str, Any]) -> dict[str, Any]:
    return attributes if len(attributes) <= limits.ATTRIBUTES else dict(list(attributes.items())[: limits.ATTRIBUTES])


def _values(name: str, texts: pl.Series) -> list[Any]:
    distinct = texts.unique()
    values: dict[str, Any] = {text: _typed(text) for text in distinct.to_list()}
    if not PROSE.fullmatch(name):
        for text in distinct.filter(distinct.str.contains(r"[,;|\[]")).to_list():
            values[text] = _several(text, bool(TAGS.fullmatch(name)), values) or values[text]
    return list(map(values.get, texts.to_list()))


def _several(text: str, are_tags: bool, column: dict[str, Any]) -> list[Scalar] | None:
    """The values in a cell, or None if it is one. "north, south" is two only if one of them also stands alone."""
    if (listed := lists.bracketed(text)) is not None:
        return list(map(_typed, listed))
    if text.startswith(("{", "[")) or GROUPED_NUMBER.fullmatch(text):
        return None
    parts = lists.split(text, "|" if "|" in text else ",;")
    if len(parts) < 2 or max(map(len, parts)) > LONGEST_LISTED_VALUE:
        return None
    spaced_as_prose = "|" not in text and ", " in text
    if spaced_as_prose and not are_tags and not any(part in column for part in parts):
        return None
    return list(map(_typed, parts))


def _typed(text: str) -> Scalar:
    """So that a rule can compare an age limit. A code with a leading zero, or an apostrophe to keep it, stays text."""
    if number := NUMBER.fullmatch(text[1:] if text.startswith("'-") else text):
        return float(number[0]) if number[2] else int(number[0])
    if text.startswith("'") and text[1:].isdecimal():
        return text[1:]
    return {"true": True, "false": False}.get(text.lower(), text)
