"""The embedding models by name."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from sidecart.models.embeddings.eges import Eges, EgesSettings
from sidecart.models.embeddings.model import ItemModel
from sidecart.models.embeddings.poincare import (
    EuclideanTrainer,
    LorentzTrainer,
    Metric,
    PoincareSettings,
    PoincareTrainer,
)
from sidecart.models.embeddings.settings import Bert4RecSettings, Checked
from sidecart.models.embeddings.skipgram import Item2Vec, SkipGramSettings
from sidecart.models.embeddings.spaces import BALL, FLAT, HYPERBOLOID, SPHERE, Space
from sidecart.models.embeddings.walks import DeepWalkSettings, Node2VecSettings, Walker


class _Kind(NamedTuple):
    build: Callable[[Any], ItemModel]
    settings: type[Checked]
    space: Space


def _bert4rec(settings: Bert4RecSettings) -> ItemModel:
    from sidecart.models.embeddings.bert4rec import Bert4Rec  # No other model should pay for importing torch.

    return Bert4Rec(settings)


_KINDS = {
    "poincare": _Kind(partial(Metric, trainer=PoincareTrainer), PoincareSettings, BALL),
    "lorentz": _Kind(partial(Metric, trainer=LorentzTrainer), PoincareSettings, HYPERBOLOID),
    "euclidean": _Kind(partial(Metric, trainer=EuclideanTrainer), PoincareSettings, FLAT),
    "item2vec": _Kind(Item2Vec, SkipGramSettings, SPHERE),
    "deepwalk": _Kind(Walker, DeepWalkSettings, SPHERE),
    "node2vec": _Kind(Walker, Node2VecSettings, SPHERE),
    "eges": _Kind(Eges, EgesSettings, SPHERE),
    "bert4rec": _Kind(_bert4rec, Bert4RecSettings, SPHERE),
}
NAMES = tuple(_KINDS)


def _kind(name: str) -> _Kind:
    if name not in _KINDS:
        raise ValueError(f"there is no embedding model called {name!r}; choose from {', '.join(NAMES)}")
    return _KINDS[name]


def space_of(name: str) -> Space:
    return _kind(name).space


def create(name: str, **settings: Any) -> ItemModel:
    kind = _kind(name)
    return kind.build(msgspec.convert(settings, kind.settings))
