"""Each node's links to its partners: a small hash table of its own, inside one shared array.

A partner can only be in one bucket of the table. When that is full the table doubles, if the node has earned the
room, and otherwise the bucket's weakest link gives way. So memory follows the evidence, not items x items.
What only reads takes one node or lanes of them.
"""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.compiled import inlined, part, scatter
from sidecart.models.simd.lanes import Lanes, popcount, rough_exp2, where
from sidecart.models.simd.memory import locator, prefetch
from sidecart.models.tables.layout import (
    BUCKET,
    IDLE_DAYS,
    KIND,
    LINK,
    ON_SALE,
    SIZE_CLASSES,
    SLOW_DAYS,
    Arrays,
    Counts,
)

MOST_SLOTS = BUCKET << (SIZE_CLASSES - 1)
# Slots a node may have for each of its orders. An item with a category needs few: its kind holds the evidence.
_AMPLE, _SPARING = 48, 4
_AMPLE_UNTIL, _GROW_UNTIL = 16_000_000, 48_000_000  # Slots in all, at 28 bytes each.

# A complement is bought with its anchor twice as often as chance, and not only by a few households.
COMPLEMENT_LIFT, COMPLEMENT_SHOPPER_LIFT, COMPLEMENT_SHOPPERS = 2.0, 1.3, 10.0
_SUBSTITUTE_VIEWS, _VIEWS_PER_ORDER = 3.0, 50.0
_LINK, _locate = LINK.itemsize, locator(BUCKET)


@inlined
def _bucket(node: Any, partner: Lanes) -> Lanes:
    return node.start + (scatter(partner) * BUCKET & max(node.slots - 1, 0))


@inlined
def find(partners: np.ndarray, node: Any, partner: Lanes) -> Lanes:
    """The link's slot, or slot 0, whose counts are all zero."""
    return where(partner != 0, _locate(partners, _bucket(node, partner), partner), 0)


@inlined
def expect(model: Arrays, node: Any, partner: Lanes) -> None:
    """Says that `find` will soon be asked for this."""
    prefetch(model.partners, _bucket(node, partner), 0, 1)


@inlined
def expect_link(model: Arrays, node: Any, partner: Lanes) -> None:
    """The next step, for when the bucket has come."""
    prefetch(model.links, find(model.partners, node, partner), 0, _LINK)


@inlined
def fading(shop: Any) -> float:
    """Turns a count in units of the landmark into today's."""
    return np.exp2((shop.landmark - shop.clock) / SLOW_DAYS)


@inlined
def decayed(shop: Any, node: Any, half_life: float) -> float:
    return rough_exp2((node.stamp - shop.clock) / half_life)


@inlined
def on_sale(shop: Any, node: Any) -> bool:
    return (node.status == ON_SALE) & (shop.clock - node.seen < IDLE_DAYS)


class Side(NamedTuple):
    """What `kinship` needs of a node."""

    start: Lanes
    slots: Lanes
    pair_orders: Lanes
    pair_shoppers: Lanes


@inlined
def kin(nodes: np.ndarray, anchor: int, rows: Lanes, kinds: Lanes) -> tuple[Side, Lanes]:
    """The node and the partner whose link says if two items go together: their kinds, or they if either has none."""
    item, kind = nodes[anchor], nodes[nodes[anchor].kind]
    broad = (kinds != 0) & (item.kind != 0)
    side = Side(
        where(broad, kind.start, item.start),
        where(broad, kind.slots, item.slots),
        where(broad, kind.pair_orders, item.pair_orders),
        where(broad, kind.pair_shoppers, item.pair_shoppers),
    )
    return side, where(broad, kinds, rows)


