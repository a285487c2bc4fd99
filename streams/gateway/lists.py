"""The lists that the gateway gives out: the stored ones, and those that it makes itself."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from aiokafka.errors import KafkaError
from cachetools import TTLCache
from msgspec.structs import replace

from sidecart.streams.engine.intake import Intake, Request
from sidecart.streams.engine.lists import NO_MODEL
from sidecart.streams.engine.queries import cart_query, view_query
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events import limits
from sidecart.streams.events.schema import BadEvent, milliseconds, text_id
from sidecart.streams.gateway.messages import Question
from sidecart.streams.gateway.mirror import Mirror
from sidecart.streams.runtime.shopfront import Shopfront

SYNC_SECONDS = 1.0
REVISION_SECONDS = 1.0  # Each revision has every open stream check its list.
STRANGER = ""
MEMOS, MEMO_SECONDS = 2000, 600

_decode = msgspec.json.Decoder(Recommendation).decode


class Lists:
    def __init__(self, shopfront: Shopfront, mirror: Mirror, cart_days: float) -> None:
        self._shopfront, self._mirror, self.maker = shopfront, mirror, shopfront.lists
        self._wanted, self._next_sync = asyncio.Event(), asyncio.Event()
        self._cart_days, self._cut_off = cart_days, False
        self._memos: TTLCache[str, dict[object, object]] = TTLCache(MEMOS, MEMO_SECONDS)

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
                await self._shopfront.sync()
                self._cut_off = False
            patience.cancel()
            synced.set()

    async def watch_revisions(self, on_revision: Callable[[], None]) -> None:
        """Say when stock or rules have changed in a way that may alter what `latest` gives."""
        while True:
            await asyncio.sleep(REVISION_SECONDS)
            if any(self._shopfront.take_revision()):
                on_revision()

    def _stop_waiting(self, synced: asyncio.Event) -> None:
        self._cut_off = True
        synced.set()
        self._next_sync.set()
        self._next_sync = asyncio.Event()

    def latest(self, user_id: str) -> bytes | None:
        """As published. If stock or a rule now forbids an item on it, it is made again, as a worker would."""
        if (stored := self._mirror.list_of(user_id)) is None:
            return None
        try:
            listed = _decode(stored)
        except msgspec.DecodeError:
            return None  # Somebody else's record.
        shown = [pick.item_id for pick in listed.items]
        allowed = self.maker.still_allowed(
            user_id, listed.anchors, shown, lambda: self._mirror.shopper(user_id).visit(listed.ts).past.profile
        )
        if allowed == shown:
            return stored
        requests: list[Request] = []
        if self.maker.version != NO_MODEL:
            Intake(self._mirror.shopper, requests, cart_days=self._cart_days).remake(self._mirror.shopper(user_id))
        if requests:
            return msgspec.json.encode(self.maker.answer(requests)[0])
        return msgspec.json.encode(replace(listed, items=[pick for pick in listed.items if pick.item_id in allowed]))

    def answer(self, user_id: str, question: Question) -> Recommendation:
        """The list that a view of the item, or that cart in place of the shopper's own, would bring."""
        shopper = Shopper(STRANGER) if user_id == STRANGER else self._mirror.shopper(user_id)
        now = time.time_ns() // 1_000_000
        if question.ts is not None:
            if (ts := milliseconds(question.ts)) > now + limits.FUTURE_MS:
                raise BadEvent("`ts` is more than a day in the future")
            now = ts
        # What the model derived from a shopper's orders costs more than a list. It checks that before reusing it.
        shopper.memos = self._memos[user_id] = self._memos.get(user_id, {})
        if question.cart is None:
            query = view_query(shopper, now, text_id(question.item_id, "item_id"), self._cart_days)
        else:
            query = cart_query(shopper, now, (text_id(item_id, "cart") for item_id in question.cart), self._cart_days)
        (made,) = self.maker.answer([Request(user_id, query)])
        assert made, "only a request with no query has no list"
        return made
