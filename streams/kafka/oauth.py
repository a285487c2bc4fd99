"""SASL OAUTHBEARER tokens, from a provider that the shop names."""

import asyncio
import logging
import pkgutil
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import aiokafka.abc
import kafka.net.sasl.oauth

from sidecart.streams.errors import SidecartError

log = logging.getLogger(__name__)


class NoToken(ConnectionError):
    """To the clients it is a connection that failed, so they try again as they would after any other."""


class TokenProvider(kafka.net.sasl.oauth.AbstractTokenProvider):
    """It is asked at each new connection, so an expired token is never used again."""

    def __init__(self, name: str, fetch: Callable[[], Any], extensions: Callable[[], dict[str, str]]) -> None:
        self._name, self._fetch, self._extensions = name, fetch, extensions

    def token(self) -> str:
        try:
            given = self._fetch()
        except Exception as error:
            raise NoToken(f"the token provider {self._name} failed: {type(error).__name__}: {error}") from error
        token = given[0] if isinstance(given, tuple) and given else given  # Some give the token's expiry beside it.
        if not (isinstance(token, str) and token):
            raise NoToken(f"the token provider {self._name} must return a token, as a string")
        return token

    def extensions(self) -> dict[str, str]:
        return self._extensions()


class AsyncTokenProvider(aiokafka.abc.AbstractTokenProvider):
    def __init__(self, provider: TokenProvider) -> None:
        self._provider = provider

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._provider.token)
        except NoToken as error:
            log.warning("%s", error)
            raise

    def extensions(self) -> dict[str, str]:
        return self._provider.extensions()


@cache
def load_provider(name: str, argument: str | None) -> TokenProvider:
    """`name` is `module:function`, or `module:Class` for a class with `token()` and perhaps `extensions()`."""
    arguments = [] if argument is None else [argument]
    try:
        named = pkgutil.resolve_name(name)
        if not isinstance(named, type):
            return TokenProvider(name, partial(named, *arguments), dict)
        provider = named(*arguments)
        return TokenProvider(name, provider.token, getattr(provider, "extensions", dict))
    except Exception as error:
        raise SidecartError(f"can't load sasl_token_provider {name}: {type(error).__name__}: {error}") from error
