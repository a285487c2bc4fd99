"""Keeps the learned vectors, Poincare and the network's, and their neighbour lists up with the orders."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from sidecart.models.catalogue.catalogue import Catalogue
from sidecart.models.embeddings.poincare import PoincareSettings, PoincareTrainer
from sidecart.models.embeddings.spaces import BALL, FLAT
from sidecart.models.learning.baskets import Basket, Baskets, draw_pairs
from sidecart.models.learning.extra_embedding import ExtraEmbedding
from sidecart.models.learning.neighbour_lists import NeighbourLists
from sidecart.models.learning.vectors import BATCH, VectorLearner
from sidecart.models.tables.groups import Namespace
from sidecart.models.tables.layout import IN_RANGE, POINCARE_WIDTH
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Tensors
from sidecart.models.tables.statistics import by_demand

# A refresh and a retraining do at most this much, however large the catalogue or the backlog.
_REFRESH_BASKETS, _REFRESH_SEARCHES = 1000, 128
_RETRAIN_STEPS, _RETRAIN_ITEMS, _RETRAIN_SEARCHES = 100, 30_000, 4000
_RETRAIN_PASSES, _RETRAIN_RATE, _HELD_OUT = 2, 1.5e-3, 512
_SEARCHES_AT_ONCE = 500
_FIT_PASSES, _FIT_STEPS, _FIT_RATE, _FIT_ROUND = 4, 400, 5e-3, 100
_FIT_PAIRS, _PAIRS_EACH = 400_000, 8
_FEW_PASSES, _FEW_STEPS = 30, 60  # A short log is gone over more often.
_FIT_ITEMS = 100_000  # The rest of a large catalogue gets its turn in retrainings.


class Spaces:
    def __init__(self, model: Model, catalogue: Catalogue, device: torch.device, rng: np.random.Generator) -> None:
        self.model, self.catalogue, self._rng = model, catalogue, rng
        settings = model.settings
        self.baskets = Baskets()
        self.extra = ExtraEmbedding(model, catalogue) if settings.embedding else None
        self.vectors = VectorLearner(model, catalogue, self.extra, device)
        self._poincare = PoincareTrainer(
            PoincareSettings(dimensions=POINCARE_WIDTH, epochs=8, burn_in=1, update_epochs=2, seed=settings.seed)
        )
        self._poincare_state = Namespace("poincare", self._poincare)
        self._by_poincare, self._by_graph = (
            NeighbourLists(model, "poincare", BALL),
            NeighbourLists(model, "graph", FLAT),
        )
        self._by_likeness = NeighbourLists(model, "similar", FLAT)
        self._uses_network = settings.uses("graph") or settings.uses("encoder")
        self._renewed_to = 0  # Where the last stretch of renewed vectors ended. A restart begins somewhere else.

    @property
    def _trained(self) -> bool:
        return bool(self.model.shop.rows["trainings"][0])

    def _items(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.isin(self.model.nodes.rows["status"][rows], IN_RANGE)]

    def _train_embeddings(self, baskets: Sequence[Basket], changed: np.ndarray, fitting: bool) -> np.ndarray:
        """Fits or updates the Poincare vectors and the extra embedding. Returns the Poincare rows that changed.

        There is one Poincare model. If the extra embedding is one, it supplies the table and no other is trained.
        """
        table, extra, settings = self.model.poincare, self.extra, self.model.settings
        moved = (extra.fit() if fitting else extra.refresh()) if extra else np.zeros(0, np.int32)
        if not settings.uses("poincare"):
            return moved[:0]
        if extra and settings.embedding == "poincare":
            table.put(moved, extra.coordinates(moved, POINCARE_WIDTH))
            return moved
        pairs = draw_pairs(self.model.arrays(), baskets, _PAIRS_EACH, self._rng)[-_FIT_PAIRS:, 1:]
        pairs = np.concatenate(
            [pairs, self._hierarchy(np.arange(len(table)) if fitting else self._some(changed, _REFRESH_BASKETS))]
        )
        moved = (self._poincare.fit if fitting else self._poincare.update)(table.rows, pairs)
        table.changed[moved] = True
        return moved

    def _hierarchy(self, rows: np.ndarray) -> np.ndarray:
        """Edges from products to their types, and from those to their categories. They place rare and unsold items."""
        nodes = self.model.nodes.rows
        rows = self._some(self._items(rows[nodes["type"][rows] != 0]), _FIT_ITEMS)
        types = np.unique(nodes["type"][rows])
        types = types[(nodes["category"][types] != types) & (nodes["category"][types] != 0)]
        edges = [np.column_stack([rows, nodes["type"][rows]]), np.column_stack([types, nodes["category"][types]])]
        return np.concatenate(edges).astype(np.int32)

    def _search(self, rows: np.ndarray) -> None:
        poincare, vectors = self.model.poincare.rows, self.model.vectors.rows
        self._by_poincare.search(poincare, poincare, rows)
        if self.model.settings.uses("graph"):
            self._by_graph.search(vectors["target"], vectors["source"], rows)
            # A type's best sellers are the better substitutes, so only items without a type need these.
            self._by_likeness.search(
                vectors["source"], vectors["source"], rows[self.model.nodes.rows["type"][rows] == 0]
            )
        if self.extra:
            self.extra.search(rows)

    def _encode(self, rows: np.ndarray) -> None:
        self.vectors.encode(rows)
        descriptions = self.catalogue.descriptions
        descriptions.put(rows[descriptions.rows["encoded"][rows] == 0], 1, "encoded")
        self._by_graph.moved(self.model.vectors.rows["target"], rows)
        self._by_likeness.moved(self.model.vectors.rows["source"], rows)

    def _some(self, rows: np.ndarray, most: int) -> np.ndarray:
        return self._rng.choice(rows, min(len(rows), most), replace=False)

    def refresh(self, rows: np.ndarray) -> None:
        """`rows` are the nodes that have changed. New items get vectors and neighbours; a few others' are renewed."""
        model, rows = self.model, self._items(rows)
        baskets, self.baskets.unpaired = self.baskets.newest(min(self.baskets.unpaired, _REFRESH_BASKETS)), 0
        self._by_poincare.moved(model.poincare.rows, self._train_embeddings(baskets, rows, fitting=False))
        self.vectors.read_titles()
        new = rows[self.catalogue.descriptions.rows["encoded"][rows] == 0] if self._trained else rows[:0]
        self._encode(new := self._some(new, _RETRAIN_ITEMS))  # Retrainings get round to any more.
        self._search(np.union1d(new := new[:_RETRAIN_SEARCHES], self._some(rows, _REFRESH_SEARCHES)))
        # What a new item goes with may well go with it, and has to be looked at again to find it.
        self._search(np.unique(model.neighbours.rows["graph"][new])[: len(new) + _REFRESH_SEARCHES])

    def fit(self, most_steps: int = _FIT_STEPS) -> Iterator[None]:
        """Trains both from the baskets held, on a full schedule, and finds every item's neighbours."""
        model, baskets = self.model, list(self.baskets.kept)
        self.baskets.unpaired = self.baskets.untrained = 0
        self._train_embeddings(baskets, np.zeros(0, np.intp), fitting=True)
        self.vectors.read_titles()
        sold = by_demand(model.nodes.rows, self._items(np.flatnonzero(model.nodes.rows["orders"])))
        batches = len(baskets) / BATCH * self._uses_network
        steps = min(math.ceil(max(_FIT_PASSES * batches, min(_FEW_PASSES * batches, _FEW_STEPS))), most_steps)
        for done in range(0, steps, length := min(_FIT_ROUND, steps // 4 + 1)):
            self.vectors.encode(sold[:_FIT_ITEMS])
            drawn = [baskets[at] for at in self._rng.integers(len(baskets), size=length * BATCH)]
            self._note((yield from self.vectors.improve(drawn, (), _FIT_RATE * (1 - done / steps), self._rng)))
        self.renew(sold)

    def renew(self, anchors: np.ndarray) -> None:
        """Makes every vector afresh, and these items' neighbours."""
        self.reindex()
        if self._trained:
            self._encode(self._items(np.arange(len(self.model.nodes))))
        self._search(by_demand(self.model.nodes.rows, self._items(anchors))[:_FIT_ITEMS])

    def retrain(self) -> Iterator[None]:
        """Trains the network on the new baskets and as many old ones, then renews a bounded share of the vectors."""
        kept = list(self.baskets.kept)
        new = min(self.baskets.untrained, len(kept))
        if not new or not self._uses_network:
            return
        self.baskets.untrained = held = min(new // 8, _HELD_OUT)
        usable, steps = len(kept) - held, min(2 * _RETRAIN_PASSES * new // BATCH + 4, _RETRAIN_STEPS)
        size = steps * min(BATCH, 2 * usable) // 2
        drawn = np.column_stack(
            [self._rng.integers(len(kept) - new, usable, size), self._rng.integers(usable, size=size)]
        )
        # A young network has more to learn than to lose.
        rate = max(_RETRAIN_RATE, _FIT_RATE / (1 + self.model.shop.rows["trainings"][0]))
        baskets = [kept[at] for at in drawn.ravel()]
        if self._note((yield from self.vectors.improve(baskets, kept[usable:], rate, self._rng))):
            # The items in demand, and the next stretch of the rest, so that every vector is renewed in turn. Vectors
            # fall behind the network by the steps that it takes, so the stretch is as long as the training was.
            share, count = steps / _RETRAIN_STEPS, len(self.model.nodes)
            wanted = np.unique(draw_pairs(self.model.arrays(), kept[-new:], _PAIRS_EACH, self._rng)[:, 1:])
            first = self._renewed_to or int(self.model.shop.rows["trainings"][0]) * _RETRAIN_ITEMS
            self._renewed_to = first + min(int(share * _RETRAIN_ITEMS), count)
            stretch = np.arange(first, self._renewed_to) % count
            rows = self._items(np.union1d(self._some(wanted, _RETRAIN_ITEMS), stretch))
            self._encode(rows)
            rows = np.union1d(*(self._some(each, int(share * _RETRAIN_SEARCHES)) for each in (wanted, rows)))
            for first in range(0, len(rows), _SEARCHES_AT_ONCE):
                yield
                self._search(rows[first : first + _SEARCHES_AT_ONCE])

    def _note(self, trained: bool) -> bool:
        self.model.shop.put(0, self.model.shop.rows["trainings"][0] + trained, "trainings")
        return trained

    def drop(self, rows: np.ndarray) -> None:
        """These rows are about to mean other items."""
        self.baskets.drop(rows)
        self.vectors.text.put(rows[rows < len(self.vectors.text)], 0)
        if self.extra:
            self.extra.drop(rows)
        self.reindex()

    def reindex(self) -> None:
        self._by_poincare.reset()
        self._by_graph.reset()
        self._by_likeness.reset()

    def dump(self, whole: bool) -> Tensors:
        extra = self.extra.state.dump(whole) if self.extra else {}
        return extra | self.vectors.dump(whole) | self._poincare_state.dump(whole)

    def load(self, tensors: Tensors, whole: bool) -> None:
        self.vectors.load(tensors, whole)
        if self.extra:
            self.extra.state.load(tensors)
        self._poincare_state.load(tensors)
