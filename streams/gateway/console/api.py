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
from sidecart.streams.gateway.messages import ListRequest
from sidecart.streams.gateway.mirror import Mirror
from sidecart.streams.settings import Settings

FOUND = 30
SEARCHED_AT_ONCE = 500  # Then other requests get a turn.
FAVOURITES = 6
DISK_ITEMS = 1000


class Search(Struct):
    words: Annotated[str, Meta(max_length=TEXT_CHARACTERS)]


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
        """Items with all the words in their id, title, brand or category, best sellers first."""
        words = (await call.json(Search)).words.casefold().split()
        await self._lists.sync()
        found: list[Product] = []
        for number, product in enumerate(self._by_demand()):
            text = f"{product.item_id} {product.title or ''} {product.brand or ''} {' '.join(product.category)}"
            if all(map(text.casefold().__contains__, words)):
                found.append(product)
                if len(found) == FOUND:
                    break
            if number % SEARCHED_AT_ONCE == 0:
                await asyncio.sleep(0)
        return reply(found)

    async def shopper(self, call: Call) -> web.Response:
        shopper = self._mirror.shopper(text_id((await call.json(ShopperChoice)).user_id, "user_id"))
        bought = Counter(item_id for order in shopper.orders for item_id in order.items)
        latest = shopper.latest()
        return reply(
            {
                "orders": len(shopper.orders),
                "latest": latest and latest.ts,
                "merged_into": shopper.merged and shopper.merged.into,
                "cart": list(map(self._model.product, shopper.cart_at(latest.ts, self._cart_days) if latest else ())),
                "favourites": [self._model.product(item_id) for item_id, _ in bought.most_common(FAVOURITES)],
            }
        )

    async def preview(self, call: Call) -> web.Response:
        """A list, its products, and their places in the disk among the best sellers."""
        asked = await call.json(ListRequest)
        await self._lists.sync()
        listed = self._lists.answer(text_id(asked.user_id, "user_id") or STRANGER, asked)
        shown = [*listed.anchors, *(pick.item_id for pick in listed.items)]
        return reply({"list": listed, "products": list(map(self._model.product, shown)), "disk": self._disk(shown)})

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
