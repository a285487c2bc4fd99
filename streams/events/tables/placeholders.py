"""Words such as NA and NONE that stand for "no id", unless the file shows one of them to be an id like any other."""

import re
from collections.abc import Iterable

import polars as pl

WORDS = [
    *(spelling for word in ("none", "nil", "unknown", "undefined", "missing") for spelling in (word, word.upper())),
    *("NA", "na", "N.A.", "Null", "Unknown", "Undefined", "Missing", "(none)", "(blank)", "(unknown)", "-", "--", "?"),
    *("anonymous", "Anonymous", "ANONYMOUS", "-1"),
]
NOT_IDS = [*WORDS, "#DIV/0!", "#NAME?", "#REF!", "#VALUE!"]  # In a column of numbers, a formula's error is reported.
SAME_LENGTH_SHARE = 0.8
IDS_LOOKED_AT = 5000


def fits_among(word: str, column: Iterable[pl.Series]) -> bool:
    """Whether the column's ids are codes of a fixed length, of which the word could be one: NA among CA, NB and B7."""
    others: set[str] = set()
    for ids in column:
        others.update(ids.filter(~ids.is_in(WORDS)).drop_nulls().unique().head(IDS_LOOKED_AT))
        if len(others) >= IDS_LOOKED_AT:
            break
    same_length = [other for other in others if len(other) == len(word)]
    return len(same_length) >= SAME_LENGTH_SHARE * len(others) and _form(word) in map(_form, same_length)


def _form(text: str) -> str:
    return re.sub(r"\d", "9", re.sub("[a-z]", "a", re.sub("[A-Z]", "A", text)))
