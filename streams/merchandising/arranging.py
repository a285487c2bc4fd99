"""Making one list under rules: forbidden items out, boosts applied, caps kept, pins placed, and the list full."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from sidecart.models.recommender import MOST_PICKS
from sidecart.models.shop import Pick, Product, Query, Repeats
from sidecart.streams.merchandising.eligibility import Eligibility
from sidecart.streams.merchandising.matching import Label, Terms, category_label, labels_of
from sidecart.streams.merchandising.shelf import Shelf

FIRST_LOOK = 3  # Times the list's length; the model is asked for all that it has only if those are not enough.
FILLERS_TRIED = 5000
ADMIT_AT_ONCE = 32


class Arrangement:
    def __init__(self, shelf: Shelf, terms: Terms, query: Query, count: int, repeats: Repeats) -> None:
        self._shelf, self._terms, self._query, self._count, self._repeats = shelf, terms, query, count, repeats
        self._audience = terms.audience(query.visit.past.profile)
        anchors = list(map(shelf.product, query.anchors)) if terms.price_ratios else []
        self._eligibility = Eligibility(terms, anchors, self._audience)
        # A boost or a pinned category may lift any of the model's candidates to the top.
        deep = bool(terms.boosts) or any(pin.categories for pin in terms.pins)
        self.depth = MOST_PICKS if deep else min(FIRST_LOOK * count, MOST_PICKS)

    def make(self, picks: list[Pick]) -> list[Pick]:
        """From the model's first `depth` picks."""
        ranked = self._boosted(picks)
        pinned = list(islice(self._pinned(ranked), self._count))
        candidates = chain(ranked, self._deeper(), self._fillers())
        picks = list(islice(filter(self._take, candidates), self._count - len(pinned)))
        picks.sort(key=lambda pick: -pick.score)
        place = 0
        for position, pick in pinned:
            place = max(place + 1, position)
            picks.insert(place - 1, pick)
        return picks

    def _boosted(self, picks: list[Pick]) -> list[Pick]:
        if self._terms.boosts:
            for pick in picks:
                pick.score = float(f"{pick.score * self._terms.boost(self._shelf.product(pick.item_id)):.4g}")
            picks.sort(key=lambda pick: -pick.score)
        return picks

    def _deeper(self) -> Iterator[Pick]:
        if self.depth < MOST_PICKS:
            yield from self._shelf.recommender.recommend([self._query], MOST_PICKS, self._repeats)[0]

    def _fillers(self, category: Label | None = None) -> Iterator[Pick]:
        terms, audience = self._terms, self._audience

        def wanted(product: Product) -> bool:
            return (category is None or category in labels_of(product)) and terms.permits(product, audience)

        products = islice(self._shelf.best_sellers((terms, audience, category), wanted), FILLERS_TRIED)
        affordable = (product.item_id for product in products if self._eligibility.affordable(product))
        while some := list(islice(affordable, ADMIT_AT_ONCE)):
            for item_id in self._shelf.recommender.admit(self._query, some, self._repeats):
                yield Pick(item_id, 0.0, "popular", None)

    def _pinned(self, ranked: list[Pick]) -> Iterator[tuple[int, Pick]]:
        """A pin may be of the anchor's own family, but gives way to stock, the cart and the rules that forbid."""
        top_score = ranked[0].score if ranked else 1.0
        for pin in self._terms.pins:
            named = self._shelf.recommender.admit(self._query, list(map(str, pin.items)), self._repeats, pinned=True)
            choices: list[Iterable[Pick]] = [[Pick(item_id, 0.0, "pinned", None)] for item_id in named]
            for label in map(category_label, pin.categories):
                own = [pick for pick in ranked if label in labels_of(self._shelf.product(pick.item_id))]
                choices.append(chain(own, self._fillers(label)))
            for choice in choices:
                if pick := next(filter(self._take, choice), None):
                    yield pin.position, Pick(pick.item_id, top_score, "pinned", pick.because)

    def _take(self, pick: Pick) -> bool:
        return self._eligibility.take(self._shelf.product(pick.item_id))
