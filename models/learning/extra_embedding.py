"""The embedding model that the `embedding` setting names: a source of candidates, and an input to the item encoder."""

from collections.abc import Callable, Sequence

import numpy as np

from sidecart.models.catalogue.catalogue import Catalogue
from sidecart.models.embeddings import family
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.spaces import SPHERE
from sidecart.models.learning.neighbour_lists import NeighbourLists
from sidecart.models.shop import Product, TrainingEvent
from sidecart.models.tables.groups import Namespace
from sidecart.models.tables.model import Model

# A refresh does at most this much, however large the backlog.
_REFRESH_TRAINING_EVENTS, _REFRESH_SEARCHES = 2000, 512


class ExtraEmbedding:
    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.model, self.catalogue, settings = model, catalogue, model.settings
        self._embedding = family.create(settings.embedding, **{"seed": settings.seed, **settings.embedding_settings})
        self.state = Namespace("embedding", self._embedding)
        self.input_width = self._embedding.settings.dimensions if "input" in settings.embedding_as else 0
        self._neighbours = NeighbourLists(model, "embedding", self._embedding.space)
        self._training_events: list[TrainingEvent] = []
        self._rng = np.random.default_rng(settings.seed)

    def describe(self, products: Sequence[Product]) -> None:
        self._follow(self._embedding.describe(self.catalogue.rows([each.item_id for each in products]), products))

    def add(self, training_event: TrainingEvent) -> None:
        self._training_events.append(training_event)

    def fit(self) -> np.ndarray:
        """Returns the rows whose vectors changed, as `refresh` does."""
        return self._learn(self._embedding.fit)

    def refresh(self) -> np.ndarray:
        del self._training_events[:-_REFRESH_TRAINING_EVENTS]
        return self._learn(self._embedding.update)

    def coordinates(self, rows: np.ndarray, width: int) -> np.ndarray:
        """The first `width` coordinates of these vectors, padded with zeros if they have fewer."""
        vectors = self._vectors()[rows, :width]
        return np.pad(vectors, ((0, 0), (0, width - vectors.shape[1])))

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """Directions only, since lengths mean something else in each space. Zeros for an item without a vector."""
        return SPHERE.keys(self._vectors()[rows])[:, 1 : 1 + self.input_width] * self.input_width**0.5

    def search(self, rows: np.ndarray) -> None:
        if "candidates" in self.model.settings.embedding_as:
            self._neighbours.search(self._vectors(), self._vectors(), rows)

    def forget(self, user_id: str) -> None:
        self._training_events = [
            training_event for training_event in self._training_events if training_event.user_id != user_id
        ]

    def drop(self, rows: np.ndarray) -> None:
        self._embedding.forget(rows)
        self._neighbours.reset()

    def _vectors(self) -> np.ndarray:
        return self._embedding.padded(len(self.model.nodes))

    def _learn(self, train: Callable[[Sequences], np.ndarray]) -> np.ndarray:
        training_events, self._training_events, known = self._training_events, [], self.model.names.rows
        if not training_events:
            return np.zeros(0, np.int32)
        self._follow(moved := train(Sequences.of_events(training_events, known.get)))
        return moved

    def _follow(self, moved: np.ndarray) -> None:
        """ItemInputs that have no neighbours yet are searched first."""
        self._neighbours.moved(self._vectors(), moved)
        moved = self._rng.permutation(moved)
        listed = self.model.neighbours.rows["embedding"][moved, 0] > 0
        self.search(moved[np.argsort(listed, kind="stable")[:_REFRESH_SEARCHES]])
