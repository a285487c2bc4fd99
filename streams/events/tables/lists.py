"""Cells that hold several values."""

import ast
import re
from contextlib import suppress

import msgspec

_decode_list = msgspec.json.Decoder(list[str | int | float | bool | None]).decode


def bracketed(text: str) -> list[str] | None:
    """The values of a list as JSON or Python writes it, or None if the text is not one."""
    if text.startswith("[") and text.endswith("]"):
        with suppress(msgspec.DecodeError):
            return [str(value).strip() for value in _decode_list(text) if value not in (None, "")]
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(values := ast.literal_eval(text), list) and all(isinstance(value, str) for value in values):
                return [value.strip() for value in values if value]
    return None


def split(text: str, separators: str) -> list[str]:
    """The parts between any of these characters. One with a backslash before it is no separator."""
    if not separators:
        return [text]
    escaped = f"[{re.escape(separators)}]"
    parts = (re.sub(rf"\\({escaped})", r"\1", part).strip() for part in re.split(rf"(?<!\\){escaped}", text))
    return [part for part in parts if part]
