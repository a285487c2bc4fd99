"""The purchase and satisfaction model, in the shop's own ids."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import msgspec
import numpy as np

from sidecart.models.embeddings import archive
from sidecart.models.embeddings.checks import checked_id, checked_ids, positive
from sidecart.models.satisfaction.posterior import Posterior, Prediction, SatisfactionSettings
from sidecart.models.satisfaction.scores import PURCHASE
from sidecart.models.satisfaction.signals import SignalScaler
from sidecart.models.tables.groups import TableGroup
from sidecart.models.tables.ids import IdMap

_NAME = "satisfaction"


class Outcome(NamedTuple):
    """`signal` is "purchase", "refund", "rating", "dwell", or the name of any amount, such as "hours"."""

    user_id: str
    item_id: str
    signal: str = PURCHASE
    value: float = 0.0


def _outcome(given: Any) -> Outcome:
    if not isinstance(given, tuple | list) or not 2 <= len(given) <= len(Outcome._fields):
        raise ValueError(
            f"an outcome is (user, item), (user, item, signal) or (user, item, signal, value), not {given!r}"
        )
    return Outcome(*given)


def _rows(ids: IdMap, names: Sequence[str]) -> np.ndarray:
    """-1 for a name that the model has not seen."""
    return np.array([ids.rows.get(name, -1) for name in checked_ids(names)], np.int64)


class Satisfaction:
    """Predicts whether a shopper will buy an item, and how much they will like it.

    >>> model = Satisfaction().fit([("ann", "kettle"), ("ann", "kettle", "rating", 1), ("bo", "mug")])
    >>> bool(model.predict("ann", ["kettle"]).score[0] < 0)
    True
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = msgspec.convert(settings, SatisfactionSettings)
        self._posterior, self._signals = Posterior(self.settings), SignalScaler(self.settings.best_rating)
        self._users, self._items = IdMap(archive.USER_IDS, reserved=0), IdMap(archive.ITEM_IDS, reserved=0)
        self._state = TableGroup(self._posterior, self._signals, self._users, self._items)

    @property
    def items(self) -> list[str]:
        return cast(list[str], self._items.names.copy())

    def fit(self, outcomes: Iterable[Outcome | tuple]) -> Self:
        return self._learn(outcomes, self.settings.sweeps)

    def update(self, outcomes: Iterable[Outcome | tuple]) -> Self:
        """Adds outcomes that the model has not seen, at a cost that does not grow with the past."""
        return self._learn(outcomes, self.settings.update_sweeps)

    def predict(self, user_ids: str | Sequence[str], item_ids: Sequence[str]) -> Prediction:
        """One entry for each item, for one user or for one user each. Strangers get the prior, which is wide."""
        items = _rows(self._items, item_ids)
        users = _rows(self._users, [user_ids] * len(items) if isinstance(user_ids, str) else user_ids)
        if len(users) != len(items):
            raise ValueError(f"there are {len(users)} users but {len(items)} items")
        return self._posterior.predict(users, items)

    def for_user(self, user_id: str, k: int = 10, exclude: Iterable[str] = ()) -> list[tuple[str, float]]:
        """The k items that a shopper is likeliest to buy, each with its probability."""
        items, barred = self.items, _rows(self._items, list(exclude))
        probability = self._posterior.probabilities(_rows(self._users, [user_id]), np.arange(len(items)))[0]
        probability[barred[barred >= 0]] = -1
        best = np.argpartition(-probability, k)[:k] if positive(k) < len(items) else np.arange(len(items))
        best = best[np.lexsort((best, -probability[best]))]
        return [(items[row], float(probability[row])) for row in best if probability[row] >= 0]

    def save(self, directory: str | Path) -> None:
        archive.write(directory, _NAME, self.settings, self._state)

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        saved = archive.read(directory)
        if saved.name != _NAME:
            raise ValueError(f"{directory} holds a {saved.name} model, not a {_NAME} model")
        self = cls(**saved.settings)
        self._state.load(saved.tensors, saved.whole)
        return self

    def _learn(self, outcomes: Iterable[Outcome | tuple], sweeps: int) -> Self:
        numbered = [
            (self._users.row(checked_id(user)), self._items.row(checked_id(item)), *rest)
            for user, item, *rest in map(_outcome, outcomes)
        ]
        self._posterior.learn(self._signals.observations(numbered), len(self._items.names), sweeps)
        return self
