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
from sidecart.models.embeddings.walks import DeepWalkSettings, Node2VecSettings, Walker


class _Kind(NamedTuple):
    build: Callable[[Any], ItemModel]
    settings: type[Checked]


def _bert4rec(settings: Bert4RecSettings) -> ItemModel:
    from sidecart.models.embeddings.bert4rec import Bert4Rec  # No other model should pay for importing torch.

    return Bert4Rec(settings)


_KINDS = {
    "poincare": _Kind(partial(Metric, trainer=PoincareTrainer), PoincareSettings),
    "lorentz": _Kind(partial(Metric, trainer=LorentzTrainer), PoincareSettings),
    "euclidean": _Kind(partial(Metric, trainer=EuclideanTrainer), PoincareSettings),
    "item2vec": _Kind(Item2Vec, SkipGramSettings),
    "deepwalk": _Kind(Walker, DeepWalkSettings),
    "node2vec": _Kind(Walker, Node2VecSettings),
    "eges": _Kind(Eges, EgesSettings),
    "bert4rec": _Kind(_bert4rec, Bert4RecSettings),
}
NAMES = tuple(_KINDS)


def create(name: str, **settings: Any) -> ItemModel:
    if name not in _KINDS:
        raise ValueError(f"there is no embedding model called {name!r}; choose from {', '.join(NAMES)}")
    return _KINDS[name].build(msgspec.convert(settings, _KINDS[name].settings))
