"""What is stored about a shopper, read from the changelog, so that no worker has to serve it."""

import asyncio
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import asdict

from sidecart.streams.engine import codec
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.events.facts import event_type
from sidecart.streams.kafka.reader import scan_topic
from sidecart.streams.kafka.topics import Names
from sidecart.streams.settings import Settings

SHOWN = 10  # Of each kind of event, in the text form.


def look_up(settings: Settings, user_id: str) -> tuple[Shopper, Recommendation | None]:
    names, key = Names.of(settings), codec.shopper_key(user_id)

    async def records(topic: str, wanted: Callable[[bytes], bool]) -> dict[bytes, bytes]:
        found = {r.key: r.value async for r in scan_topic(settings, topic, user_id) if wanted(r.key or b"")}
        return {name: value for name, value in found.items() if value}

    state = asyncio.run(records(names.changelog, lambda name: name.startswith(key)))
    listed = asyncio.run(records(names.output, user_id.encode().__eq__)).get(user_id.encode())
    recommendation = msgspec.json.decode(listed, type=Recommendation) if listed else None
    shopper = codec.unpack_shopper(user_id, codec.unpack_head(state.get(key + codec.HEAD)), state.get(key + codec.PAST))
    archive = [codec.unpack_archive(value)[1] for name, value in state.items() if codec.kind_of(name) == codec.ARCHIVE]
    shopper.read_archive = lambda: [fact for facts in archive for fact in facts]
    return shopper, recommendation


def stored(shopper: Shopper, cart_days: float) -> dict[str, Any]:
    """All of the state, with field names."""
    logs = ("views", "cart_moves", "orders", "refunds", "engagements", "aliases")
    latest, archived = shopper.latest(), sorted(shopper.archived(), key=lambda fact: fact.ts)
    return {
        "user_id": shopper.user_id,
        "cart": list(shopper.cart_at(latest.ts, cart_days)) if latest else [],
        **{name: [asdict(fact) for fact in getattr(shopper, name)] for name in logs},
        "archived": [{"type": event_type(fact), **asdict(fact)} for fact in archived],
        "profile": shopper.profile and shopper.profile.attributes,
        "merged_into": shopper.merged and shopper.merged.into,
        "erased_up_to": shopper.erased if shopper.erased >= 0 else None,
    }


def in_words(shopper: Shopper, recommendation: Recommendation | None, cart_days: float) -> Iterator[str]:
    state = {name: value for name, value in stored(shopper, cart_days).items() if value and name != "user_id"}
    if not state:
        yield "Nothing is stored for this user."
    for name, value in state.items():
        if isinstance(value, list) and name != "cart":
            yield f"{name}: {len(value)}" + (f", the last {SHOWN} of them:" if len(value) > SHOWN else "")
            for fact in value[-SHOWN:]:
                yield f"  {as_rfc3339(fact.pop('ts'))}  {_json({field: v for field, v in fact.items() if v})}"
        else:
            yield f"{name}: {as_rfc3339(value) if name == 'erased_up_to' else _json(value)}"
    if recommendation is None:
        yield "There is no list for this user."
        return
    event = f"event {_json(recommendation.trigger)}" if recommendation.trigger else "the event"
    yield f"Last list: by model {recommendation.model}, for {event} at {as_rfc3339(recommendation.ts)}"
    yield f"  to go with {_json(recommendation.anchors)}"
    for pick in recommendation.items:
        because = f", because of {_json(pick.because)}" if pick.because else ""
        yield f"  {pick.score:8.4f}  {_json(pick.item_id)}: {pick.reason}{because}"


def as_rfc3339(ms: float) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _json(value: object) -> str:
    """Also keeps control characters in ids away from the terminal."""
    return msgspec.json.encode(value).decode()
