"""The embedding models by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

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


def _bert4rec(settings: Bert4RecSettings) -> ItemModel:
    from sidecart.models.embeddings.bert4rec import Bert4Rec  # No other model should pay for importing torch.

    return Bert4Rec(settings)


# For each name: what builds the model from its settings, and the type of those settings.
_MODELS: dict[str, tuple[Callable[[Any], ItemModel], type[CheckedSettings]]] = {
    "poincare": (partial(MetricModel, trainer=PoincareTrainer), PoincareSettings),
    "lorentz": (partial(MetricModel, trainer=LorentzTrainer), PoincareSettings),
    "euclidean": (partial(MetricModel, trainer=EuclideanTrainer), PoincareSettings),
    "item2vec": (Item2Vec, SkipGramSettings),
    "deepwalk": (WalkModel, DeepWalkSettings),
    "node2vec": (WalkModel, Node2VecSettings),
    "eges": (Eges, EgesSettings),
    "bert4rec": (_bert4rec, Bert4RecSettings),
}
NAMES = tuple(_MODELS)


def create(name: str, **settings: Any) -> ItemModel:
    if name not in _MODELS:
        raise ValueError(f"there is no embedding model called {name!r}; choose from {', '.join(NAMES)}")
    build, settings_type = _MODELS[name]
    return build(msgspec.convert(settings, settings_type))
