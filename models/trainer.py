"""What the learner runs: takes in events, and gives out model versions as patches."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
import numpy as np

from sidecart.models.counting.catalogue import Catalogue
from sidecart.models.counting.intake import Intake
from sidecart.models.counting.shortlists import relist
from sidecart.models.patch import Patch
from sidecart.models.ranking.lister import prior
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Click, Lesson, Order, Product, Refund
from sidecart.models.tables.model import Model, settings_of


class Trainer:
    def __init__(self, settings: ModelSettings | None = None) -> None:
        self._model = model = Model(settings or ModelSettings())
        self._catalogue = Catalogue(model)
        self._intake = Intake(model, self._catalogue)
        self._described: list[Product] = []
        model.tables += [*self._catalogue.tables, self._intake.ledger.ring]
        model.ranker.rows["direct"] = prior()
        self._published = False

    @classmethod
    def restore(cls, patches: Iterable[Patch], device: str = "cpu") -> "Trainer":
        trainer = None
        for patch in patches:
            trainer = trainer or cls(msgspec.structs.replace(settings_of(patch), device=device))
            trainer._model.load(patch)
        if trainer is None:
            raise ValueError("there is no model to restore")
        trainer._catalogue.reindex()
        trainer._intake.ledger.reindex()
        trainer._published = True
        return trainer

    def fit(self, products: Sequence[Product], lessons: Sequence[Lesson], progress: Callable[[str], None]) -> None:
        progress("Counting")
        self._catalogue.describe(products)
        self.learn(lessons)
        self.refresh()

    def describe(self, product: Product) -> None:
        self._described.append(product)

    def _shelve(self) -> None:
        if self._described:
            self._catalogue.describe(self._described)
            self._described = []

    def retire(self, item_id: str) -> None:
        self._shelve()
        self._catalogue.retire(item_id)

    def learn(self, lessons: Iterable[Lesson]) -> None:
        self._shelve()
        intake = self._intake
        for lesson in lessons:
            event, user_id, before = lesson.event, lesson.user_id, lesson.before
            if isinstance(event, Click):
                intake.click(event, before)
            elif isinstance(event, Order):
                if intake.admit(user_id, event, before):
                    rows = self._catalogue.rows(event.items)
                    intake.order(event, rows, intake.history(user_id, before.past))
            elif isinstance(event, Refund):
                intake.refund(user_id, event, before)

    def refresh(self) -> None:
        self._shelve()
        stale = self._catalogue.stale
        if len(rows := np.flatnonzero(stale.rows)):
            relist(self._model, rows)
            stale.put(rows, False)

    def retrain(self) -> None:
        self.refresh()

    def forget(self, user_id: str) -> None:
        self._intake.forget(user_id)

    def tally(self) -> dict[str, float]:
        shop = self._model.shop.rows[0]
        return {name: float(shop[name]) for name in ("orders", "lines", "refunds", "checksum")}

    def _dump(self, whole: bool) -> Patch:
        self._shelve()
        stale = self._catalogue.stale
        stale.changed |= stale.rows
        self._model.nodes.changed |= stale.rows
        self._published = True
        return self._model.dump(whole)

    def patch(self) -> Patch | None:
        patch = self._dump(whole=not self._published)
        return patch if patch.tensors else None

    def snapshot(self) -> Patch:
        return self._dump(whole=True)
