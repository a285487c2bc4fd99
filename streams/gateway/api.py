"""The public operations. Their docstrings go into the OpenAPI description."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from sidecart.streams.engine.recommendation import Recommendation, tombstone_line
from sidecart.streams.events.schema import Message, text_id
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.gateway.access import Access
from sidecart.streams.gateway.calls import EVENT_STREAM, Call, Operation, reply
from sidecart.streams.gateway.lists import STRANGER, Lists
from sidecart.streams.gateway.messages import BATCH_EVENTS, Accepted, Question, Refusal, Token, TokenOrder
from sidecart.streams.gateway.posting import Post, read_posted
from sidecart.streams.gateway.streams import Streams

HEARTBEAT_SECONDS = 15  # Proxies close a connection that is quiet for longer, often at 30 or 60.
LATEST = "/v1/users/{user_id}/recommendations"
Events = Message | Annotated[list[Message], Meta(max_length=BATCH_EVENTS)]


@dataclass
class Api:
    access: Access
    lists: Lists
    streams: Streams
    post: Post
    reading: InputSettings

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", LATEST, self.latest, gives=Recommendation, for_tokens=True),
            Operation("GET", f"{LATEST}/stream", self.stream, gives=Recommendation, for_tokens=True, stream=True),
            Operation("POST", "/v1/recommendations", self.ask, Question, Recommendation, for_tokens=True),
            Operation("POST", "/v1/events", self.post_events, Events, Accepted, for_tokens=True),
            Operation("POST", "/v1/tokens", self.issue_token, TokenOrder, Token),
        ]

    async def latest(self, call: Call) -> web.Response:
        """A shopper's latest list, with nothing that stock or a rule now forbids.

        404 if the shopper has none: they are unknown, erased, or merged into another.
        """
        user_id = call.user_id()
        await self.lists.sync()
        if (listed := self.lists.latest(user_id)) is None:
            raise Refusal(404, "there is no list for this user")
        return reply(listed)

    async def stream(self, call: Call) -> web.StreamResponse:
        """A shopper's latest list and each new one, as server-sent events.

        While the shopper has no list, the message has no `items` and `"tombstone": true`. The stream ends when its
        token expires.
        """
        user_id, sent, heartbeat_due = call.user_id(), None, 0.0
        response = web.StreamResponse(headers={"Content-Type": EVENT_STREAM, "X-Accel-Buffering": "no"})
        with self.streams.open(user_id) as changed, suppress(ConnectionError):
            await response.prepare(call.request)
            await self.lists.sync()
            while not self.streams.closing and (left := call.caller.expires - time.time()) > 0:
                changed.clear()
                listed = self.lists.latest(user_id) or tombstone_line(user_id)
                if listed != sent or time.monotonic() >= heartbeat_due:
                    await _write(call.request, response, b":\n\n" if listed == sent else b"data: %b\n\n" % listed)
                    sent, heartbeat_due = listed, time.monotonic() + HEARTBEAT_SECONDS
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(heartbeat_due - time.monotonic(), left)):
                        await changed.wait()
        return response

    async def ask(self, call: Call) -> web.Response:
        """A list for any item or cart, for a shopper or a stranger. Nothing is stored or learned."""
        question = await call.json(Question)
        user_id = text_id(question.user_id, "user_id") or call.caller.user_id or STRANGER
        call.caller.check_user(user_id)
        await self.lists.sync()
        return reply(self.lists.answer(user_id, question))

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
        order = await call.json(TokenOrder)
        return reply(self.access.issue(text_id(order.user_id, "user_id"), order.seconds))


async def _write(request: web.Request, response: web.StreamResponse, data: bytes) -> None:
    """A reader that has stopped reading is cut off, or it would keep its place among the streams for ever."""
    try:
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            await response.write(data)
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionError from None
