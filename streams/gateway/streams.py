"""The open streams of server-sent events."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from sidecart.streams.engine.codec import shopper_key
from sidecart.streams.gateway import metrics
from sidecart.streams.gateway.messages import STREAMS_PER_USER, Refusal


class Streams:
    """A stream has a flag and no queue: a slow reader skips to the latest list, and holds no memory."""

    def __init__(self, most: int) -> None:
        self.count, self.closing = 0, False
        self._most = most
        self._flags: dict[bytes, set[asyncio.Event]] = {}

    @contextmanager
    def open(self, user_id: str) -> Iterator[asyncio.Event]:
        key = shopper_key(user_id)
        if len(self._flags.get(key, ())) >= STREAMS_PER_USER:
            raise Refusal(429, f"a shopper may have {STREAMS_PER_USER} streams open")
        if self.count >= self._most:
            raise Refusal(503, f"this gateway has its limit of {self._most} streams open")
        flags = self._flags.setdefault(key, set())
        flags.add(flag := asyncio.Event())
        self.count += 1
        try:
            with metrics.STREAMS.track_inprogress():
                yield flag
        finally:
            self.count -= 1
            flags.remove(flag)
            if not flags:
                del self._flags[key]

    def wake(self, key: bytes) -> None:
        for flag in self._flags.get(key, ()):
            flag.set()

    def close(self) -> None:
        self.closing = True
        self.wake_all()

    def wake_all(self) -> None:
        for key in self._flags:
            self.wake(key)
