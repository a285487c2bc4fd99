"""Recognises a user id that many people share, such as a till's account or the word "guest".

Learned as one shopper, such an id would add a single shopper to every pair, however many people bought it. So each of
its orders is learned as a separate guest's.
"""

from collections.abc import Sequence

from sidecart.models.shop import DAY_MS

PLACEHOLDER_IDS = frozenset(
    {"guest", "anonymous", "anon", "unknown", "undefined", "null", "none", "nan", "n/a", "walk-in", "walkin", "-1"}
)
# No household keeps up this pace for so many orders.
LEAST_ORDERS, LEAST_ORDERS_A_DAY = 50, 2.0
_UNDATED_BEFORE = 365 * DAY_MS  # The rows of a file without dates are given times in 1970, a second apart.


def is_placeholder(user_id: str) -> bool:
    return user_id.strip().lower() in PLACEHOLDER_IDS


def is_shared(user_id: str, order_times: Sequence[int]) -> bool:
    """Whether the id stands for many people. `order_times` are those of its orders, oldest first."""
    # Any run of orders will do, so that a closure or one wrong date does not turn a till back into a person.
    longest = LEAST_ORDERS / LEAST_ORDERS_A_DAY * DAY_MS
    if order_times and order_times[-1] < _UNDATED_BEFORE:
        return is_placeholder(user_id)
    runs = zip(order_times, order_times[LEAST_ORDERS - 1 :], strict=False)
    return is_placeholder(user_id) or any(last - first <= longest for first, last in runs)
