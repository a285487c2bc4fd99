"""Places each product on the ladder of type, category and family, whatever the depth of the shop's own categories.

A *type* is a sort of thing, such as pancake mix within the aisle "hot cereal and pancake mixes". Types are learned from
titles, prices and sales. Where a category has no types, or an item fits none of them, the category stands as its type.
A *family* is a set of categories whose items are presumed to meet the same need: those under one small parent.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from sidecart.models.catalogue.clustering import Titles, term_weights
from sidecart.models.catalogue.titles import term_bits
from sidecart.models.counting.graph import Graph
from sidecart.models.counting.regroup import move_to_groups
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables import layout
from sidecart.models.tables.facts import key
from sidecart.models.tables.ids import Name
from sidecart.models.tables.records import Records

TYPE_MARK = "\0type"  # A type's name is its category's path, this, and the id of the item that it was founded on.
_GROWTH = 1.1  # A category is searched for new types each time that it has grown by this much.
_LEAST_ITEMS = 4
_HEAD_SHARE = 0.2  # Of a group's titles.
# What sells needs a type more than what does not, so a best seller counts as up to this many items.
_MOST_WEIGHT = 6.0
_NO_LINES = np.zeros(0, np.intp)
# `review` searches at most so many categories, each of which has sold twice what it had, and so many lines more.
_REVIEWED_AT_ONCE, _REVIEW_ORDERS = 8, 200
_CATCH_ALL_SHARE, _CATCH_ALL_ITEMS = 0.5, 8  # A category with most of the catalogue in it says nothing of an item.


class Taxonomy:
    def __init__(self, graph: Graph, add_row: Callable[[Name], int]) -> None:
        self._graph, self._model, self._add_row = graph, graph.model, add_row
        # A product's terms. A type has those of the item that it was founded on.
        self.terms = Records(LEARNER_ONLY + "terms", np.int32, (layout.TITLE_TERMS,))
        self._model.by_node.append(self.terms)
        self._model.tables.append(self.terms)
        self._weights, self._weighed = np.zeros(0, np.float32), 0
        self._searched: dict[int, int] = {}  # By category: its size when it was last searched for types,
        self._sold: dict[int, float] = {}  # and its sales.
        self.foreseen_lines = _NO_LINES  # The rows in a log that is about to be counted. The next `place` uses them.

    def review(self) -> None:
        """Searches a few categories for new types, of those whose sales have doubled since their last search."""
        nodes, sales = self._model.nodes.rows, self._sales()
        titled = np.flatnonzero(
            (nodes["level"] == layout.ITEM) & (nodes["product_row"] == 0) & (self.terms.rows[:, 0] != 0)
        )
        categories = nodes["category"][titled]
        sold = np.bincount(categories, sales[titled])
        due = [
            category
            for category in np.flatnonzero(np.bincount(categories) >= _LEAST_ITEMS).tolist()
            if sold[category] >= 2 * self._sold.setdefault(category, sold[category]) + _REVIEW_ORDERS
        ][:_REVIEWED_AT_ONCE]
        for category in due:
            self._searched.pop(category, None)
        if len(rows := titled[np.isin(categories, due)]):
            names: list[Any] = self._model.names.names
            self.place(rows, [names[category] or () for category in nodes["category"][rows]])

    def _sales(self) -> np.ndarray:
        nodes, rows = self._model.nodes.rows, self.foreseen_lines
        parents = nodes["product_row"][rows]
        return nodes["orders"] + np.bincount(np.where(parents, parents, rows), minlength=len(nodes))

    def place(self, rows: np.ndarray, paths: list[tuple[str, ...]]) -> None:
        """Gives these products their categories and types. Others of those categories may move to a new type."""
        known = self._model.names.rows
        for path in dict.fromkeys(paths):
            if path and path not in known:
                row = self._add_group(path)
                self._model.nodes.rows["category"][row] = self._model.nodes.rows["type"][row] = row
        nodes = self._model.nodes.rows
        categories, types = nodes["category"].copy(), nodes["type"].copy()
        categories[rows] = types[rows] = [known.get(path, 0) for path in paths]
        is_product = (nodes["level"] == layout.ITEM) & (nodes["status"] != layout.FREE) & (nodes["product_row"] == 0)
        products = np.flatnonzero(is_product)
        self._learn_types(rows, products, categories, types)
        sizes = np.bincount(categories[products], minlength=len(categories))
        self._set_families(sizes)
        catch_all = (sizes > _CATCH_ALL_SHARE * len(products)) & (sizes >= _CATCH_ALL_ITEMS)
        untyped = products[(types[products] == categories[products]) | (types[products] == 0)]
        types[untyped] = np.where(catch_all[categories[untyped]], 0, categories[untyped])
        self.move(products, categories[products], types[products])
        self._inherit_families()
        self.foreseen_lines = _NO_LINES

    def _add_group(self, name: Name) -> int:
        row, model = self._add_row(name), self._model
        model.grow()
        node = model.nodes.rows[row]
        node["status"], node["level"], node["members_row"] = layout.NOT_AN_ITEM, layout.GROUP, model.add_members()
        self._graph.stale.rows[row] = True
        return row

    def _learn_types(self, rows: np.ndarray, products: np.ndarray, categories: np.ndarray, types: np.ndarray) -> None:
        """Writes the learned types into `types`."""
        nodes, terms = self._model.nodes.rows, self.terms.rows
        titled = products[terms[products, 0] != 0]
        if len(titled) >= _GROWTH * self._weighed:
            self._weights, self._weighed = term_weights(terms[titled], nodes["price"][titled]), len(titled)
        founded = np.flatnonzero((nodes["level"] == layout.GROUP) & (terms[:, 0] != 0))
        sales = self._sales()
        usual_sales = sales[titled].sum() / max(len(titled), 1)
        changed = np.zeros(len(categories), bool)
        changed[rows] = True
        titled = titled[np.isin(categories[titled], categories[rows])]
        titled = titled[np.argsort(categories[titled], kind="stable")]
        for members in np.split(titled, np.flatnonzero(np.diff(categories[titled])) + 1):
            if len(members) >= _LEAST_ITEMS:
                category = int(categories[members[0]])
                own_types = founded[categories[founded] == category]
                self._type_category(category, members, sales[members], usual_sales, changed[members], own_types, types)

    def _type_category(
        self,
        category: int,
        members: np.ndarray,
        sales: np.ndarray,
        usual_sales: float,
        changed: np.ndarray,
        founded: np.ndarray,
        types: np.ndarray,
    ) -> None:
        rows = np.concatenate([members, founded])
        titles = Titles(self.terms.rows[rows], self._model.nodes.rows["price"][rows], self._weights)
        items, medoids, type_rows = np.arange(len(members)), np.arange(len(members), len(rows)), founded.tolist()
        if searching := len(members) >= _GROWTH * self._searched.get(category, 0):
            self._searched[category], self._sold[category] = len(members), float(sales.sum())
            weights = np.minimum(1 + sales / (2 * usual_sales + 2), _MOST_WEIGHT)
            more = titles.more_medoids(items, medoids, weights)
            # A category with a single type in it is that type already.
            if more and (len(more) + len(medoids) > 1 or not category):
                type_rows += [self._found_type(category, int(members[number])) for number in more]
                medoids, changed = np.append(medoids, more), np.ones(len(members), bool)
        types[members[changed]] = np.array([*type_rows, category])[titles.nearest(items[changed], medoids)[0]]
        for group in filter(None, {category, *type_rows}) if searching else ():
            self._note_head_nouns(group, members if group == category else members[types[members] == group])

    def _note_head_nouns(self, group: int, members: np.ndarray) -> None:
        """The terms that many of its titles end in, which is where most languages put the noun."""
        last = self.terms.rows[members, np.count_nonzero(self.terms.rows[members], axis=1) - 1]
        terms, counts = np.unique(last, return_counts=True)
        node = self._model.nodes.rows[group]
        node["even_words"], node["odd_words"] = term_bits(terms[counts >= max(_HEAD_SHARE * len(members), 2)].tolist())
        self._graph.stale.rows[group] = True

    def _found_type(self, category: int, medoid: int) -> int:
        names = self._model.names
        name = (*(names.names[category] or ()), TYPE_MARK, str(names.names[medoid]))  # type: ignore[misc]
        row = names.rows.get(name) or self._add_group(name)
        nodes = self._model.nodes.rows
        nodes["type"][row], nodes["category"][row], nodes["price"][row] = row, category, nodes["price"][medoid]
        self.terms.put(row, self.terms.rows[medoid])
        return row

    def _set_families(self, sizes: np.ndarray) -> None:
        """A category's family is its parent if that is a small part of the catalogue, and otherwise it alone."""
        model, nodes = self._model, self._model.nodes.rows
        rows = np.flatnonzero(nodes["category"] == np.arange(len(nodes)))[1:]
        paths: list[tuple[str, ...]] = [model.names.names[row] for row in rows]
        under: Counter[tuple[str, ...]] = Counter()
        for path, size in zip(paths, sizes[rows].tolist(), strict=True):
            for depth in range(1, len(path) + 1):
                under[path[:depth]] += size
        small = model.settings.family_share * sizes[1:].sum()
        families = [path[:-1] if path[:-1] and under[path[:-1]] <= small else path for path in paths]
        hashes, narrow = [key("family", "\n".join(path)) for path in families], [under[p] <= small for p in families]
        self._graph.stale.rows[rows] |= (nodes["family"][rows] != hashes) | (nodes["is_narrow"][rows] != narrow)
        nodes["family"][rows], nodes["is_narrow"][rows] = hashes, narrow

    def move(self, rows: np.ndarray, categories: np.ndarray, types: np.ndarray) -> None:
        """Puts products in these groups. One that has sold takes its counts along."""
        nodes, stale = self._model.nodes.rows, self._graph.stale.rows
        moved = (nodes["category"][rows] != categories) | (nodes["type"][rows] != types)
        rows, categories, types = rows[moved], categories[moved], types[moved]
        stale[rows] = stale[nodes["type"][rows]] = stale[nodes["category"][rows]] = True
        for at in np.flatnonzero(nodes["orders"][rows] > 0):
            with self._graph.counts(
                2 + min(2 * int(nodes["link_slots"][rows[at]]), len(self._model.members))
            ) as counts:
                move_to_groups(counts, rows[at], int(categories[at]), int(types[at]))
        nodes["category"][rows], nodes["type"][rows] = categories, types

    def _inherit_families(self) -> None:
        """Products and types carry copies of their category's family, so that a kernel need not look further."""
        nodes, stale = self._model.nodes.rows, self._graph.stale.rows
        for field in ("family", "is_narrow"):
            inherited = nodes[field][nodes["category"]]
            stale |= nodes[field] != inherited
            nodes[field] = inherited
