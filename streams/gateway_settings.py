"""The `[gateway]` table of the settings."""

import re
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

KEY_CHARACTERS = 32  # It also signs tokens, and whoever holds a token can guess at it offline.
_ORIGIN = re.compile(r"\*|https?://(\[[0-9a-f:]+\]|[a-z0-9.-]+)(:[0-9]+)?")


class GatewaySettings(Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 8080
    key: str | None = None
    origins: tuple[str, ...] | str = ()  # A variable has commas between them. It is a tuple once it is loaded.
    public_attributes: tuple[str, ...] | str = ()  # The items' attributes that a token may see. Given as `origins` is.
    console: bool = True
    rate: Annotated[float, Meta(gt=0)] = 20.0  # Requests and events a second, for one shopper's tokens.
    streams: Annotated[int, Meta(ge=0)] = 5000

    def __post_init__(self) -> None:
        for name in ("origins", "public_attributes"):
            if isinstance(text := getattr(self, name), str):
                force_setattr(self, name, tuple(each.strip() for each in text.split(",")))
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(f"origins: {origin!r} is not like https://shop.example, in lower case with no path")
        if self.key is not None and not re.fullmatch(f"[!-~]{{{KEY_CHARACTERS},}}", self.key):
            raise ValueError(f"key needs {KEY_CHARACTERS} or more ASCII characters and no space: openssl rand -hex 32")

    def __repr__(self) -> str:
        return "GatewaySettings(...)"  # They hold the key.
