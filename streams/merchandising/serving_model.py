"""A model version that is serving lists, with the live catalogue laid over what it learned."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from copy import copy
from functools import lru_cache
from itertools import tee

from sidecart.models.patch import Patch
from sidecart.models.recommender import Recommender
from sidecart.models.shop import Product
from sidecart.streams.events.stock import StockUpdate, updated
from sidecart.streams.merchandising.matching import RuleSet
from sidecart.streams.merchandising.screen import Screen

MOST_SELECTIONS = 256
MOST_DECODED = 20_000
MOST_SCREENS = 16


class ServingModel:
    """The catalogue's dictionaries are shared with the other versions in service, and their owner keeps them."""

    def __init__(self, catalogue: dict[str, Product | None], updates: dict[str, Product], version: str) -> None:
        self.recommender, self.version = Recommender(), version
        self._catalogue, self._updates = catalogue, updates
        # The model keeps its entries encoded, and rules look at hundreds for each list that has no live catalogue.
        self._learned = lru_cache(MOST_DECODED)(self.recommender.product)
        self._selections: dict[Hashable, Iterator[Product]] = {}
        self._screens: dict[RuleSet, Screen] = {}
        self._screened_as_learned: set[str] = set()  # Items with no live entry, which a new version may change.
        for item_id, product in (catalogue | updates).items():
            self.stock(item_id, product)

    def stock(self, item_id: str, product: Product | None) -> None:
        if isinstance(product, StockUpdate):
            self.recommender.restock(item_id, *product.given)
        else:
            self.recommender.stock(item_id, product)
        self._forget([item_id])

    def upgrade(self, version: str, patches: Iterable[Patch]) -> None:
        for patch in patches:
            self.recommender.apply(patch)
        self.version = version
        self._forget(self._screened_as_learned)
        self._screened_as_learned = set()

    def knows(self, item_id: str) -> bool:
        """False for an item that was deleted, or that neither the catalogue nor the model has."""
        if item_id in self._catalogue:
            return self._catalogue[item_id] is not None
        return self._learned(item_id) is not None

    def product(self, item_id: str) -> Product:
        if entry := self._catalogue.get(item_id):
            return entry
        learned = self._learned(item_id) or Product(item_id)
        return updated(learned, self._updates[item_id]) if item_id in self._updates else learned

    def best_sellers(self, key: Hashable, wanted: Callable[[Product], bool]) -> Iterator[Product]:
        """Those that are wanted. Where that is few, the walk is long, so what it found is remembered under `key`."""
        if key not in self._selections:
            if len(self._selections) >= MOST_SELECTIONS:
                del self._selections[next(iter(self._selections))]
            self._selections[key] = tee(filter(wanted, self.products()), 1)[0]
        return copy(self._selections[key])

    def products(self) -> Iterator[Product]:
        """Every item once: those on sale by demand, and then those sold out and the rest of the live catalogue."""
        on_sale = set()
        for item_id in self.recommender.best_sellers():
            on_sale.add(item_id)
            yield self.product(item_id)
        others = {*self._catalogue, *self._updates, *self.recommender.sold_out()} - on_sale
        yield from map(self.product, filter(self.knows, sorted(others)))

    def screen(self, rules: RuleSet) -> Screen:
        if rules not in self._screens:
            if len(self._screens) >= MOST_SCREENS:
                del self._screens[next(iter(self._screens))]
            self._screens[rules] = Screen(rules, self._product_for_screen)
        return self._screens[rules]

    def _product_for_screen(self, item_id: str) -> Product:
        if not self._catalogue.get(item_id):
            self._screened_as_learned.add(item_id)
        return self.product(item_id)

    def _forget(self, changed: Collection[str]) -> None:
        self._selections.clear()
        self._learned.cache_clear()
        for screen in self._screens.values():
            screen.forget(changed)
