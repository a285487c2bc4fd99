"""Hands out the slots that links are stored in, so that memory follows the evidence rather than items x items.

When a partner's bucket is full, the node's table doubles if its orders have earned the room. Otherwise the bucket's
weakest link gives way.
"""

from typing import Any

from sidecart.models.arithmetic import count_bits
from sidecart.models.compiled import inlined, jitable
from sidecart.models.intrinsics import BUCKET
from sidecart.models.tables.layout import ITEM, Counts
from sidecart.models.tables.links import MOST_SLOTS, bucket_of, slot_of
from sidecart.models.tables.statistics import recent_orders

# Slots that a node may have for each of its orders. An item with a category needs few: the category holds the evidence.
_AMPLE, _SPARING = 48, 4
_AMPLE_UNTIL, _GROW_UNTIL = 16_000_000, 48_000_000  # Slots in all, at 32 bytes each.


@inlined
def link_to(counts: Counts, row: int, partner: int) -> Any:
    """The link from `row`, made if need be, for writing. There must be room for twice MOST_SLOTS more slots."""
    node = counts.nodes[row]
    slot = slot_of(counts, node, partner) or _new_slot(counts, node, partner)
    counts.changed[slot] = counts.stale[row] = True
    return counts.links[slot]


@inlined
def unlink(counts: Counts, row: int, partner: int) -> None:
    slot = slot_of(counts, counts.nodes[row], partner)
    if slot:
        _assign(counts, slot, 0)
    counts.stale[row] = True


@jitable
def release(counts: Counts, start: int, slots: int) -> None:
    """Hands a block back. Its first slot holds the next spare block's start, negated to tell it from a partner."""
    if slots:
        shop, size_class = counts.shop[0], count_bits(slots // BUCKET - 1)
        for slot in range(start, start + slots):
            if counts.partners[slot]:
                _assign(counts, slot, 0)
        _assign(counts, start, -shop.spare[size_class])
        shop.spare[size_class] = start


@jitable
def _new_slot(counts: Counts, node: Any, partner: int) -> int:
    while True:
        weakest, least = 0, 1e30
        first = bucket_of(node, partner)
        for slot in range(first, first + min(node.link_slots, BUCKET)):
            link = counts.links[slot]
            strength = recent_orders(counts.shop[0], link) + 0.05 * (
                link.shoppers + link.near + link.viewed + link.after
            )
            strength = strength if counts.partners[slot] else -1
            if strength < least:
                weakest, least = slot, strength
        if weakest and not (counts.partners[weakest] and _may_double(counts.shop[0], node)):
            _assign(counts, weakest, partner)
            return weakest
        _double(counts, node)


@inlined
def _may_double(shop: Any, node: Any) -> bool:
    ample = (node.level != ITEM or not node.type or not node.category) and shop.used_slots < _AMPLE_UNTIL
    earned = (_AMPLE if ample else _SPARING) * (node.orders + node.clicks / 4) + 2 * BUCKET
    return 2 * node.link_slots <= min(earned, MOST_SLOTS) and shop.used_slots < _GROW_UNTIL


@jitable
def _double(counts: Counts, node: Any) -> None:
    shop, old_start, old_slots = counts.shop[0], node.link_start, node.link_slots
    node.link_slots = max(2 * old_slots, BUCKET)
    size_class = count_bits(node.link_slots // BUCKET - 1)
    if shop.spare[size_class]:
        node.link_start = shop.spare[size_class]
        shop.spare[size_class] = -counts.partners[node.link_start]
        _assign(counts, node.link_start, 0)
    else:
        node.link_start = shop.used_slots
        shop.used_slots += node.link_slots
    for old in range(old_start, old_start + old_slots):
        partner = counts.partners[old]
        if partner:
            slot = bucket_of(node, partner)
            while counts.partners[slot]:
                slot += 1
            _assign(counts, slot, partner)
            counts.links[slot] = counts.links[old]
    release(counts, old_start, old_slots)


@inlined
def _assign(counts: Counts, slot: int, partner: int) -> None:
    link = counts.links[slot]
    link.orders = link.shoppers = link.recent = link.close = link.near = link.viewed = link.after = 0
    counts.partners[slot] = partner
    counts.changed[slot] = counts.reassigned[slot] = True
