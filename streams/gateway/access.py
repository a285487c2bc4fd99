"""Who is calling, and what they may do.

The key opens everything. A token is a JSON Web Token signed with the key, and opens one shopper. With no key the
gateway is on loopback and trusts the machine's programs, but not the web pages that its browser visits.
"""

import hmac
import time
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from math import inf
from typing import NamedTuple

import jwt
from aiohttp import web
from cachetools import LRUCache

from sidecart.models.shop import Click, Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event, ImpressionFact
from sidecart.streams.gateway.messages import TOKEN_SECONDS, Refusal, Token
from sidecart.streams.gateway_settings import GatewaySettings

AUDIENCE = "sidecart"
ALGORITHM = "HS256"
CLOCK_SKEW_SECONDS = 300
BURST_SECONDS = 5
REMEMBERED = 50_000  # Verified tokens, and shoppers' allowances.
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


class Caller(NamedTuple):
    user_id: str | None = None  # None for the shop itself.
    expires: float = inf

    def check_user(self, user_id: str) -> None:
        if self.user_id not in (None, user_id):
            raise Refusal(403, "this token is for another `user_id`")

    def check_entry(self, entry: Event | Product) -> None:
        """Orders teach the model, a profile passes age limits, and a merge reaches another shopper: not for tokens."""
        if self.user_id is None:
            return
        if isinstance(entry, Product) or not isinstance(entry.fact, Click | ImpressionFact):
            raise Refusal(403, "a token may post only view, cart, uncart and impression: `type` needs the key")
        self.check_user(entry.user_id)


SHOP = Caller()


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class Access:
    def __init__(self, settings: GatewaySettings) -> None:
        if not settings.key and not is_loopback(settings.host):
            raise SidecartError(f"to listen on {settings.host!r} the gateway needs a key: set SIDECART_GATEWAY_KEY")
        if not settings.key and "*" in settings.origins:
            raise SidecartError("to allow every origin the gateway needs a key: set SIDECART_GATEWAY_KEY")
        self._settings = settings
        self._verified: LRUCache[str, Caller] = LRUCache(REMEMBERED)
        self._paid_until: LRUCache[str, float] = LRUCache(REMEMBERED)

    def identify(self, request: web.Request, token_in_url: bool = False) -> Caller:
        """`EventSource` can't set a header, so a stream's URL may hold a token. No URL may hold the key."""
        if not (key := self._settings.key):
            self._refuse_other_sites(request)
            return SHOP
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secret.isascii():
            return SHOP if hmac.compare_digest(secret, key) else self._verify(secret, key)
        if token_in_url and (token := request.query.get("token")) and token.isascii():
            return self._verify(token, key)
        raise Refusal(401, "send `Authorization: Bearer` with the key or a token")

    def attributes_for(self, caller: Caller) -> Collection[str] | None:
        """The items' attributes that the caller may see, or None for all. They are private unless the shop says not."""
        return None if caller.user_id is None else self._settings.public_attributes

    def issue(self, user_id: str, seconds: int) -> Token:
        if not self._settings.key:
            raise Refusal(409, "this gateway has no key, so it needs no tokens: set SIDECART_GATEWAY_KEY")
        expires = int(time.time()) + seconds
        claims = {"sub": user_id, "aud": AUDIENCE, "exp": expires}
        return Token(jwt.encode(claims, self._settings.key, ALGORITHM), expires)

    def charge(self, caller: Caller, cost: int = 1) -> None:
        """Each request or event books a slice of the shopper's time, which may run a few seconds ahead of the clock."""
        if caller.user_id is None:
            return
        now, rate = time.monotonic(), self._settings.rate
        paid_until = max(self._paid_until.get(caller.user_id, now), now)
        if paid_until > now + BURST_SECONDS:
            raise Refusal(429, f"a shopper may make {rate:g} requests or events a second")
        self._paid_until[caller.user_id] = paid_until + cost / rate

    def _verify(self, token: str, key: str) -> Caller:
        if (caller := self._verified.get(token)) is None:
            try:
                claims = jwt.decode(
                    token, key, [ALGORITHM], {"require": ["sub", "exp"], "verify_iat": False}, audience=AUDIENCE
                )
            except jwt.InvalidTokenError as error:
                raise Refusal(401, f"that is neither the key nor a good token ({type(error).__name__})") from None
            caller = Caller(claims["sub"], int(claims["exp"]))
            if caller.expires > time.time() + TOKEN_SECONDS + CLOCK_SKEW_SECONDS:
                raise Refusal(401, f"a token's `exp` is in epoch seconds, at most {TOKEN_SECONDS} s from now")
            self._verified[token] = caller
        if caller.expires <= time.time():
            raise Refusal(401, "the token has expired")
        return caller

    def _refuse_other_sites(self, request: web.Request) -> None:
        """A site can point its own name at 127.0.0.1, and a proxy would pass the whole world on."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        name = host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]
        if not is_loopback(name.strip("[]").lower()) or any(header in request.headers for header in PROXY_HEADERS):
            raise Refusal(403, "with no key, the gateway answers only to localhost, and through no proxy")
        if origin in self._settings.origins and request.path.startswith("/v1/"):
            return
        site = request.headers.get("Sec-Fetch-Site", "none")  # An image or a script is fetched with no Origin.
        if origin not in (None, f"http://{host}") or site not in ("none", "same-origin"):
            raise Refusal(403, "this page's origin is not among the gateway's `origins`")
