"""The lists that the gateway gives out: the stored ones, and those that it makes itself."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
from aiokafka.errors import KafkaError
from cachetools import TTLCache
from msgspec.structs import replace

from sidecart.streams.engine.explanation import Explainer
from sidecart.streams.engine.intake import Request, latest_request
from sidecart.streams.engine.lists import NO_MODEL
from sidecart.streams.engine.queries import cart_query, view_query
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events import limits
from sidecart.streams.events.schema import BadEvent, milliseconds, text_id
from sidecart.streams.gateway.messages import Explanations, ListRequest
from sidecart.streams.gateway.mirror import Mirror
from sidecart.streams.merchandising.policies import ListOptions
from sidecart.streams.runtime.live_recommender import LiveRecommender
from sidecart.streams.wall_clock import now_ms

SYNC_SECONDS = 1.0
REVISION_SECONDS = 1.0  # Each revision has every open stream check its list.
STRANGER = ""
CACHES, CACHE_SECONDS = 2000, 600

_decode = msgspec.json.Decoder(Recommendation).decode


class Lists:
    def __init__(self, recommender: LiveRecommender, mirror: Mirror, cart_days: float) -> None:
        self._recommender, self._mirror, self.maker = recommender, mirror, recommender.lists
        self._wanted, self._next_sync = asyncio.Event(), asyncio.Event()
        self._cart_days, self._cut_off = cart_days, False
        self._caches: TTLCache[str, dict[object, object]] = TTLCache(CACHES, CACHE_SECONDS)

    async def sync(self) -> None:
        """Wait for the stock and the rules as they are now. While Kafka is away, the last known will do."""
        self._wanted.set()
        if not self._cut_off:
            await self._next_sync.wait()

    async def keep_syncing(self) -> None:
        """Requests that come together share one trip to Kafka, which starts after the last of them."""
        loop = asyncio.get_running_loop()
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            synced, self._next_sync = self._next_sync, asyncio.Event()
            # The sync itself is left to finish, since it may be loading the model of an experiment's arm.
            patience = loop.call_later(SYNC_SECONDS, self._stop_waiting, synced)
            with suppress(KafkaError):
                await self._recommender.sync()
                self._cut_off = False
            patience.cancel()
            synced.set()

    async def watch_revisions(self, on_revision: Callable[[], None]) -> None:
        """Say when stock or rules have changed in a way that may alter what `latest` gives."""
        while True:
            await asyncio.sleep(REVISION_SECONDS)
            if any(self._recommender.take_revision()):
                on_revision()

    def _stop_waiting(self, synced: asyncio.Event) -> None:
        self._cut_off = True
        synced.set()
        self._next_sync.set()
        self._next_sync = asyncio.Event()

    def latest(self, user_id: str, placement: str | None = None, count: int | None = None) -> bytes | None:
        """The list that answers the shopper's latest event, under today's stock and rules.

        The published list serves where it can. Otherwise the list is made from the shopper's state, as a worker would.
        """
        policy = self.maker.policies.policy(placement, user_id, now_ms())
        if placement is not None:
            return self._remade(user_id, placement, count)
        if (stored := self._mirror.list_of(user_id)) is None:
            return None
        try:
            listed = _decode(stored)
        except msgspec.DecodeError:
            return None  # Somebody else's record.
        shown = [pick.item_id for pick in listed.items]
        allowed = self.maker.still_allowed(
            policy, listed.anchors, shown, lambda: self._mirror.shopper(user_id).visit(listed.ts).past.profile
        )
        if allowed == shown and count is None:
            return stored
        lacking = allowed != shown or (count or 0) > max(len(shown), policy.count)
        if lacking and self.maker.version != NO_MODEL and (remade := self._remade(user_id, None, count)):
            return remade
        return msgspec.json.encode(replace(listed, items=[p for p in listed.items if p.item_id in allowed][:count]))

    def answer(self, user_id: str, asked: ListRequest, trusted: bool = True) -> Recommendation:
        """The list that a view of the item, or that cart in place of the shopper's own, would bring.

        Only a `trusted` caller's `ts` moves the rules' clock, or a browser could see what is not yet on offer.
        """
        request, options = self._request(user_id, asked)
        (made,) = self.maker.answer([request], options, None if trusted else now_ms())
        assert made, "only a request with no query has no list"
        return made

    def explain(self, user_id: str, asked: ListRequest, item_ids: Sequence[str]) -> Explanations:
        """Without `item_ids`, of the items in the list."""
        request, options = self._request(user_id, asked)
        explainer = Explainer(self.maker, request, options)
        about = item_ids or [pick.item_id for pick in explainer.recommendation.items]
        return Explanations(explainer.recommendation, list(map(explainer.explain, about)))

    def _remade(self, user_id: str, placement: str | None, count: int | None) -> bytes | None:
        request = latest_request(
            self._shopper(user_id), self._cart_days, placement, self.maker.answered_events(placement)
        )
        (made,) = self.maker.answer([request], ListOptions(count=count), now_ms())
        return msgspec.json.encode(made) if made else None

    def _shopper(self, user_id: str) -> Shopper:
        shopper = Shopper(STRANGER) if user_id == STRANGER else self._mirror.shopper(user_id)
        # What the model derived from a shopper's orders costs more than a list. It checks that before reusing it.
        shopper.caches = self._caches[user_id] = self._caches.get(user_id, {})
        return shopper

    def _request(self, user_id: str, asked: ListRequest) -> tuple[Request, ListOptions]:
        shopper, now = self._shopper(user_id), now_ms()
        if asked.ts is not None:
            if (ts := milliseconds(asked.ts)) > now + limits.FUTURE_MS:
                raise BadEvent("`ts` is more than a day in the future")
            now = ts
        exclude = tuple(text_id(item_id, "exclude") for item_id in asked.exclude)
        options = ListOptions(asked.intent, asked.count, None, asked.min_chance, exclude)
        if asked.item_id is not None:
            query = view_query(shopper, now, text_id(asked.item_id, "item_id"), self._cart_days)
        elif asked.cart is not None:
            query = cart_query(shopper, now, (text_id(item_id, "cart") for item_id in asked.cart), self._cart_days)
        else:
            intent = asked.intent or self.maker.policies.policy(asked.placement, user_id, now).intent
            if intent == "similar" or (intent == "complements" and not (asked.placement or asked.intent)):
                raise BadEvent(f"give one of `item_id` and `cart`, for a list with the intent {intent}")
            query = cart_query(shopper, now, None, self._cart_days)
        return Request(user_id, query, None, asked.placement), options
