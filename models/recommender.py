"""What a worker runs: answers queries from one model version and the live catalogue."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from msgspec.structs import replace

from sidecart.models.patch import Patch
from sidecart.models.ranking.exclusions import FEE
from sidecart.models.ranking.explanation import ModelExplanation, explain
from sidecart.models.ranking.ranker import Ranker
from sidecart.models.ranking.selection import REASONS
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import DAY_MS, Intent, Pick, Product, Query, Repeats
from sidecart.models.tables.layout import ON_SALE, PARENT_ONLY, SOLD_OUT
from sidecart.models.tables.model import Model, in_current_layout
from sidecart.models.tables.statistics import demand_order
from sidecart.models.tables.stock import Stock

MOST_PICKS = 200
_REASONS = np.array(REASONS, object)


class Recommender:
    """An answer depends on the query, the stock and the model version, and on nothing else. Not thread-safe."""

    def __init__(self) -> None:
        self._model = Model(ModelSettings())
        self._stock = Stock(self._model)
        self._ranker = Ranker(self._model, self._stock.stand_in)
        # Nodes are this process's own, since the live catalogue is written over them.
        self._shared = [table for table in self._model.tables if table is not self._model.nodes]
        self._replaced: list[np.ndarray] = []  # Giving their memory back is slow, so it is left to `prepare`.
        self._best_sellers: np.ndarray | None = None

    def prepare(self, patches: Sequence[Patch]) -> None:
        """Makes `apply` quicker. This alone may run in another thread, though not at the same time as `apply`."""
        self._replaced.clear()
        for patch in takewhile(lambda patch: not patch.whole, patches):
            for table in self._shared:
                table.prepare(patch.tensors)

    def apply(self, patch: Patch) -> None:
        """Moves to the next version, given as a whole patch or as the delta from the present one."""
        model, patch = self._model, in_current_layout(patch)
        if patch.restates:
            self._replaced = [table.rows for table in self._shared]
            for table in self._shared:
                table.load(patch.tensors, whole=True)
            model.entries.load(patch.tensors, whole=True)
        elif patch.whole:
            model.load(patch)
            model.nodes.detach()
            self._stock.rename(range(len(model.names.names)))
            self._stock.impose(np.arange(len(model.nodes)))
            self._ranker.forget_users()
        else:
            self._apply_delta(patch)
        self._best_sellers = None
        self._ranker.load_weights()
        self._ranker.follow()

    def _apply_delta(self, patch: Patch) -> None:
        model, tensors = self._model, patch.tensors
        rows, size = model.nodes.written(tensors), len(model.nodes)
        before = model.nodes.rows.take(rows[rows < size])
        model.load(patch)
        after = model.nodes.rows.take(rows[rows < size])
        if (
            len(model.encoder.written(tensors))
            or (model.vectors.written(tensors) < size).any()
            or any((before[field] != after[field]).any() for field in ("category", "type", "brand", "product_row"))
        ):
            self._ranker.forget_users()
        elif len(model.opinions.written(tensors)):
            self._ranker.forget_opinions()
        self._stock.rename(model.names.written(tensors))
        self._stock.impose(rows)

    def stock(self, item_id: str, product: Product | None) -> None:
        """Takes the live catalogue's word over the model's, from the next list on. None means deleted."""
        self._stock.note(item_id, product)

    def restock(self, item_id: str, in_stock: bool | None, price: float | None) -> None:
        """Changes the stock, price or both of an item that the live catalogue has no whole entry for."""
        self._stock.restock(item_id, in_stock, price)

    def recommend(
        self, queries: Sequence[Query], count: int = 10, repeats: Repeats = "auto", intent: Intent = "complements"
    ) -> list[list[Pick]]:
        """A list for each query, best first. Scores are shares of their list, so they add up to about 1."""
        if not 1 <= count <= MOST_PICKS:
            raise ValueError(f"a list has from 1 to {MOST_PICKS} items, not {count}")
        ranked, ends, items = self._ranker.rank(queries, count, repeats == "never", intent)
        # In a loop of their own, the waits for these scattered strings overlap.
        names: list[Any] = [*map(self._model.names.names.__getitem__, ranked["row"].tolist())]
        anchors = map([*items, None].__getitem__, ranked["because"].tolist())
        picks = list(
            map(
                Pick,
                names,
                ranked["score"].tolist(),
                _REASONS[ranked["reason"]].tolist(),
                anchors,
                ranked["chance"].tolist(),
            )
        )
        return [picks[start:end] for start, end in pairwise([0, *ends.tolist()])]

    def explain(
        self, query: Query, item_id: str, count: int = 10, repeats: Repeats = "auto", intent: Intent = "complements"
    ) -> ModelExplanation:
        """Why the item is where it is in the list that `recommend` gives, or what kept it out."""
        return explain(self._model, self._ranker, query, item_id, count, repeats == "never", intent)

    @property
    def now(self) -> int:
        """Where the learned log ends, in milliseconds since 1970."""
        shop = self._model.shop.rows[0]
        return round((shop["origin"] + (shop["now"] or shop["latest_days"].max())) * DAY_MS)

    def best_sellers(self) -> Iterator[str]:
        """Every item that may be recommended, those in most demand first."""
        model = self._model
        if self._best_sellers is None:
            nodes = model.nodes.rows
            rows = np.flatnonzero((nodes["last_seen"] >= model.shop.rows["idle_before"][0]) & (nodes["is_fee"] == 0))
            rows = rows[(nodes["members_row"][rows] == 0) | (nodes["own_orders"][rows] > 0)]
            rows = rows[np.argsort(-nodes["own_orders"][rows], kind="stable")]
            products = np.where(nodes["product_row"][rows], nodes["product_row"][rows], rows)
            self._best_sellers = rows[demand_order(nodes, products)]
        rows = self._best_sellers
        for row in rows[model.nodes.rows["status"][rows] == ON_SALE]:
            yield model.names.names[row]

    def sold_out(self) -> list[str]:
        """The items that the model knows, and that are out of stock but not deleted."""
        rows = np.flatnonzero(self._model.nodes.rows["status"] == SOLD_OUT)
        return [str(self._model.names.names[row]) for row in rows]

    def admit(
        self,
        query: Query,
        item_ids: Sequence[str],
        repeats: Repeats,
        intent: Intent = "complements",
        pinned: bool = False,
    ) -> list[str]:
        """Those of these items that a list for this query may hold. A pin overrules the model's own estimates."""
        facts = self._stock.facts
        held = {facts(item).product for item in query.anchors + query.visit.cart}
        items = [item for item in item_ids if facts(item).status == ON_SALE and facts(item).product not in held]
        exclusions = self._assess(query, items, repeats, intent)["exclusion"].tolist()
        bought = {item for order in query.visit.past.orders for item in order.items} if repeats == "never" else ()
        known = self._model.names.rows
        return [
            item
            for item, exclusion in zip(items, exclusions, strict=True)
            if (not exclusion or (pinned and exclusion >= FEE) if item in known else item not in bought)
        ]

    def chances(self, query: Query, item_ids: Sequence[str], intent: Intent = "complements") -> list[float]:
        """The chance that the shopper buys each of any items, listed or not. It is 0 for one that the model lacks."""
        assessed = self._assess(query, item_ids, "auto", intent)
        return [float(f"{chance:.2g}") for chance in (assessed["chance"] * (assessed["row"] != 0)).tolist()]

    def _assess(self, query: Query, item_ids: Sequence[str], repeats: Repeats, intent: Intent) -> np.ndarray:
        rows = [self._model.names.rows.get(item, 0) for item in item_ids]
        return self._ranker.assess(query, rows, repeats == "never", intent)

    def product(self, item_id: str) -> Product | None:
        """What the model holds of an item: its catalogue entry if it was given one, with its price and stock."""
        model = self._model
        if not (row := model.names.rows.get(item_id)):
            return None
        node = model.nodes.rows[row]
        price = float(str(node["price"])) or None  # By way of text, so that 4.99 comes back as it went in.
        entry = model.entries.get(row) or Product(item_id, category=tuple(model.names.names[node["category"]] or ()))
        in_stock = node["status"] in (ON_SALE, PARENT_ONLY)
        return replace(entry, price=self._stock.prices.get(item_id, price), in_stock=in_stock)

    def type_of(self, item_id: str) -> str | None:
        """A name that the items of one type share: that of an item that the type was founded on, or its category."""
        nodes, names = self._model.nodes.rows, self._model.names
        row = names.rows.get(item_id, 0)
        name = names.names[nodes["type"][nodes["product_row"][row] or row]]
        return " > ".join(part.strip("\0") for part in name) if isinstance(name, tuple) else None

    def poincare(self, item_ids: Sequence[str]) -> np.ndarray:
        """(items, dimensions): points of the Poincare ball, with zeros for an item that has none."""
        return self._model.poincare.rows[[self._model.names.rows.get(item, 0) for item in item_ids]]
