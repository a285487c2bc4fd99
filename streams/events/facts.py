"""Events once they have been read: ids are strings and times are epoch milliseconds."""

from msgspec import Struct

from sidecart.models.shop import Click, Engagement, Order, Refund, Scalar


class Profile(Struct, frozen=True, array_like=True):
    ts: int
    attributes: dict[str, Scalar]


class Merge(Struct, frozen=True, array_like=True):
    ts: int
    into: str


class Alias(Struct, frozen=True, array_like=True, order=True):
    """The other end of a merge: `user_id` was merged into the shopper who holds this."""

    ts: int
    user_id: str


class Erase(Struct, frozen=True, array_like=True):
    ts: int


class Impression(Struct, frozen=True, array_like=True):
    ts: int
    rec_id: str


Fact = Click | Order | Refund | Engagement | Profile | Merge | Alias | Erase | Impression


class Event(Struct, frozen=True, gc=False):
    user_id: str
    fact: Fact
    rec_id: str = ""  # The list from which a click came. It is not stored.


class Move(Struct, frozen=True):
    """Facts on their way to the shopper whom they belong to."""

    user_id: str
    facts: tuple[Fact, ...]
    via: tuple[str, ...] = ()  # The merged ids that passed them on, first sender first.
    handover: bool = False  # They were stored under another id before, so they are no news to the learner.
