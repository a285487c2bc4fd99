"""What the item encoder reads of each item, as hashes."""

import re
from collections.abc import Sequence

import numpy as np

from sidecart.models.catalogue.titles import terms
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.shop import Product
from sidecart.models.tables.facts import key
from sidecart.models.tables.layout import CATEGORY_LEVELS, DESCRIPTION, TITLE_WORDS
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records

_WORD = re.compile(r"\w+")


class Descriptions(Records):
    def __init__(self, model: Model) -> None:
        super().__init__(LEARNER_ONLY + "descriptions", DESCRIPTION)
        self._model = model
        model.by_node.append(self)
        model.tables.append(self)
        self.unread_titles: dict[int, str] = {}  # New or changed, until the sentence encoder has read them.

    def describe(self, rows: np.ndarray, products: Sequence[Product]) -> None:
        described = self.rows[rows]
        titles = [key("title", p.title) if p.title else 0 for p in products]
        for at in np.flatnonzero(described["title"] != titles).tolist() if self._model.settings.titles else ():
            self.unread_titles[int(rows[at])] = products[at].title or ""
        levels = {path: _padded(_levels(path), CATEGORY_LEVELS) for path in {p.category for p in products}}
        described["title"], described["category"] = titles, [levels[p.category] for p in products]
        described["words"] = [
            _padded([key("word", word) for word in _words(p.title or "")], TITLE_WORDS) for p in products
        ]
        described["encoded"] *= described == self.rows[rows]  # An entry that reads the same needs no new vector.
        self.put(rows, described)

    def forget(self, rows: Sequence[int]) -> None:
        for row in rows:
            self.unread_titles.pop(row, None)


def _words(title: str) -> list[str]:
    """Sizes and model numbers included. A title in another script may have no spaces, so its terms are used."""
    return _WORD.findall(title.lower()) if max(title, default="") < "\u0e00" else terms(title)


def _levels(path: tuple[str, ...]) -> list[int]:
    """The broadest levels, and the leaf."""
    depths = sorted({*range(1, min(len(path), CATEGORY_LEVELS)), len(path)} - {0})
    return [key("category", "\n".join(path[:depth])) for depth in depths]


def _padded(keys: list[int], length: int) -> list[int]:
    return (keys + [0] * length)[:length]
