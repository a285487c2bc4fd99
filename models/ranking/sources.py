"""Where candidates come from. Sources take their turns in this order, and an item belongs to the first that offers it.

Each returns products' rows, best first, and how many of them may become candidates, mostly as a share of `work.budget`.
It may name any of `model`, `work`, `cart` and `user` as parameters. To add a source, add a function here.
"""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import int64, scatter
from sidecart.models.compiled import inlined
from sidecart.models.ranking.declare import source
from sidecart.models.ranking.favourites import relevance_to_cart, screen_favourites
from sidecart.models.ranking.pool import Offer, as_proposed, by_weight, propose, propose_list
from sidecart.models.ranking.prefetching import prefetch_members
from sidecart.models.ranking.user_features import UserFeatures, habit_of
from sidecart.models.ranking.workspace import COMPLEMENTS, FOR_YOU, VIEW, VIEW_PARTNERS
from sidecart.models.shop import Intent
from sidecart.models.tables.affinity import LEAST_RELEVANCE
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.nearness import weight_of_nearness
from sidecart.models.tables.statistics import finest_group, is_on_trial, recent_orders, recent_sales
from sidecart.models.tables.substitutes import have_like_titles

_WITH_A_CART: tuple[Intent, ...] = ("complements", "next")
_FOR_A_SHOPPER: tuple[Intent, ...] = (*_WITH_A_CART, "for_you")


@source("pairs", ("complements",), reason="bought_together", keeps_reason=True, reserved=True)
def rising_items(model: Arrays, work: Any) -> Offer:
    """New items that several shoppers have bought with an anchor."""
    for anchor in work.anchors[: work.anchor_count]:
        for row in model.shortlists[anchor.row].rising:
            propose(work, row, 1.0)
    return as_proposed(work, most=2)


@source(None, ("complements",), reason="new_item", keeps_reason=True, reserved=True)
def items_on_trial(model: Arrays, work: Any) -> Offer:
    """In a few lists, one new item of a type that goes with the cart.

    The query decides which, so a replay repeats it.
    """
    settings, luck = model.settings[0], scatter(work.seed)
    if luck % 1024 >= 1024 * settings.trial_share * work.length:
        return as_proposed(work, most=0)
    strongest = 0.0
    for entry in work.supports[1 : work.support_count + 1]:
        strongest = max(strongest, entry.total * (not entry.is_item))
    for entry in work.supports[1 : work.support_count + 1]:
        if not entry.is_item and entry.total > 0.1 * strongest:
            for row in model.members[model.nodes[entry.row].members_row].on_trial:
                if row and is_on_trial(settings, model.shop[0], model.nodes[row]):
                    propose(work, row, entry.total * (1 + scatter(luck + row) % 16))
    return by_weight(work, most=1)


@source("visit", (*_FOR_A_SHOPPER, "similar"), reason="recently_viewed", because="if_related")
def recent_views(work: Any) -> Offer:
    """What the shopper has been looking at, newest first."""
    for click in work.clicks[: work.click_count]:
        propose(work, click.row * (click.kind == VIEW), 1.0)
    return as_proposed(work, most=int(0.3 * work.budget))


@source("history", ("complements",), reason="buy_again", because="if_related", keeps_reason=True)
def own_complements(model: Arrays, work: Any, user: UserFeatures) -> Offer:
    """The shopper's own items of the types that go with the cart: their sauce, and not their bananas."""
    for each in work.screened[: 0 if work.only_new else screen_favourites(model, work, user.shopper[0])]:
        favourite = user.shopper[0].favourites[each.number]
        relevance = relevance_to_cart(model, work, favourite, each.passed_filter)
        propose(work, favourite.row * (relevance > LEAST_RELEVANCE), favourite.rate * relevance)
    return by_weight(work, most=int((0.35 + 0.1 * weight_of_nearness(model.shop[0])) * work.budget))


@source("history", ("next", "for_you"), reason="buy_again", because="if_related", keeps_reason=True)
def own_items(work: Any, user: UserFeatures) -> Offer:
    """The shopper's own items, by how often they buy them, and how often with or right after the things in the cart."""
    shopper = user.shopper[0]
    for favourite in shopper.favourites[: 0 if work.only_new else shopper.favourite_count]:
        routine = work.routines[favourite.habit]
        with_cart = routine.with_cart / (work.similar_orders + 0.5)
        propose(work, favourite.row, favourite.rate + 0.5 * with_cart + routine.after + 0.3 * routine.before)
    return by_weight(work, most=int(0.7 * work.budget))


