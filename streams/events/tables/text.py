"""Tells what a text file that is not JSON or XML holds: a table with separators, or a basket on each line."""

from pathlib import Path

from sidecart.streams.events.journal import Journal, Remedy, Unreadable
from sidecart.streams.events.settings import BASKET, EVERY_ROW, InputSettings, as_flags
from sidecart.streams.events.tables import baskets
from sidecart.streams.events.tables.columns import recognise
from sidecart.streams.events.tables.delimited import Delimited, TextFile, find_header
from sidecart.streams.events.tables.source import TableSource

LINES_LOOKED_AT = 200


def open_text(path: Path, settings: InputSettings, journal: Journal) -> TableSource:
    file = TextFile(path, settings.encoding)
    top = file.top(LINES_LOOKED_AT)
    if "\0" in "".join(top[:1]):  # UTF-16 has a zero byte beside every ASCII character.
        raise _not_a_table(top, settings, {"encoding": "utf-16"} if top[0].count("\0") > len(top[0]) // 3 else {})
    header = find_header(top, settings)
    layout = recognise(header[2] if header else [], settings)
    separator = settings.delimiter or baskets.likeliest_separator(top)
    has_known_header = settings.columns or len(layout.used) > 1
    if not layout.item_lists and (
        settings.types.get(EVERY_ROW) == BASKET or (not has_known_header and baskets.look_like_baskets(top, separator))
    ):
        journal.understood["format"] = f"items separated by {separator!r}, no header"
        return baskets.BasketLines(file, separator)
    if not header:
        raise _not_a_table(top, settings, {"separator": " "} if separator == " " and not settings.separator else {})
    above, separator, _ = header
    journal.understood["format"] = (
        f"cells separated by {separator!r}, {f'header on line {above}' if above else 'no header'}"
    )
    return Delimited(file, header)


def _not_a_table(top: list[str], settings: InputSettings, remedy: Remedy) -> Unreadable:
    flags = f"give {as_flags(remedy)}" if remedy else "see --encoding and --separator"
    return Unreadable(
        f"it is not JSON Lines, Parquet, a workbook, or a table in {settings.encoding.removesuffix('-sig')} with "
        f"separators ({flags}): it starts with {''.join(top)[:60]!r}",
        remedy,
    )
