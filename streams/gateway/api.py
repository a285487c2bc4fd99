"""The public operations. Their docstrings go into the OpenAPI description."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta
from msgspec.structs import replace

from sidecart.streams import monitoring
from sidecart.streams.engine.details import ItemDetails, item_details, with_details
from sidecart.streams.engine.recommendation import Recommendation, tombstone_line
from sidecart.streams.events.schema import BadEvent, Message, text_id
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.gateway.access import Access
from sidecart.streams.gateway.calls import EVENT_STREAM, Call, Operation, reply
from sidecart.streams.gateway.lists import STRANGER, Lists
from sidecart.streams.gateway.messages import (
    BATCH_EVENTS,
    Accepted,
    BatchRequest,
    ExplainRequest,
    Explanations,
    FoundItems,
    ItemsQuery,
    ListRequest,
    Placements,
    Recommendations,
    Refusal,
    ReportQuery,
    StoredListQuery,
    Token,
    TokenRequest,
)
from sidecart.streams.gateway.posting import EventProducer, read_posted
from sidecart.streams.gateway.reports import Reports
from sidecart.streams.gateway.streams import Streams
from sidecart.streams.merchandising.policies import UnknownPlacement
from sidecart.streams.merchandising.report import ShopReport

HEARTBEAT_SECONDS = 15  # Proxies close a connection that is quiet for longer, often at 30 or 60.
LATEST = "/v1/users/{user_id}/recommendations"
Events = Message | Annotated[list[Message], Meta(max_length=BATCH_EVENTS)]


@dataclass
class Api:
    access: Access
    lists: Lists
    streams: Streams
    post: EventProducer
    reading: InputSettings
    reports: Reports

    def operations(self) -> list[Operation]:
        stored = partial(Operation, gives=Recommendation, for_tokens=True, query=StoredListQuery)
        return [
            stored("GET", LATEST, self.latest),
            stored("GET", f"{LATEST}/stream", self.stream, stream=True),
            Operation("POST", "/v1/recommendations", self.ask, ListRequest, Recommendation, for_tokens=True),
            Operation(
                "POST", "/v1/recommendations/batch", self.ask_many, BatchRequest, Recommendations, for_tokens=True
            ),
            Operation("POST", "/v1/explanations", self.explain, ExplainRequest, Explanations),
            Operation("GET", "/v1/placements", self.placements, gives=Placements),
            Operation("GET", "/v1/report", self.report, gives=ShopReport, query=ReportQuery),
            Operation("GET", "/v1/items", self.find_items, gives=FoundItems, for_tokens=True, query=ItemsQuery),
            Operation("GET", "/v1/items/{item_id}", self.find_item, gives=ItemDetails, for_tokens=True),
            Operation("POST", "/v1/events", self.post_events, Events, Accepted, for_tokens=True),
            Operation("POST", "/v1/tokens", self.issue_token, TokenRequest, Token),
        ]

    async def latest(self, call: Call) -> web.Response:
        """A shopper's latest list, with nothing that stock or a rule now forbids.

        404 if the shopper has none: they are unknown, erased, or merged into another.
        """
        user_id, query = call.user_id(), call.query(StoredListQuery)
        await self.lists.sync()
        if (listed := self._latest(call, user_id, query)) is None:
            raise Refusal(404, "there is no list for this user")
        return reply(listed)

    async def stream(self, call: Call) -> web.StreamResponse:
        """A shopper's latest list and each new one, as server-sent events.

        While the shopper has no list, the message has no `items` and `"tombstone": true`. The stream ends when its
        token expires, or its placement is deleted.
        """
        user_id, query, sent, heartbeat_due = call.user_id(), call.query(StoredListQuery), None, 0.0
        await self.lists.sync()
        if query.placement is not None:
            self.lists.maker.policies.placement(query.placement)  # Once the stream has begun, it can't refuse.
        response = web.StreamResponse(headers={"Content-Type": EVENT_STREAM, "X-Accel-Buffering": "no"})
        with self.streams.open(user_id) as changed, suppress(ConnectionError, UnknownPlacement):
            await response.prepare(call.request)
            while not self.streams.closing and (left := call.caller.expires - time.time()) > 0:
                changed.clear()
                listed = self._latest(call, user_id, query) or tombstone_line(user_id)
                if listed != sent or time.monotonic() >= heartbeat_due:
                    await _write(call.request, response, b":\n\n" if listed == sent else b"data: %b\n\n" % listed)
                    sent, heartbeat_due = listed, time.monotonic() + HEARTBEAT_SECONDS
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(heartbeat_due - time.monotonic(), left)):
                        await changed.wait()
        return response

    async def ask(self, call: Call) -> web.Response:
        """A list for any placement, item or cart, for a shopper or a stranger.

        Nothing is stored or learned. With `details`, the answer is a DetailedRecommendation.
        """
        asked = await call.json(ListRequest)
        await self.lists.sync()
        return reply(self._answer(call, asked))

    async def ask_many(self, call: Call) -> web.Response:
        """All the lists of a page, in one request. If one request is bad, none is answered."""
        batch = await call.json(BatchRequest)
        self.access.charge(call.caller, len(batch.requests) - 1)
        await self.lists.sync()
        lists: list[Recommendation] = []
        for number, asked in enumerate(batch.requests):
            shown = [pick.item_id for listed in lists for pick in listed.items] if batch.distinct else []
            try:
                lists.append(self._answer(call, replace(asked, exclude=[*asked.exclude, *shown])))
            except (BadEvent, UnknownPlacement) as error:
                raise Refusal(400, f"request {number}: {error}") from None
            await asyncio.sleep(0)  # Other callers get a turn.
        return reply(Recommendations(lists))

    async def explain(self, call: Call) -> web.Response:
        """Why is this item in the list, and why is that one not?"""
        asked = await call.json(ExplainRequest)
        await self.lists.sync()
        found = self.lists.explain(_user_of(call, asked), asked, [text_id(item_id, "about") for item_id in asked.about])
        return reply(replace(found, recommendation=self._detailed(call, found.recommendation, asked.details)))

    async def placements(self, _: Call) -> web.Response:
        """The placements that are among the rules."""
        await self.lists.sync()
        return reply(Placements(list(self.lists.maker.policies.placements.values())))

    async def report(self, call: Call) -> web.Response:
        """What each placement earned each day, and the running experiment's results.

        It reads the click and purchase topics, so it takes seconds or more. One is made at a time.
        """
        return reply(await self.reports.make(call.query(ReportQuery)))

    async def find_item(self, call: Call) -> web.Response:
        """An item's title, price, image, link and stock. A token sees only the gateway's `public_attributes`.

        404 if it is unknown or deleted.
        """
        found = await self._find(call, [call.request.match_info["item_id"]])
        if not found.items:
            raise Refusal(404, "there is no such item")
        return reply(found.items[0])

    async def find_items(self, call: Call) -> web.Response:
        """Several items at once, in the order asked for."""
        return reply(await self._find(call, call.query(ItemsQuery).id))

    async def post_events(self, call: Call) -> web.Response:
        """Send an event, or an array of them. The answer comes once Kafka has them all.

        If one is bad, none is sent. Segment's and GA4's records are read too, and of their batches the good calls are
        sent. A token may send only its own shopper's view, cart, uncart and impression.
        """
        rejected: list[str] = []
        events = read_posted(await call.body(), self.reading, rejected.append)
        if call.caller.user_id is not None:  # A browser could name anyone's id as its device's, and take their events.
            events = [event for event in events if not event.is_implied]
        for event in events:
            call.caller.check_entry(event.entry)
        if len(events) > 1:
            self.access.charge(call.caller, len(events) - 1)
        await self.post.send(events)
        return reply(Accepted(sum(not event.is_implied for event in events), rejected))

    async def issue_token(self, call: Call) -> web.Response:
        """Make a token for a shopper's browser."""
        asked = await call.json(TokenRequest)
        return reply(self.access.issue(text_id(asked.user_id, "user_id"), asked.seconds))

    def _answer(self, call: Call, asked: ListRequest) -> Recommendation:
        listed = self.lists.answer(_user_of(call, asked), asked, trusted=call.caller.user_id is None)
        monitoring.note_lists([listed])
        return self._detailed(call, listed, asked.details)

    def _latest(self, call: Call, user_id: str, query: StoredListQuery) -> bytes | None:
        listed = self.lists.latest(user_id, query.placement, query.count)
        if listed is None or not query.details:
            return listed
        return msgspec.json.encode(self._detailed(call, msgspec.json.decode(listed, type=Recommendation), True))

    def _detailed(self, call: Call, listed: Recommendation, wanted: bool) -> Recommendation:
        if not wanted:
            return listed
        return with_details(listed, self.lists.maker.model, self.access.attributes_for(call.caller))

    async def _find(self, call: Call, item_ids: list[str]) -> FoundItems:
        await self.lists.sync()
        model, shown, found = self.lists.maker.model, self.access.attributes_for(call.caller), FoundItems([], [])
        for item_id in dict.fromkeys(item_ids):
            if model.knows(text_id(item_id, "id")):
                found.items.append(item_details(model.product(item_id), shown))
            else:
                found.missing.append(item_id)
        return found


def _user_of(call: Call, asked: ListRequest) -> str:
    user_id = text_id(asked.user_id, "user_id") or call.caller.user_id or STRANGER
    call.caller.check_user(user_id)
    return user_id


async def _write(request: web.Request, response: web.StreamResponse, data: bytes) -> None:
    """A reader that has stopped reading is cut off, or it would keep its place among the streams for ever."""
    try:
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            await response.write(data)
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionError from None
