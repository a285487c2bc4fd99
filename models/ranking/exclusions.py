"""What the model keeps out of a list.

It is applied as candidates are gathered, so such an item takes nobody's place.
"""

from typing import Any

from sidecart.models.compiled import inlined
from sidecart.models.ranking.habits import gap_node, is_durable, soonest_rebuy
from sidecart.models.ranking.queries import CartRows, hash_bit
from sidecart.models.ranking.user_features import UserFeatures, habit_number
from sidecart.models.tables.layout import CLICKED_ONLY, ON_SALE, Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.statistics import is_substitute

# As `explain` gives them.
EXCLUSIONS = (
    "",
    "it is out of stock or has been deleted",
    "only clicks have named it: it has no catalogue entry and has never sold",
    "it has no catalogue entry, and has not sold for longer than item_idle_days",
    "it is an anchor, is in the cart, or is a variant of such an item",
    "it shares its first two category levels with an anchor, so it counts as a substitute",
    "shoppers view it with an anchor but hardly ever buy both, so it counts as a substitute",
    "the shopper has bought it, and repeats is never",
    "it is a durable good, and the shopper has it or another of its category",
    "the shopper has just bought it, and it is not due yet",
)
ALLOWED, NOT_ON_SALE, UNCONFIRMED, IDLE, IN_CART, SAME_FAMILY, SUBSTITUTE, BOUGHT, OWNED, NOT_DUE = range(
    len(EXCLUSIONS)
)
_SUBSTITUTE_ANCHORS = 64


@inlined
def exclusion(model: Arrays, work: Any, cart: CartRows, user: UserFeatures, row: int, habit: Any) -> int:
    """The first reason to keep the item out, or ALLOWED. `habit` is the shopper's habit of it."""
    settings, item = model.settings[0], model.nodes[row]
    if item.status != ON_SALE:
        return UNCONFIRMED if item.status == CLICKED_ONLY else NOT_ON_SALE
    if item.last_seen < model.shop[0].idle_before:
        return IDLE
    if work.held_hashes & hash_bit(item.product) and _is_held_product(model, cart, item.product):
        return IN_CART
    if item.family and work.held_hashes & hash_bit(item.family) and _is_anchor_family(model, cart, item.family):
        return SAME_FAMILY
    if work.any_anchor_clicked and item.clicks:
        for anchor in cart.anchors[-_SUBSTITUTE_ANCHORS:]:
            if is_substitute(settings, link_between(model, anchor, row)):
                return SUBSTITUTE
    if habit.times:
        if work.only_new:
            return BOUGHT
        if is_durable(settings, item):
            return OWNED
        if habit.last + work.idle < soonest_rebuy(settings, habit, gap_node(model, row)):
            return NOT_DUE
    if is_durable(settings, model.nodes[item.category]) and habit_number(user, item.category):
        return OWNED
    return ALLOWED


@inlined
def _is_held_product(model: Arrays, cart: CartRows, product: int) -> bool:
    found = _contains(cart.hashes, product)
    for row in cart.held:
        found |= model.nodes[row].product == product
    return found


@inlined
def _is_anchor_family(model: Arrays, cart: CartRows, family: int) -> bool:
    found = _contains(cart.hashes, family)
    for row in cart.anchors:
        found |= model.nodes[row].family == family
    return found


@inlined
def _contains(values: Any, wanted: int) -> bool:
    found = False
    for value in values:
        found |= value == wanted
    return found