@source("kinds", _WITH_A_CART, reason="complementary_category")
def best_of_partner_types(model: Arrays, work: Any, user: UserFeatures) -> Offer:
    """The best sellers of the types that go with the cart's, leaning to the types that this shopper buys."""
    shop = model.shop[0]
    shoppers_share = user.shopper[0].weight / (recent_orders(shop, shop) + 1)
    for number in range(1, work.support_count + 1):
        propose(work, number * (not work.supports[number].is_item), work.supports[number].total)
    strongest, most = by_weight(work, most=work.budget // 2)
    prefetch_members(model, work, user, strongest[:most])
    for rank in range(min(len(strongest), most)):
        entry = work.supports[strongest[rank]]
        group = model.nodes[entry.row]
        liking = (habit_of(user, entry.row).weight + 1) / (shoppers_share * recent_sales(shop, group) + 1)
        depth = 6 if work.only_new else 3
        least = 0.0 if rank < 3 else 1e-3 * work.supports[strongest[0]].total
        propose_list(
            work, model.members[group.members_row], depth * (3 if rank < 3 else 1), entry.total * liking, least
        )
    share = 0.15 if work.intent != COMPLEMENTS else 0.7 if work.only_new or not user.shopper[0].orders else 0.4
    return by_weight(work, most=int(share * work.budget))


@source("pairs", _WITH_A_CART, reason="bought_together")
def item_partners(work: Any) -> Offer:
    """What is bought with the anchors, after them, or viewed with them. These get most of the budget that is left."""
    for entry in work.supports[1 : work.support_count + 1]:
        propose(work, entry.row * entry.is_item, entry.total)
    return by_weight(work, most=int(max(0.85 * work.budget - work.size, work.budget / 8)))


@source("visit", _FOR_A_SHOPPER, reason="goes_with_viewed", because="none")
def partners_of_views(model: Arrays, work: Any) -> Offer:
    """What goes with the items that the shopper viewed before the anchors."""
    for view in work.earlier_views[: work.earlier_view_count]:
        propose_list(work, model.shortlists[view.row], VIEW_PARTNERS, view.weight, 0.0)
    return by_weight(work, most=int(0.15 * work.budget))


@source("history", ("for_you",), reason="goes_with_usual", because="none")
def partners_of_own_items(model: Arrays, work: Any, user: UserFeatures) -> Offer:
    """What shoppers who buy this shopper's usual items buy with them."""
    for favourite in user.shopper[0].favourites[: min(user.shopper[0].favourite_count, 16)]:
        propose_list(work, model.shortlists[favourite.row], 6, favourite.rate, 0.0)
    return by_weight(work, most=int(0.15 * work.budget))


@source("pairs", ("similar",), reason="viewed_instead", keeps_reason=True)
def rivals(model: Arrays, work: Any) -> Offer:
    """What shoppers view beside the anchor more often than they buy the two."""
    return model.shortlists[work.anchors[0].row].rivals[:], work.budget


@source("content", ("similar",), reason="same_type", keeps_reason=True)
def like_titles(model: Arrays, work: Any) -> Offer:
    """What is bought with the anchor and has nearly its title. A learned type can miss such an item."""
    anchor = model.nodes[work.anchors[0].row]
    for row in model.shortlists[work.anchors[0].row].rows:
        propose(work, row * have_like_titles(anchor, model.nodes[row]), 1.0)
    return as_proposed(work, most=int(0.2 * work.budget))


@source("kinds", ("similar",), reason="same_type", keeps_reason=True)
def best_of_same_type(model: Arrays, work: Any, user: UserFeatures) -> Offer:
    """The best sellers of the anchor's type and then of its category, and the shopper's own items of that type."""
    anchor, shopper = model.nodes[work.anchors[0].row], user.shopper[0]
    for favourite in shopper.favourites[: shopper.favourite_count if anchor.type else 0]:
        propose(work, favourite.row * (favourite.group == anchor.type), 1.0)
    for group in (finest_group(anchor), int64(anchor.category)):
        members = model.members[model.nodes[group].members_row]
        propose_list(work, members, len(members.rows), 1.0, 0.0)
    return as_proposed(work, most=int(0.8 * work.budget))


@source("graph", ("similar",), reason="graph_neighbour", keeps_reason=True)
def lookalikes(model: Arrays, work: Any) -> Offer:
    """The items that the network gives nearly the anchor's vector, since the same things go with them."""
    return model.neighbours[work.anchors[0].row].similar[:], work.budget


@source("graph", _WITH_A_CART, reason="graph_neighbour")
def graph_neighbours(model: Arrays, work: Any) -> Offer:
    """The items nearest to an anchor in the network's space, where an unsold item has a place too."""
    for anchor in work.anchors[: work.anchor_count]:
        _propose_nearest(work, model.neighbours[anchor.row].graph, anchor.weight)
    return by_weight(work, most=_neighbours_wanted(work))


@source("poincare", _WITH_A_CART, reason="poincare_neighbour")
def poincare_neighbours(model: Arrays, work: Any) -> Offer:
    """The items nearest to an anchor in the Poincare ball."""
    for anchor in work.anchors[: work.anchor_count]:
        _propose_nearest(work, model.neighbours[anchor.row].poincare, anchor.weight)
    return by_weight(work, most=_neighbours_wanted(work))


@source(None, (*_WITH_A_CART, "similar"), reason="embedding_neighbour")
def embedding_neighbours(model: Arrays, work: Any) -> Offer:
    """The items nearest to an anchor in the embedding that the `embedding` setting names, if any."""
    for anchor in work.anchors[: work.anchor_count]:
        _propose_nearest(work, model.neighbours[anchor.row].embedding, anchor.weight)
    return by_weight(work, most=_neighbours_wanted(work))


@source(None, _FOR_A_SHOPPER, reason="popular", because="none")
def best_sellers(model: Arrays, work: Any) -> Offer:
    """What is left of the budget. Among complements, only as many as it takes to have twice the list's length."""
    wanted = 2 * work.length - work.size
    if work.intent != COMPLEMENTS:
        wanted = max(wanted, work.budget - work.size if work.intent == FOR_YOU else work.budget // 8)
    return model.shop[0].best_sellers[:], max(wanted, 2)


@inlined
def _propose_nearest(work: Any, rows: np.ndarray, weight: float) -> None:
    for rank in range(len(rows)):
        propose(work, rows[rank], weight / (rank + 1))


@inlined
def _neighbours_wanted(work: Any) -> int:
    return max(int(0.05 * work.budget), min(work.anchor_count, 4))
