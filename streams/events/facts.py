"""Events once they have been read: ids are strings and times are epoch milliseconds."""

from typing import Literal

from msgspec import Struct

from sidecart.models.shop import Click, EngagementFact, Order, RefundFact, Scalar


class ProfileFact(Struct, frozen=True, array_like=True):
    ts: int
    attributes: dict[str, Scalar]


# What a merge hands over. "always": this id's past and future events. The other two are for a device, which several
# customers may use. "login": the same, until another customer is seen on it. "past": only its events up to `ts`.
MergeScope = Literal["always", "login", "past"]


class MergeFact(Struct, frozen=True, array_like=True, omit_defaults=True):
    ts: int
    into: str
    scope: MergeScope = "always"


class Alias(Struct, frozen=True, array_like=True, order=True):
    """The other end of a merge: `user_id` was merged into the shopper who holds this."""

    ts: int
    user_id: str


class EraseFact(Struct, frozen=True, array_like=True):
    ts: int


class ImpressionFact(Struct, frozen=True, array_like=True):
    ts: int
    rec_id: str


Fact = Click | Order | RefundFact | EngagementFact | ProfileFact | MergeFact | Alias | EraseFact | ImpressionFact


def event_type(fact: Fact) -> str:
    """The `type` of the event that says this."""
    if isinstance(fact, Click):
        return fact.kind
    return "purchase" if isinstance(fact, Order) else type(fact).__name__.lower().removesuffix("fact")


class Event(Struct, frozen=True, gc=False):
    user_id: str
    fact: Fact
    rec_id: str = ""  # The list from which a click came. It is not stored.


class RepartitionRecord(Struct, frozen=True):
    """Facts on their way to the shopper whom they belong to."""

    user_id: str
    facts: tuple[Fact, ...]
    via: tuple[str, ...] = ()  # The merged ids that passed them on, first sender first.
    handover: bool = False  # They were stored under another id before, so they are no news to the learner.
