"""Chooses which of a product's variants to list."""

from typing import Any

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined, jitable
from sidecart.models.tables.layout import ON_SALE, OPTIONS, Arrays


@jitable
def choose_variant(model: Arrays, work: Any, shopper: Any, row: int, habit: Any) -> int:
    """In stock, and most like the variants in the cart, then like the shopper's own; the best seller among equals.

    0 if none is in stock.
    """
    chosen, best = 0, -1.0
    members = model.members[model.nodes[row].members_row].rows
    for at in range(len(members) + 1):
        variant = int64(members[at] if at < len(members) else habit.variant)
        item = model.nodes[variant]
        if item.status == ON_SALE and (item.product_row == row or variant == row):
            likeness = 3 * _shared(item.options, work.cart_options) + _shared(item.options, shopper.options)
            likeness += 2 * (variant == habit.variant)
            if likeness > best:
                chosen, best = variant, likeness
    return chosen


@inlined
def note_options(options: Any, item: Any) -> None:
    """Puts a variant's options at the front of those remembered, pushing the oldest out."""
    if item.product_row:
        for at in range(len(options) - 1, OPTIONS - 1, -1):
            options[at] = options[at - OPTIONS]
        for at in range(OPTIONS):
            options[at] = item.options[at]


@inlined
def _shared(options: Any, remembered: Any) -> float:
    """Newer ones count for more."""
    shared = 0.0
    for option in options:
        for at in range(len(remembered) if option else 0):
            shared += (remembered[at] == option) / (2 + at // OPTIONS)
    return shared
