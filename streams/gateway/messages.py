"""What the gateway is sent and what it answers, other than events and lists, and the limits on those."""

from typing import Annotated

from msgspec import Meta, Struct, field

from sidecart.models.shop import Intent
from sidecart.streams.engine.details import ItemDetails
from sidecart.streams.engine.explanation import Explanation
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.events import limits
from sidecart.streams.events.schema import Id, Time
from sidecart.streams.merchandising.rules import Chance, Count, Placement

BODY_BYTES = limits.RECORD_BYTES
BODY_SECONDS = 10
BATCH_EVENTS = 500
TRACKER_BATCH_EVENTS = 2500  # In one Segment or GA4 record.
CART_ITEMS = 100
EXCLUDED_ITEMS = 500
BATCH_LISTS = 50
LOOKUP_ITEMS = 100
STREAMS_PER_USER = 8
REQUESTS_UNDER_WAY = 1000
TOKEN_SECONDS = 24 * 3600


class ListRequest(Struct, forbid_unknown_fields=True):
    """A list for this item or this cart. With neither, a placement, `next` or `for_you` goes by the shopper's own cart.

    `intent`, `count` and `min_chance` replace those of the placement and the settings.
    """

    item_id: Id | None = None
    cart: Annotated[list[Id], Meta(max_length=CART_ITEMS, description="Oldest first")] | None = None
    user_id: Annotated[Id, Meta(description="Unset: the token's shopper, or else a stranger")] | None = None
    ts: Time | None = None
    placement: Annotated[str, Meta(description="The id of a placement among the rules")] | None = None
    intent: Intent | None = None
    count: Count | None = None
    min_chance: Annotated[Chance, Meta(description="Items with a lower `chance` are left out")] | None = None
    exclude: Annotated[list[Id], Meta(max_length=EXCLUDED_ITEMS, description="Left out, with their variants")] = []
    details: Annotated[bool, Meta(description="Add each item's title, price, image, link and attributes")] = False

    def __post_init__(self) -> None:
        if self.item_id is not None and self.cart is not None:
            raise ValueError("give one of `item_id` and `cart`")


class BatchRequest(Struct, forbid_unknown_fields=True):
    requests: Annotated[list[ListRequest], Meta(min_length=1, max_length=BATCH_LISTS)]
    distinct: Annotated[bool, Meta(description="Leave out of each list the items of those before it")] = False


class Recommendations(Struct):
    """One for each request, in their order. Those that asked for `details` have them."""

    lists: list[Recommendation]


class FoundItems(Struct):
    items: list[ItemDetails]
    missing: Annotated[list[str], Meta(description="The ids that are unknown or deleted")]


class ExplainRequest(ListRequest):
    """The request for a list, and the items to ask about."""

    about: Annotated[list[Id], Meta(max_length=LOOKUP_ITEMS, description="Unset: the items of the list")] = []


class Explanations(Struct):
    recommendation: Recommendation
    explanations: list[Explanation]


class Placements(Struct):
    placements: list[Placement]


class StoredListQuery(Struct):
    count: Count | None = None
    placement: Annotated[str, Meta(description="This placement's list, in place of the main one")] | None = None
    details: bool = False


class ReportQuery(Struct):
    first: Annotated[str, Meta(description="A date or a time. Unset: all that Kafka holds")] | None = field(
        default=None, name="from"
    )
    to: Annotated[str, Meta(description="A time, or a date whose whole day is included")] | None = None
    timezone: Annotated[str, Meta(description="Of the days, such as Europe/Berlin")] | None = None


class ItemsQuery(Struct):
    id: Annotated[list[str], Meta(min_length=1, max_length=LOOKUP_ITEMS, description="Repeat it for each item")]


class Accepted(Struct, omit_defaults=True):
    """Kafka has this many events."""

    accepted: int
    rejected: Annotated[list[str], Meta(description="Why some calls of a Segment or GA4 batch were left out")] = []


class TokenRequest(Struct, forbid_unknown_fields=True):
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
