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
    MetricModel,
    PoincareSettings,
    PoincareTrainer,
)
from sidecart.models.embeddings.settings import Bert4RecSettings, CheckedSettings
from sidecart.models.embeddings.skipgram import Item2Vec, SkipGramSettings
from sidecart.models.embeddings.walks import DeepWalkSettings, Node2VecSettings, WalkModel


class _Entry(NamedTuple):
    build: Callable[[Any], ItemModel]
    settings: type[CheckedSettings]


def _bert4rec(settings: Bert4RecSettings) -> ItemModel:
    from sidecart.models.embeddings.bert4rec import Bert4Rec  # No other model should pay for importing torch.

    return Bert4Rec(settings)


_MODELS = {
    "poincare": _Entry(partial(MetricModel, trainer=PoincareTrainer), PoincareSettings),
    "lorentz": _Entry(partial(MetricModel, trainer=LorentzTrainer), PoincareSettings),
    "euclidean": _Entry(partial(MetricModel, trainer=EuclideanTrainer), PoincareSettings),
    "item2vec": _Entry(Item2Vec, SkipGramSettings),
    "deepwalk": _Entry(WalkModel, DeepWalkSettings),
    "node2vec": _Entry(WalkModel, Node2VecSettings),
    "eges": _Entry(Eges, EgesSettings),
    "bert4rec": _Entry(_bert4rec, Bert4RecSettings),
}
NAMES = tuple(_MODELS)


def create(name: str, **settings: Any) -> ItemModel:
    if name not in _MODELS:
        raise ValueError(f"there is no embedding model called {name!r}; choose from {', '.join(NAMES)}")
    return _MODELS[name].build(msgspec.convert(settings, _MODELS[name].settings))
