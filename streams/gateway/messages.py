"""What the gateway is sent and what it answers, other than events and lists, and the limits on those."""

from typing import Annotated

from msgspec import Meta, Struct

from sidecart.streams.events import limits
from sidecart.streams.events.schema import Id, Time

BODY_BYTES = limits.RECORD_BYTES
BODY_SECONDS = 10
BATCH_EVENTS = 500
TRACKER_BATCH_EVENTS = 2500  # In one Segment or GA4 record.
CART_ITEMS = 100
STREAMS_PER_USER = 8
REQUESTS_UNDER_WAY = 1000
TOKEN_SECONDS = 24 * 3600


class Question(Struct, forbid_unknown_fields=True):
    """What goes with this item, or with this cart? Give one of the two."""

    item_id: Id | None = None
    cart: Annotated[list[Id], Meta(max_length=CART_ITEMS, description="Oldest first")] | None = None
    user_id: Annotated[Id, Meta(description="Unset: the token's shopper, or else a stranger")] | None = None
    ts: Time | None = None

    def __post_init__(self) -> None:
        if (self.item_id is None) == (self.cart is None):
            raise ValueError("give one of `item_id` and `cart`")


class Accepted(Struct, omit_defaults=True):
    """Kafka has this many events."""

    accepted: int
    rejected: Annotated[list[str], Meta(description="Why some calls of a Segment or GA4 batch were left out")] = []


class TokenOrder(Struct, forbid_unknown_fields=True):
    user_id: Id
    seconds: Annotated[int, Meta(ge=1, le=TOKEN_SECONDS)] = 3600


class Token(Struct):
    token: str
    expires: Annotated[int, Meta(description="Epoch seconds")]


class Problem(Struct):
    """Why a request was refused."""

    error: str


class Refusal(Exception):
    """Answered with this status and a `Problem`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
