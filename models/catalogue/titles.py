"""Splits titles into terms, in any language. The only words that it knows are a few sizes."""

import re
import unicodedata
from collections.abc import Iterable

# Chinese, Japanese and Thai put no spaces between words. A run of one such script is read as its pairs of characters.
_UNSPACED = "\u3041-\u309f", "\u30a1-\u30ff", "\u3400-\u9fff", "\u0e01-\u0e5b"
_TOKEN = re.compile("|".join(f"([{script}]+)" for script in _UNSPACED) + rf"|([^\W_{''.join(_UNSPACED)}]+)")
_STEM = 7  # Characters. Endings beyond them are mostly grammar.
_UNIT = 2  # Words this short after a number are its unit, as in "12 fl oz".
_SIZE_WORDS = """
    xs s m l xl xxl small medium large
    klein mittel gross
    petit petite moyen moyenne grand grande
    pequeño pequeña mediano mediana
    piccolo piccola
"""
_SIZES = {word: number for number, word in enumerate(_SIZE_WORDS.split(), 1)}  # Stored, so add new ones at the end.


def tokens(text: str) -> list[str]:
    """Words, numbers and runs of an unspaced script, in lower case."""
    return [match[0] for match in _matches(text)]


def terms(title: str) -> list[str]:
    """What may say what sort of thing it is, each once and in order.

    Sizes, their units and model numbers are left out.
    """
    found, after_number = [], False
    for match in _matches(title):
        token, is_unit = match[0], after_number and len(match[0]) <= _UNIT
        after_number = token.isdecimal() or is_unit
        if match.lastindex != len(_UNSPACED) + 1:
            found += [token[at : at + 2] for at in range(max(len(token) - 1, 1))]
        elif len(token) > 1 and token.isalpha() and not is_unit and token not in _SIZES:
            found.append((token.removesuffix("s").removesuffix("e") if len(token) > 3 else token)[:_STEM])
    return list(dict.fromkeys(found))


def size_of(title: str) -> int:
    """A number for its size word, such as "large" or "XL", or 0."""
    return next((_SIZES[token] for token in reversed(tokens(title)) if token in _SIZES), 0)


def term_bits(hashes: Iterable[int]) -> list[int]:
    """A set of terms as two words of bits, which kernels can intersect."""
    halves = [0, 0]
    for term in hashes:
        halves[term & 1] |= 1 << (term >> 1) % 63
    return halves


def _matches(text: str) -> list[re.Match[str]]:
    return list(_TOKEN.finditer(unicodedata.normalize("NFKC", text).casefold()))
