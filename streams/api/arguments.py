"""Checks the arguments of a request for lists, and puts them in the engine's terms."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from numbers import Integral, Real
from typing import Any, get_args

from sidecart.models.shop import INTENTS, Intent, Repeats
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.schema import BadEvent, milliseconds
from sidecart.streams.merchandising.policies import ListOptions
from sidecart.streams.merchandising.rules import MOST_COUNT

ShopId = str | int  # As in events, the number 7 and the text "7" are one id.
Moment = datetime | str | int | float
_REPEATS = get_args(Repeats)


def id_of(value: Any, argument: str) -> str:
    if type(value) is str and value:  # Most are, and the checks below are slow.
        return value
    if isinstance(value, float) and value.is_integer():  # pandas makes floats of a column of numbers that has gaps.
        return str(int(value))
    if isinstance(value, str | Integral) and value != "" and not isinstance(value, bool):
        return str(value)
    raise SidecartError(f"an id is text or a whole number, and {argument} has {value!r:.80}")


def listed(values: Any, argument: str, example: str) -> list[Any]:
    """Refuses what could be iterated over by mistake: a string gives letters, and a frame gives columns."""
    if type(values) in (list, tuple):
        return list(values)
    if isinstance(values, str | bytes | Mapping) or hasattr(values, "columns") or not isinstance(values, Iterable):
        raise SidecartError(f"{argument} must be a list such as {example}, not {values!r:.80}")
    return list(values)


def cart_of(cart: Any) -> list[str]:
    return [id_of(item_id, "the cart") for item_id in listed(cart, "a cart", '["pasta", "sauce"]')]


def time_of(ts: Moment | None) -> int | None:
    """Epoch milliseconds. A datetime with no time zone is taken as UTC, as the times in tables are by default."""
    if isinstance(ts, datetime):
        return round(ts.replace(tzinfo=ts.tzinfo or UTC).timestamp() * 1000)
    try:
        return None if ts is None else milliseconds(ts)
    except (BadEvent, TypeError) as error:
        raise SidecartError(f"ts must be a datetime, epoch time or RFC 3339 text: {error}") from None


def list_options(
    count: int | None,
    repeats: Repeats | None = None,
    intent: Intent | None = None,
    min_chance: float | None = None,
    exclude: Iterable[ShopId] = (),
) -> ListOptions:
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= MOST_COUNT):
        raise SidecartError(f"count must be a whole number from 1 to {MOST_COUNT}, not {count!r}")
    for name, value, choices in (("repeats", repeats, _REPEATS), ("intent", intent, INTENTS)):
        if value is not None and value not in choices:
            raise SidecartError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    if min_chance is not None and not (isinstance(min_chance, Real) and 0 <= min_chance <= 1):
        raise SidecartError(f"min_chance must be a number from 0 to 1, not {min_chance!r}")
    excluded = tuple(id_of(item_id, "exclude") for item_id in listed(exclude, "exclude", '["pasta", "sauce"]'))
    return ListOptions(intent, count, repeats, min_chance, excluded)
