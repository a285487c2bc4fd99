"""Shoppers and repartition records as bytes (MessagePack).

A shopper is two records, so that an event does not rewrite all that came before: a history, and a head with the clicks
and orders since. Their archive is any number of further records, each written once. Every key begins with a hash of the
user id: what remains of an erased shopper is that hash and the time.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import get_args

import msgspec
from msgspec import Struct

from sidecart.models.shop import Click, EngagementFact, RefundFact
from sidecart.streams.engine.order_log import OrderLog
from sidecart.streams.engine.shopper import Ordered, Shopper
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Alias, Fact, MergeFact, ProfileFact, RepartitionRecord

FORMAT = 2  # The first byte of every value.
HEAD, PAST, ARCHIVE = b"h", b"p", b"a"  # The byte after the hash. An archive record's key goes on with a number.
KEY_BYTES = 16
CHUNK_BYTES = 64 << 10  # Facts that take more are split over several archive records, or repartition records.
_FACT_KINDS = get_args(Fact)  # Stored by index: add new kinds at the end.


class Head(Struct, array_like=True):
    saved: int  # By the wall clock, in seconds; only expiry looks at it.
    user_id: str | None  # None where nothing but an erasure is left.
    erased: int
    merged: MergeFact | None  # With the scope "past", it is `Shopper.lent`.
    aliases: list[Alias]
    spent: int  # Bytes of the heads written since the history was.
    journal: list[Click | Ordered]


class History(Struct, array_like=True):
    views: list[Click]
    cart_moves: list[Click]
    cart: list[Click]
    orders: msgspec.Raw  # An `OrderLog`.
    refunds: list[RefundFact]
    engagements: list[EngagementFact]
    profile: ProfileFact | None


PackedFacts = list[tuple[int, msgspec.Raw]]


class Archive(Struct, array_like=True):
    saved: int
    facts: PackedFacts


class PackedRepartitionRecord(Struct, array_like=True):
    user_id: str
    facts: PackedFacts
    via: tuple[str, ...]
    handover: bool


_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode
_decode_archive = msgspec.msgpack.Decoder(Archive).decode
_decode_history = msgspec.msgpack.Decoder(History).decode


def shopper_key(user_id: str) -> bytes:
    return blake2b(user_id.encode(), digest_size=KEY_BYTES).digest()


def kind_of(key: bytes) -> bytes:
    """`HEAD`, `PAST` or `ARCHIVE`, for the key of a shopper's record."""
    return key[KEY_BYTES : KEY_BYTES + 1]


def pack(value: object) -> bytes:
    return bytes((FORMAT,)) + _encode(value)


def body(value: bytes) -> memoryview:
    if value[0] != FORMAT:
        raise SidecartError(f"the stored state has format {value[0]}, and this Sidecart reads format {FORMAT}")
    return memoryview(value)[1:]


def pack_head(shopper: Shopper, now: int, spent: int = 0) -> bytes:
    link = shopper.merged or shopper.lent
    known = shopper.journal or link or shopper.aliases or next(shopper.facts(), None) or shopper.archived()
    user_id, journal = shopper.user_id if known else None, shopper.journal or []
    return pack(Head(now, user_id, shopper.erased, link, shopper.aliases, spent, journal))


def restate(shopper: Shopper, now: int) -> tuple[bytes, bytes]:
    """A head and a history that has every event. The shopper's journal starts again."""
    shopper.journal = []
    clicks = shopper.views, shopper.cart_moves, list(shopper.cart.values())
    orders = msgspec.Raw(shopper.order_log.encoded())
    history = History(*clicks, orders, shopper.refunds, shopper.engagements, shopper.profile)
    return pack_head(shopper, now), pack(history)


def unpack_head(value: bytes | None) -> Head | None:
    return _decode_head(body(value)) if value else None


def unpack_shopper(user_id: str, head: Head | None, history_value: bytes | None) -> Shopper:
    shopper = Shopper(user_id)
    if history_value:
        history = _decode_history(body(history_value))
        shopper.views, shopper.cart_moves = history.views, history.cart_moves
        shopper.cart = {click.item_id: click for click in history.cart}
        shopper.order_log, shopper.refunds = OrderLog.decode(bytes(history.orders)), history.refunds
        shopper.engagements, shopper.profile = history.engagements, history.profile
    if head:
        shopper.erased, shopper.merged, shopper.aliases = head.erased, head.merged, head.aliases
        if head.merged and head.merged.scope == "past":
            shopper.merged, shopper.lent = None, head.merged
        for entry in head.journal:
            if isinstance(entry, dict):
                shopper.add(entry["order"])
            elif not shopper.follow(entry):
                shopper.add(entry)
    return shopper


def pack_archive(facts: Iterable[Fact], now: int) -> list[bytes]:
    return [pack(Archive(now, chunk)) for chunk in _chunks(facts) if chunk]


def unpack_archive(value: bytes) -> tuple[int, list[Fact]]:
    """When it was saved, and its facts."""
    archive = _decode_archive(body(value))
    return archive.saved, _unpack_facts(archive.facts)


def pack_repartitioned(record: RepartitionRecord) -> PackedRepartitionRecord:
    return PackedRepartitionRecord(record.user_id, list(map(_pack_fact, record.facts)), record.via, record.handover)


def pack_repartitioned_in_parts(record: RepartitionRecord) -> list[PackedRepartitionRecord]:
    """A handover carries an archive, which may be larger than a Kafka record."""
    return [
        PackedRepartitionRecord(record.user_id, chunk, record.via, record.handover) for chunk in _chunks(record.facts)
    ]


def unpack_repartitioned(packed: PackedRepartitionRecord) -> RepartitionRecord:
    return RepartitionRecord(packed.user_id, tuple(_unpack_facts(packed.facts)), packed.via, packed.handover)


def _pack_fact(fact: Fact) -> tuple[int, msgspec.Raw]:
    return _FACT_KINDS.index(type(fact)), msgspec.Raw(_encode(fact))


def _unpack_facts(packed: PackedFacts) -> list[Fact]:
    return [msgspec.msgpack.decode(fact, type=_FACT_KINDS[kind]) for kind, fact in packed]


def _chunks(facts: Iterable[Fact]) -> Iterator[PackedFacts]:
    """At least one, even if it is empty."""
    chunk: PackedFacts = []
    size = 0
    for kind, fact in map(_pack_fact, facts):
        if chunk and size + len(fact) > CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append((kind, fact))
        size += len(fact)
    yield chunk
