"""An item's attributes: the columns that are no field, and the names and values that an export lists."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import polars as pl

from sidecart.models.shop import Scalar
from sidecart.streams.events import limits
from sidecart.streams.events.tables import lists
from sidecart.streams.events.tables.chunk import Chunk
from sidecart.streams.events.tables.columns import Layout
from sidecart.streams.events.tables.export import CatalogueExport
from sidecart.streams.events.tables.names import plain

# A longer text is left out, so that every item fits in a record.
ATTRIBUTE_BYTES = limits.RECORD_BYTES // (2 * limits.ATTRIBUTES)
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
GROUPED_NUMBER = re.compile(r"\W*\d+(,\d+|(,\d{3})+(\.\d+)?)( ?[^\d,]+)?")  # "1,5 kg" and "1,200" are one value.
PROSE = re.compile(r".*(description|body|note|comment|text|title|name|address|url|link).*")
TAGS = re.compile(r".*(tag|label|keyword)s")
LONGEST_LISTED_VALUE = 60
OF_ONE_VARIANT = re.compile(r"variant_.*|.*(sku|gtin|barcode|price).*|id|token")  # Never passed on to another.


@lru_cache(1 << 10)
def attribute_name(column: str) -> str:
    """ "Age Limit" is `age_limit`."""
    return "_".join(re.findall(r"[^\W_]+", column.lower()))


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

    def read(self, chunk: Chunk) -> Iterator[dict[str, Any]]:
        columns = [
            (name, _values(name, texts))
            for name, place in self.columns.items()
            if (texts := _short(chunk.text_at(place))).null_count() < len(texts)
        ]
        listed = self._listed(chunk) if self.named or "attributes" in chunk else None
        crowded = listed or len(columns) > limits.ATTRIBUTES
        for row in range(len(chunk.frame)):
            attributes = next(listed) if listed else {}
            for name, column in columns:
                if (value := column[row]) is not None:
                    attributes[name] = value
            yield within_limit(attributes) if crowded else attributes

    def _listed(self, chunk: Chunk) -> Iterator[dict[str, Any]]:
        """From pairs of columns with a name and a value, and from a cell such as "size=S,colour=Red"."""
        naming, separator = self._export.naming, self._export.value_separator
        named = [(chunk.text_at(name).to_list(), chunk.text_at(value).to_list()) for name, value in self.named]
        for row, packed in enumerate(chunk.text("attributes").to_list()):
            pairs = [(names[row], values[row]) for names, values in named]
            pairs += re.findall(r'(?:^|,)(\w+)="?(.*?)"?(?=,\w+=|$)', packed or "", re.DOTALL)
            yield {
                attribute_name(name): _one_or_several(lists.split(text, separator))
                for name, text in pairs
                if name and text and len(text.encode()) <= ATTRIBUTE_BYTES
                if not (naming and text == naming.no_option) and not re.fullmatch(self._export.private, plain(name))
            }


def within_limit(attributes: dict[str, Any]) -> dict[str, Any]:
    return attributes if len(attributes) <= limits.ATTRIBUTES else dict(list(attributes.items())[: limits.ATTRIBUTES])


def _short(texts: pl.Series) -> pl.Series:
    return texts.set(texts.str.len_bytes() > ATTRIBUTE_BYTES, None)


def _values(name: str, texts: pl.Series) -> list[Any]:
    distinct = texts.drop_nulls().unique()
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
    spaced_as_prose = "|" not in text and re.search("[,;] ", text)
    if spaced_as_prose and not are_tags and not any(part in column for part in parts):
        return None
    return list(map(_typed, parts))


def _one_or_several(texts: list[str]) -> Scalar | list[Scalar]:
    return _typed(texts[0]) if len(texts) == 1 else list(map(_typed, texts))


def _typed(text: str) -> Scalar:
    """So that a rule can compare an age limit. A code with a leading zero, or an apostrophe to keep it, stays text."""
    if number := NUMBER.fullmatch(text[1:] if text.startswith("'-") else text):
        return float(number[0]) if number[2] else int(number[0])
    if text.startswith("'") and text[1:].isdecimal():
        return text[1:]
    return {"true": True, "false": False}.get(text.lower(), text)
