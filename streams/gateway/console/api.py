"""The calls that the console page makes. They need the key, change nothing, and are no part of the public API."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from sidecart.models.shop import Product
from sidecart.streams.events.limits import TEXT_CHARACTERS
from sidecart.streams.events.schema import Id, text_id
from sidecart.streams.gateway.calls import Call, Operation, reply
from sidecart.streams.gateway.cluster import Cluster
from sidecart.streams.gateway.console.disk import project
from sidecart.streams.gateway.console.health import Health
from sidecart.streams.gateway.lists import STRANGER, Lists
from sidecart.streams.gateway.messages import CART_ITEMS, ExplainRequest
from sidecart.streams.gateway.mirror import Mirror
from sidecart.streams.settings import Settings

MOST_FOUND = 600
SEARCHED_AT_ONCE = 500  # Then other requests get a turn.
FAVOURITES = 6
FAVOURITE_ORDERS = 2  # An item is a favourite once it has been in this many orders.
DISK_ITEMS = 1000
SEPARATORS = ("\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}", "\N{MIDDLE DOT}")


class Search(Struct):
    words: Annotated[str, Meta(max_length=TEXT_CHARACTERS)]
    count: Annotated[int, Meta(ge=1, le=MOST_FOUND)] = 30


class PreviewRequest(ExplainRequest):
    """Only the items in `about` are explained. Those in `look_up` are added to the answer's products."""

    look_up: Annotated[tuple[Id, ...], Meta(max_length=CART_ITEMS)] = ()


class ShopperChoice(Struct):
    user_id: Id


class Console:
    def __init__(self, settings: Settings, cluster: Cluster, lists: Lists, mirror: Mirror) -> None:
        self._lists, self._mirror, self._model = lists, mirror, lists.maker.model
        self._health = Health(settings, cluster, mirror)
        self._cart_days = settings.cart_days

    def operations(self) -> list[Operation]:
        return [
            Operation("POST", "/console/search", self.search),
            Operation("POST", "/console/shopper", self.shopper),
            Operation("POST", "/console/preview", self.preview),
            Operation("GET", "/console/status", self.status),
        ]

    async def search(self, call: Call) -> web.Response:
        """The item with this id, and then the best sellers with all the words in their id, title, brand or category."""
        asked = await call.json(Search)
        await self._lists.sync()
        # What the page prints can be pasted back: it puts "#" before an id, and separators between categories.
        typed = asked.words.strip()
        words = [word for word in typed.casefold().split() if word not in SEPARATORS]
        ids = filter(self._model.knows, (typed, typed.removeprefix("#")))
        found = {item_id: self._model.product(item_id) for item_id in ids}
        for number, product in enumerate(self._by_demand()):
            text = f"#{product.item_id} {product.title or ''} {product.brand or ''} {' '.join(product.category)}"
            if all(map(text.casefold().__contains__, words)):
                found[product.item_id] = product
                if len(found) > asked.count:
                    break
            if number % SEARCHED_AT_ONCE == 0:
                await asyncio.sleep(0)
        return reply({"items": list(found.values())[: asked.count], "more": len(found) > asked.count})

    async def shopper(self, call: Call) -> web.Response:
        shopper = self._mirror.shopper(text_id((await call.json(ShopperChoice)).user_id, "user_id"))
        bought = Counter(item_id for order in shopper.orders for item_id in order.items)
        favourites = [(item_id, n) for item_id, n in bought.most_common(FAVOURITES) if n >= FAVOURITE_ORDERS]
        latest = shopper.latest()
        return reply(
            {
                "orders": len(shopper.orders),
                "latest": latest and latest.ts,
                "merged_into": shopper.merged and shopper.merged.into,
                "cart": list(map(self._model.product, shopper.cart_at(latest.ts, self._cart_days) if latest else ())),
                "favourites": [(self._model.product(item_id), orders) for item_id, orders in favourites],
            }
        )

    async def preview(self, call: Call) -> web.Response:
        """A list, its products, their places in the disk among the best sellers, and any explanations."""
        asked = await call.json(PreviewRequest)
        user_id = text_id(asked.user_id, "user_id") or STRANGER
        about = [text_id(item_id, "about") for item_id in asked.about]
        await self._lists.sync()
        listed = self._lists.answer(user_id, asked)
        shown = [*listed.anchors, *(pick.item_id for pick in listed.items)]
        causes = [pick.because for pick in listed.items if pick.because]
        named = {*shown, *causes, *about, *(text_id(item_id, "look_up") for item_id in asked.look_up)}
        return reply(
            {
                "list": listed,
                "products": list(map(self._model.product, named)),
                "explanations": self._lists.explain(user_id, asked, about).explanations if about else [],
                "disk": self._disk(shown),
            }
        )

    async def status(self, _: Call) -> web.Response:
        return reply(await self._health.report())

    def _by_demand(self) -> Iterator[Product]:
        """Each item once. It walks a copy, since the catalogue moves on while a search waits its turn."""
        rest = dict(self._lists.maker.catalogue)
        for item_id in self._model.recommender.best_sellers():
            yield rest.pop(item_id, None) or self._model.product(item_id)
        yield from filter(None, rest.values())

    def _disk(self, shown: Iterable[str]) -> list[tuple[Product, float, float]]:
        best_sellers = list(islice(self._model.recommender.best_sellers(), DISK_ITEMS))
        item_ids = list(dict.fromkeys([*best_sellers, *shown]))
        vectors = self._model.recommender.poincare(item_ids)
        learned = abs(vectors).sum(axis=1) > 0
        sample = vectors[: len(best_sellers)][learned[: len(best_sellers)]]
        if not len(sample):
            return []
        points = zip(item_ids, learned, project(vectors, sample).round(4).tolist(), strict=True)
        return [(self._model.product(item_id), x, y) for item_id, known, (x, y) in points if known]
