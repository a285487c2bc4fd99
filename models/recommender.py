"""What a worker runs: answers queries from one model version and the live catalogue."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sidecart.models.patch import Patch
from sidecart.models.ranking.history import NO_HISTORY, History, history
from sidecart.models.ranking.lister import Lister, Who
from sidecart.models.ranking.workspace import REASONS
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Past, Pick, Product, Query, Repeats
from sidecart.models.tables.facts import Facts, facts, key
from sidecart.models.tables.model import Model

MOST_PICKS = 200


class _Memo(NamedTuple):
    """Parked on a Past. It is checked before use, so it may be carried over to the shopper's next Past."""

    history: History
    who: Who
    sources: tuple[object, ...]  # What `who` was made from, beside the history.


class Recommender:
    """An answer depends on the query, the stock and the model version, and on nothing else. Not thread-safe."""

    def __init__(self) -> None:
        self._model = Model(ModelSettings())
        self._lister = Lister(self._model, self._stranger)
        self._stock: dict[str, Facts] = {}
        self._categories: dict[str, tuple[str, ...]] = {}  # Of stocked items, for use while the model lacks them.
        self._paths: dict[tuple[str, ...], tuple[str, ...]] = {}  # So that those share their tuples.
        self._epoch = object()  # Replaced when digests that were made earlier no longer hold.

    def apply(self, patch: Patch) -> None:
        """Moves to the next version, given as a whole patch or as the delta from the present one."""
        model, tensors = self._model, patch.tensors
        rows = model.nodes.written(tensors)
        known = rows[rows < len(model.nodes)]
        before, size = model.nodes.rows[["kind", "brand"]][known], len(model.nodes)
        model.load(patch)
        self._lister.configure()
        names = model.names.names
        if patch.whole:
            self._epoch = object()
            self._restock([row for item in self._stock if (row := model.names.rows.get(item))])
            return
        if (
            len(model.encoder.written(tensors))
            or (model.vectors.written(tensors) < size).any()
            or (before != model.nodes.rows[["kind", "brand"]][known]).any()
        ):
            self._epoch = object()
        self._restock([row for row in rows.tolist() if names[row] in self._stock])

    def _restock(self, rows: list[int]) -> None:
        names, nodes = self._model.names.names, self._model.nodes.rows
        columns = zip(*(self._stock[names[row]] for row in rows), strict=True)  # type: ignore[index]
        at = np.array(rows, np.intp)
        for field, values in zip(Facts._fields, columns, strict=False):
            nodes[field][at] = values

    def stock(self, item_id: str, product: Product | None) -> None:
        """Takes the live catalogue's word over the model's, from the next list on. None means deleted."""
        self._stock[item_id] = known = facts(item_id, product)
        path = product.category if product else ()
        self._categories[item_id] = self._paths.setdefault(path, path)
        if row := self._model.names.rows.get(item_id):
            node = self._model.nodes.rows[row]
            node["status"], node["family"], node["group"] = known

    def _stranger(self, item: str) -> tuple[int, int, int]:
        if known := self._stock.get(item):
            return self._model.names.rows.get(self._categories[item], 0), known.group, known.family
        return 0, key("group", item), 0

    def _who(self, past: Past) -> Who:
        memo, sources = past.memo, (self._epoch, past.refunds, past.profile)
        looked_up = history(past.orders, self._model.names, memo.history if memo else NO_HISTORY)
        if not memo or memo.history is not looked_up or memo.sources != sources:
            past.memo = memo = _Memo(looked_up, self._lister.digest(past, looked_up), sources)
        return memo.who

    def recommend(self, queries: Sequence[Query], count: int = 10, repeats: Repeats = "auto") -> list[list[Pick]]:
        """A list for each query, best first. Scores are shares of their list, so they add up to about 1."""
        if not 1 <= count <= MOST_PICKS:
            raise ValueError(f"a list has from 1 to {MOST_PICKS} items, not {count}")
        lister, only_new, lists = self._lister, repeats == "never", []
        names: list[str] = self._model.names.names  # type: ignore[assignment]
        for query in queries:
            length = lister.rank(query, self._who(query.visit.past), count, only_new)
            anchors = (*query.anchors, None)
            lists.append(
                [
                    Pick(names[row], score, REASONS[reason], anchors[because])
                    for row, reason, because, score in lister.picks[:length].tolist()
                ]
            )
        return lists
