"""Feeds the satisfaction model, and keeps each product's score and factors where the ranking reads it."""

import numpy as np

from sidecart.models.satisfaction.live import SatisfactionLearner
from sidecart.models.satisfaction.posterior import SatisfactionSettings
from sidecart.models.shop import TrainingEvent
from sidecart.models.tables.groups import Namespace
from sidecart.models.tables.layout import OPINION_WIDTH
from sidecart.models.tables.model import Model


class SatisfactionUpdater:
    def __init__(self, model: Model) -> None:
        self.model, settings = model, model.settings
        # Only scores are read here, and they need fewer negatives than a ranking would.
        own = SatisfactionSettings(
            dimensions=OPINION_WIDTH, negatives=2, best_rating=settings.best_rating, seed=settings.seed
        )
        self._learner = SatisfactionLearner(own)
        self.state = Namespace("satisfaction", self._learner)
        self._training_events: list[TrainingEvent] = []

    def add(self, training_event: TrainingEvent) -> None:
        if self.model.settings.satisfaction:
            self._training_events.append(training_event)

    def refresh(self) -> None:
        training_events, self._training_events = self._training_events, []
        if training_events:
            rows = self._learner.learn(training_events, self._product_row)
            rows = rows[rows > 0]  # Row 0 stands for every unknown item.
            self.model.nodes.put(rows, self._learner.item_scores(rows), "satisfaction")
            self.model.opinions.upsert(rows, self._learner.item_factors(rows))

    def _product_row(self, item: str) -> int:
        row = self.model.names.rows.get(item, 0)
        return int(self.model.nodes.rows["product_row"][row]) or row

    def forget(self, user_id: str) -> None:
        self.refresh()
        self._learner.forget_shopper(user_id)

    def drop(self, rows: np.ndarray) -> None:
        self._learner.forget_items(rows)
