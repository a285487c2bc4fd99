"""The way in: each request is identified, limited, handled and counted here."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import aiohttp_cors
import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sidecart.streams.events.limits import BATCH_BYTES
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.gateway import metrics, openapi
from sidecart.streams.gateway.access import Access
from sidecart.streams.gateway.calls import Call, Operation, reply
from sidecart.streams.gateway.messages import REQUESTS_UNDER_WAY, Problem, Refusal
from sidecart.streams.gateway_settings import GatewaySettings
from sidecart.streams.merchandising.policies import UnknownPlacement

STATIC = Path(__file__).parent / "console" / "static"
COMPONENT = Path(__file__).parent / "sidecart-list.js"
COMPONENT_HEADERS = {"Cache-Control": "public, max-age=3600", "Content-Type": "text/javascript; charset=utf-8"}
PREFLIGHT_SECONDS = 7200
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Server": "Sidecart",
}
RETRY = {"Retry-After": "1"}
HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: RETRY, 503: RETRY}


class Router:
    def __init__(self, settings: GatewaySettings, access: Access, ready: Callable[[], bool]) -> None:
        self._settings, self._access, self._ready = settings, access, ready
        self._under_way = 0

    def application(self, public: list[Operation], console: list[Operation]) -> web.Application:
        app = web.Application(middlewares=[_explain], client_max_size=BATCH_BYTES + 1)
        app.on_response_prepare.append(_add_headers)
        allowed = aiohttp_cors.ResourceOptions(
            allow_headers=("Authorization", "Content-Type"), expose_headers=tuple(RETRY), max_age=PREFLIGHT_SECONDS
        )
        cors = aiohttp_cors.setup(app, defaults=dict.fromkeys(self._settings.origins, allowed))
        for operation in (*public, *console):
            path = operation.path.replace("}", ":[^/]+}")  # An id may hold braces.
            route = app.router.add_route(operation.method, path, partial(self._serve, operation))
            if operation.for_tokens:
                cors.add(route)
        description = msgspec.json.encode(openapi.describe(public))
        app.router.add_get("/openapi.json", _always(lambda: reply(description)))
        app.router.add_get(
            "/v1/sidecart-list.js", _always(lambda: web.FileResponse(COMPONENT, headers=COMPONENT_HEADERS))
        )
        app.router.add_get("/healthz", _always(lambda: reply("ok")))
        app.router.add_get("/readyz", _always(lambda: reply("ok") if self._ready() else reply("not ready", 503)))
        if console:  # The page itself holds no data, and asks for the key.
            app.router.add_get("/", _always(lambda: web.FileResponse(STATIC / "index.html")))
            app.router.add_static("/static", STATIC)
        return app

    async def _serve(self, operation: Operation, request: web.Request) -> web.StreamResponse:
        name, started, status = operation.handler.__name__, time.perf_counter(), 500
        self._under_way += not operation.stream
        try:
            response = await operation.handler(self._admit(operation, request))
            status = response.status
        except Refusal as refusal:
            response = _refuse(status := refusal.status, str(refusal))
        except (BadEvent, UnknownPlacement, UnicodeError) as error:
            response = _refuse(status := 400, str(error))
        except BaseException as error:
            status = 500 if isinstance(error, Exception) else 200 if operation.stream else 499  # The caller left.
            raise
        finally:
            metrics.REQUESTS.labels(name, status).inc()
            if not operation.stream:
                self._under_way -= 1
                metrics.SECONDS.labels(name).observe(time.perf_counter() - started)
        return response

    def _admit(self, operation: Operation, request: web.Request) -> Call:
        caller = self._access.identify(request, token_in_url=operation.stream)
        if caller.user_id is not None and not operation.for_tokens:
            raise Refusal(403, "this needs the key, not a shopper's token")
        self._access.charge(caller)
        if self._under_way > REQUESTS_UNDER_WAY:
            raise Refusal(503, f"this gateway has its limit of {REQUESTS_UNDER_WAY} requests under way")
        if not self._ready():
            raise Refusal(503, "the gateway is catching up with Kafka")
        return Call(request, caller)


def _always(answer: Callable[[], web.StreamResponse]) -> Handler:
    async def handle(_: web.Request) -> web.StreamResponse:
        return answer()

    return handle


def _refuse(status: int, why: str) -> web.Response:
    response = reply(Problem(why), status)
    response.headers.update(HEADERS_BY_STATUS.get(status, {}))
    return response


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        return _refuse(error.status, f"{error.reason.lower()}: /openapi.json lists the operations")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