@inlined
def kinship(model: Arrays, anchor: int, rows: Lanes, kinds: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """That link's slot, and how many times more than chance it has of orders and of shoppers.

    Chance comes from the margins, as a large order pairs everything.
    """
    a, partner = kin(model.nodes, anchor, rows, kinds)
    slot, broad, shop = find(model.partners, a, partner), partner == kinds, model.shop[0]
    link, b = model.links[slot], model.nodes[partner * (slot != 0)]
    orders = where(broad, shop.pair_orders[1], shop.pair_orders[0])
    shoppers = where(broad, shop.pair_shoppers[1], shop.pair_shoppers[0])
    return (
        slot,
        link.orders * orders / (a.pair_orders * b.pair_orders + 1e-3),
        link.shoppers * shoppers / (a.pair_shoppers * b.pair_shoppers + 1e-3),
    )


@inlined
def is_complement(link: Any, lift: float, shopper_lift: float) -> bool:
    return (
        (link.shoppers >= COMPLEMENT_SHOPPERS) & (lift >= COMPLEMENT_LIFT) & (shopper_lift >= COMPLEMENT_SHOPPER_LIFT)
    )


@inlined
def fit(link: Any, lift: float, shopper_lift: float) -> float:
    """`is_complement` by degrees, from a little above 0 to 1."""
    support = min(link.shoppers / COMPLEMENT_SHOPPERS, 1.0)
    excess = min(min(lift / COMPLEMENT_LIFT, shopper_lift / COMPLEMENT_SHOPPER_LIFT), 1.0)
    root = support * excess * excess * excess
    return 0.03 + 0.97 * root * root


@inlined
def is_substitute(link: Any) -> bool:
    """Viewed together, but hardly ever bought together."""
    return (link.viewed >= _SUBSTITUTE_VIEWS) & (link.orders * _VIEWS_PER_ORDER < link.viewed)


@inlined
def _clear(counts: Counts, slot: int, partner: int) -> None:
    link = counts.links[slot]
    link.orders = link.shoppers = link.recent = link.close = link.viewed = link.after = 0
    counts.partners[slot] = partner
    counts.changed[slot] = counts.reassigned[slot] = True


@part
def release(counts: Counts, start: int, slots: int) -> None:
    """Hands a block back. Its first slot holds the next spare block's start, negated to tell it from a partner."""
    if slots:
        shop, size_class = counts.shop[0], popcount(slots // BUCKET - 1)
        for slot in range(start, start + slots):
            if counts.partners[slot]:
                _clear(counts, slot, 0)
        _clear(counts, start, -shop.spare[size_class])
        shop.spare[size_class] = start


@part
def _double(counts: Counts, node: Any) -> None:
    shop, old_start, old_slots = counts.shop[0], node.start, node.slots
    node.slots = max(2 * old_slots, BUCKET)
    size_class = popcount(node.slots // BUCKET - 1)
    if shop.spare[size_class]:
        node.start = shop.spare[size_class]
        shop.spare[size_class] = -counts.partners[node.start]
        _clear(counts, node.start, 0)
    else:
        node.start = shop.used
        shop.used += node.slots
    for old in range(old_start, old_start + old_slots):
        partner = counts.partners[old]
        if partner:
            slot = _bucket(node, partner)
            while counts.partners[slot]:
                slot += 1
            _clear(counts, slot, partner)
            counts.links[slot] = counts.links[old]
    release(counts, old_start, old_slots)


@inlined
def _may_double(shop: Any, node: Any) -> bool:
    ample = (node.status == KIND or not node.kind) and shop.used < _AMPLE_UNTIL
    earned = (_AMPLE if ample else _SPARING) * (node.orders + node.views / 4) + 2 * BUCKET
    return 2 * node.slots <= min(earned, MOST_SLOTS) and shop.used < _GROW_UNTIL


@part
def _admit(counts: Counts, node: Any, partner: int, fade: float) -> int:
    while True:
        weakest, least = 0, 1e30
        first = _bucket(node, partner)
        for slot in range(first, first + min(node.slots, BUCKET)):
            link = counts.links[slot]
            strength = link.recent * fade + 0.05 * (link.shoppers + link.viewed + link.after)
            if strength < least:
                weakest, least = slot, strength
        if weakest and not (counts.partners[weakest] and _may_double(counts.shop[0], node)):
            _clear(counts, weakest, partner)
            return weakest
        _double(counts, node)


@inlined
def link_to(counts: Counts, row: int, partner: int, fade: float) -> Any:
    """The link from `row`, made if need be. There must be room for twice MOST_SLOTS more slots."""
    node = counts.nodes[row]
    slot = find(counts.partners, node, partner) or _admit(counts, node, partner, fade)
    counts.changed[slot] = counts.stale[row] = True
    return counts.links[slot]
