"""What the model keeps out of a list.

It is applied as candidates are gathered, so such an item takes nobody's place.
"""

from typing import Any

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined
from sidecart.models.ranking.habits import gap_node, is_durable, soonest_rebuy
from sidecart.models.ranking.queries import CartRows, hash_bit
from sidecart.models.ranking.support import support_of
from sidecart.models.ranking.user_features import UserFeatures, habit_of
from sidecart.models.ranking.workspace import COMPLEMENTS, SIMILAR
from sidecart.models.tables.layout import CLICKED_ONLY, ON_SALE, PARENT_ONLY, Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.statistics import product_of
from sidecart.models.tables.substitutes import (
    have_like_titles,
    is_same_family,
    is_substitute,
    is_viewed_instead,
    may_be_substitute,
)

# As `explain` gives them. From FEE on they are the model's estimates, which a pin overrules.
EXCLUSIONS = (
    "",
    "it is out of stock or has been deleted",
    "only clicks have named it: it has no catalogue entry and has never sold",
    "it is an anchor, is in the cart, or is a variant of such an item",
    "the shopper has bought it, and repeats is never",
    "the shopper returned it or rated it badly",
    "it is postage, a fee or a tip",
    "it has no catalogue entry, and has not sold for longer than item_idle_days",
    "it is a substitute for an anchor: the same sort of thing, and seldom needed with it",
    "shoppers view it with an anchor but hardly ever buy both, so it counts as a substitute",
    "it is no substitute for the anchor",
    "it is a durable good, and the shopper has it or another of its type",
    "the shopper has just bought it, and it is not due yet",
)
ALLOWED, NOT_ON_SALE, UNCONFIRMED, IN_CART, BOUGHT, DISLIKED, FEE, IDLE, SUBSTITUTE, RIVAL, UNLIKE, OWNED, NOT_DUE = (
    range(13)
)
_MOST_ANCHORS = 64  # That an item is compared with.


@inlined
def exclusion(model: Arrays, work: Any, cart: CartRows, user: UserFeatures, row: int, habit: Any) -> int:
    """The first reason to keep a product out, or ALLOWED. `habit` is the shopper's habit of it."""
    settings, item = model.settings[0], model.nodes[row]
    if item.status != ON_SALE and item.status != PARENT_ONLY:
        return UNCONFIRMED if item.status == CLICKED_ONLY else NOT_ON_SALE
    if work.held_hashes & hash_bit(item.product) and _is_held(model, cart, item.product):
        return IN_CART
    if habit.times and work.only_new:
        return BOUGHT
    if habit.disliked:
        return DISLIKED
    if item.is_fee:
        return FEE
    if item.last_seen < model.shop[0].idle_before:
        return IDLE
    if work.intent == SIMILAR:
        return ALLOWED if _may_replace(model, work.anchors[0].row, row) else UNLIKE
    if habit.times and is_durable(settings, item):
        return OWNED
    if work.intent != COMPLEMENTS:
        return ALLOWED
    if habit.times and habit.last + work.idle < soonest_rebuy(settings, habit, gap_node(model, row)):
        return NOT_DUE
    if is_durable(settings, model.nodes[item.type]) and habit_of(user, item.type).times:
        return OWNED
    return _as_substitute(model, work, cart, row)


@inlined
def _as_substitute(model: Arrays, work: Any, cart: CartRows, row: int) -> int:
    """A type that any anchor covers is done with. The wider family counts only for the newest anchor."""
    item, newest = model.nodes[row], work.anchors[0].row
    if may_be_substitute(model.nodes[newest], item) and is_substitute(model, int64(newest), row):
        return SUBSTITUTE
    covered, viewed = support_of(work, item.type).in_cart > 0, work.any_anchor_clicked and item.clicks > 0
    for anchor_item in cart.anchors[-_MOST_ANCHORS:] if covered or viewed else cart.anchors[:0]:
        anchor = product_of(model.nodes, anchor_item)
        if covered and model.nodes[anchor].type == item.type and is_substitute(model, anchor, row):
            return SUBSTITUTE
        if viewed and is_viewed_instead(model.settings[0], link_between(model, anchor, row)):
            return RIVAL
    return ALLOWED


@inlined
def _may_replace(model: Arrays, anchor: int, row: int) -> bool:
    """Where the anchor has no type to go by, whatever the vectors find will do."""
    a, b = model.nodes[anchor], model.nodes[row]
    related = not a.type or a.type == b.type or is_same_family(a, b) or have_like_titles(a, b)
    return anchor != 0 and (related or is_viewed_instead(model.settings[0], link_between(model, anchor, row)))


@inlined
def _is_held(model: Arrays, cart: CartRows, product: int) -> bool:
    found = False
    for value in cart.hashes:
        found |= value == product
    for row in cart.held:
        found |= model.nodes[row].product == product
    return found
