"""What the handlers have in common: how one is declared, what it is given, and how it answers."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from aiohttp import web

from sidecart.streams.events.limits import BATCH_BYTES
from sidecart.streams.events.parse import decode_checked, is_large_batch
from sidecart.streams.events.schema import refusal, text_id
from sidecart.streams.gateway.access import Caller
from sidecart.streams.gateway.messages import BODY_BYTES, BODY_SECONDS, Refusal

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
JSON = "application/json"
EVENT_STREAM = "text/event-stream"


class Call(NamedTuple):
    request: web.Request
    caller: Caller

    def user_id(self) -> str:
        """The one in the path, if the caller may see it."""
        self.caller.check_user(user_id := self.request.match_info["user_id"])
        return text_id(user_id, "user_id")

    async def body(self) -> bytes:
        """Another site can post a form or plain text unasked, but not JSON."""
        if self.request.content_type != JSON:
            raise Refusal(415, f"send `Content-Type: {JSON}`")
        try:
            if (self.request.content_length or 0) <= BATCH_BYTES:
                async with asyncio.timeout(BODY_SECONDS):
                    body = await self.request.read()
                if len(body) <= BODY_BYTES or is_large_batch(body):
                    return body
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive in {BODY_SECONDS} s") from None
        except web.RequestPayloadError:
            raise Refusal(400, "the body is not encoded as its headers say") from None
        except web.HTTPRequestEntityTooLarge:
            pass
        raise Refusal(413, f"a body may have {BODY_BYTES} bytes, or {BATCH_BYTES} if it is a Segment batch")

    def query(self, kind: type[S]) -> S:
        """The URL's parameters. Those that `kind` lacks, such as a cache buster, are ignored."""
        given = self.request.query
        # Most requests have none, and looking up a struct's fields is slow.
        fields = [field for field in msgspec.structs.fields(kind) if field.encode_name in given] if given else []
        values = {
            field.encode_name: given.getall(field.encode_name) if _is_list(field.type) else given[field.encode_name]
            for field in fields
        }
        try:
            return msgspec.convert(values, kind, strict=False)
        except msgspec.ValidationError as error:
            raise refusal(error) from None

    async def json(self, kind: type[T]) -> T:
        return decode_checked(await self.body(), lambda raw: msgspec.json.decode(raw, type=kind))


class Operation(NamedTuple):
    """Both the router and the OpenAPI description are made of these. The handler gives the name and the words."""

    method: Literal["GET", "POST"]
    path: str
    handler: Callable[[Call], Awaitable[web.StreamResponse]]
    takes: Any = None
    gives: Any = None
    for_tokens: bool = False
    stream: bool = False
    query: type[msgspec.Struct] | None = None  # The URL's parameters.


def _is_list(kind: Any) -> bool:
    return get_origin(get_args(kind)[0] if get_origin(kind) is Annotated else kind) is list


def reply(value: object, status: int = 200) -> web.Response:
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type=JSON)
