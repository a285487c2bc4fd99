"""The flags of every command that reads files: the `[input]` settings."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

Reading = dict[str, Any]


def _flag(kind: Any, name: str, metavar: str | None, help: str) -> Any:
    return Annotated[kind | None, Option(name, metavar=metavar, help=help)]


_FLAGS = {
    "item_key": _flag(str, "--item-key", "product_id|sku", "Which of the two names an item."),
    "columns": _flag(list[str], "--column", "FIELD=NAME", "Where a table holds a field. Repeatable."),
    "types": _flag(list[str], "--type", "[WORD=]TYPE", "The event type of every row, or of a word. Repeatable."),
    "time_format": _flag(str, "--time-format", "FORMAT", "day-first, month-first, row-order or a strftime pattern."),
    "timezone": _flag(str, "--timezone", "ZONE", "Of a table's times that name none. [UTC]"),
    "decimal": _flag(str, "--decimal", ".|,", "A table's decimal mark."),
    "separator": _flag(str, "--separator", "CHAR|tab", "What separates a table's cells."),
    "guest_id": _flag(str, "--guest-id", "ID", "The shopper id that a table gives to every guest. [guest]"),
    "encoding": _flag(str, "--encoding", "NAME", "Of a CSV or TSV file. [utf-8]"),
    "describe_items": _flag(
        bool, "--describe-items/--no-describe-items", None, "Make catalogue entries of the titles in event rows."
    ),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, whose `reading` parameter gets those that were given."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name)) not in (None, [])}
        reading = {name: ";".join(value) if isinstance(value, list) else value for name, value in given.items()}
        command(**arguments, reading=reading)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _FLAGS.items()
    ]
    vars(with_flags)["__signature__"] = inspect.Signature([*own, *flags])
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return with_flags
