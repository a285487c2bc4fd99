"""The flags of every command that reads files: the `[input]` settings."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Reading = dict[str, Any]


def _flag(name: str, metavar: str, help: str) -> Any:
    """Every such flag can be given again with `FILE:` before its value."""
    return Annotated[list[str] | None, Option(name, metavar=metavar, help=help)]


_MAPPINGS = ("columns", "types")
_FLAGS = {
    "columns": _flag(
        "--column",
        "FIELD=NAME",
        "Where a table holds a field. Repeatable. FILE:VALUE applies this or a flag below to one file or glob.",
    ),
    "item_key": _flag("--item-key", "product_id|sku", "Which of the two names an item."),
    "types": _flag("--type", "[WORD=]TYPE", "The event type of every row, or of a word. Repeatable."),
    "time_format": _flag("--time-format", "FORMAT", "day-first, month-first, row-order or a strftime pattern."),
    "timezone": _flag("--timezone", "ZONE", "Of a table's times that name none. [UTC]"),
    "decimal": _flag("--decimal", ".|,", "A table's decimal mark."),
    "separator": _flag("--separator", "CHAR|tab", "What separates a table's cells."),
    "guest_id": _flag("--guest-id", "ID", "The shopper id that a table gives to every guest. [guest]"),
    "encoding": _flag("--encoding", "NAME", "Of a CSV or TSV file. [utf-8]"),
    "describe_items": Annotated[
        bool | None,
        Option("--describe-items/--no-describe-items", help="Make catalogue entries of the titles in event rows."),
    ],
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, whose `reading` parameter gets those that were given."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name)) not in (None, [])}
        values = (each for value in arguments.values() for each in (value if isinstance(value, list) else [value]))
        command(**arguments, reading=_by_file(given, [value for value in values if isinstance(value, Path)]))

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _FLAGS.items()
    ]
    vars(with_flags)["__signature__"] = inspect.Signature([*own, *flags])
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return with_flags


def _by_file(flags: dict[str, Any], paths: list[Path]) -> Reading:
    """The settings for every file, with those for some under `files`.

    What comes before a colon is a file only if the command names one that it matches, since "%H:%M" has a colon too.
    """
    from sidecart.streams.events.settings import names_file

    reading: Reading = {}
    for name, values in flags.items():
        if not isinstance(values, list):
            reading[name] = values
            continue
        for value in values:
            settings = reading
            colons = (place for place, character in enumerate(value) if character == ":")
            if end := next((end for end in colons if any(names_file(value[:end], path) for path in paths)), None):
                settings, value = reading.setdefault("files", {}).setdefault(value[:end], {}), value[end + 1 :]
            settings[name] = f"{settings[name]};{value}" if name in _MAPPINGS and name in settings else value
    return reading
