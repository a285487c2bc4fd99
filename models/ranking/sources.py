"""Where candidates come from. Sources take their turns in this order, and an item belongs to the first that offers it.

Each returns rows, best first, and how many of them may become candidates, mostly as a share of `work.budget`. It may
name any of `model`, `work`, `cart` and `user` as parameters. To add a source, add a function here.
"""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined
from sidecart.models.ranking.declare import source
from sidecart.models.ranking.pool import Offer, as_proposed, by_weight, propose, propose_list
from sidecart.models.ranking.user_features import FAVOURITES, UserFeatures, habit_of
from sidecart.models.ranking.workspace import VIEW, VIEW_PARTNERS
from sidecart.models.tables.layout import ITEM, Arrays
from sidecart.models.tables.statistics import (
    affinity_of,
    complement_fit,
    prefetch_affinity,
    recent_orders,
    recent_sales,
)


@source("pairs", reason="bought_together", keeps_reason=True)
def rising_items(model: Arrays, work: Any) -> Offer:
    """New items that several shoppers have bought with an anchor. Selection keeps a place for them."""
    for anchor in work.anchors[: work.anchor_count]:
        for row in model.shortlists[anchor.row].rising:
            propose(work, row, 1.0)
    return as_proposed(work, most=2 * work.anchor_count)


@source("visit", reason="recently_viewed", because="if_related")
def recent_views(work: Any) -> Offer:
    """What the shopper has been looking at, newest first."""
    for click in work.clicks[: work.click_count]:
        propose(work, click.row * (click.kind == VIEW), 1.0)
    return as_proposed(work, most=int(0.3 * work.budget))


@source("history", reason="buy_again", because="if_related", keeps_reason=True)
def own_items(model: Arrays, work: Any, user: UserFeatures) -> Offer:
    """The shopper's own items, by how often they buy them times how well they go with an anchor."""
    shopper = user.shopper[0]
    weighed = 0 if work.only_new else min(shopper.favourite_count, 3 * FAVOURITES // (work.anchor_count + 2))
    for anchor in work.anchors[: work.anchor_count]:
        for favourite in shopper.favourites[:weighed]:
            prefetch_affinity(model, anchor.row, favourite.row, favourite.category)
    for favourite in shopper.favourites[:weighed]:
        best = 0.02
        for anchor in work.anchors[: work.anchor_count]:
            affinity = affinity_of(model, anchor.row, favourite.row, favourite.category)
            best = max(best, complement_fit(model.settings[0], affinity) * min(affinity.lift, 10.0))
        propose(work, favourite.row, favourite.rate * best)
    return by_weight(work, most=int(0.3 * work.budget))


@source("kinds", reason="complementary_category")
def category_best_sellers(model: Arrays, work: Any, user: UserFeatures) -> Offer:
    """The best sellers of the categories that go with an anchor's, leaning to those that this shopper buys."""
    shop = model.shop[0]
    shoppers_share = user.shopper[0].weight / (recent_orders(shop, shop) + 1)
    for anchor in work.anchors[: work.anchor_count]:
        partners = model.shortlists[model.nodes[anchor.row].category]
        for at in range(min(int(model.settings[0].candidates) // 2, 48) // min(work.anchor_count, 6) + 1):
            if not partners.rows[at]:
                break
            category = model.nodes[partners.rows[at]]
            liking = (habit_of(user, partners.rows[at]).weight + 1) / (
                shoppers_share * recent_sales(shop, category) + 1
            )
            least = 1e-3 * partners.weights[0] if at > 2 else 0.0
            members = model.members[category.members_row]
            propose_list(work, members, len(members.rows), partners.weights[at] * liking, least)
    return by_weight(work, most=int((0.7 if work.only_new else 0.4) * work.budget))


@source("pairs", reason="bought_together")
def item_partners(model: Arrays, work: Any) -> Offer:
    """What is bought with an anchor, after it, or viewed with it. These get most of the budget that is left."""
    for anchor in work.anchors[: work.anchor_count]:
        if model.nodes[anchor.row].level == ITEM:  # A category stands in for an anchor that the model lacks.
            partners = model.shortlists[anchor.row]
            propose_list(work, partners, 2 * len(partners.rows) // (work.anchor_count + 1), 1.0, 0.0)
    return by_weight(work, most=int(max(0.85 * work.budget - work.size, work.budget / 8)))


@source("visit", reason="goes_with_viewed", because="none")
def partners_of_views(model: Arrays, work: Any) -> Offer:
    """What goes with the items that the shopper viewed before the anchors."""
    for view in work.earlier_views[: work.earlier_view_count]:
        propose_list(work, model.shortlists[view.row], VIEW_PARTNERS, view.weight, 0.0)
    return by_weight(work, most=int(0.15 * work.budget))


@source("graph", reason="graph_neighbour")
def graph_neighbours(model: Arrays, work: Any) -> Offer:
    """The items nearest to an anchor in the network's space, where an unsold item has a place too."""
    for anchor in work.anchors[: work.anchor_count]:
        _propose_nearest(work, model.neighbours[anchor.row].graph)
    return by_weight(work, most=_neighbours_wanted(work))


@source("poincare", reason="poincare_neighbour")
def poincare_neighbours(model: Arrays, work: Any) -> Offer:
    """The items nearest to an anchor in the Poincare ball."""
    for anchor in work.anchors[: work.anchor_count]:
        _propose_nearest(work, model.neighbours[anchor.row].poincare)
    return by_weight(work, most=_neighbours_wanted(work))


@source(None, reason="embedding_neighbour")
def embedding_neighbours(model: Arrays, work: Any) -> Offer:
    """The items nearest to an anchor in the embedding that the `embedding` setting names, if any."""
    for anchor in work.anchors[: work.anchor_count]:
        _propose_nearest(work, model.neighbours[anchor.row].embedding)
    return by_weight(work, most=_neighbours_wanted(work))


@source(None, reason="popular", because="none")
def best_sellers(model: Arrays, work: Any) -> Offer:
    """A few in any case, and as many as it takes to have twice the list's length."""
    wanted = max(min(work.budget - work.size, work.budget // 4), 2 * work.length - work.size)
    return model.shop[0].best_sellers[:], wanted


@inlined
def _propose_nearest(work: Any, rows: np.ndarray) -> None:
    for rank in range(len(rows)):
        propose(work, rows[rank], 1 / (rank + 1))


@inlined
def _neighbours_wanted(work: Any) -> int:
    return max(int(0.05 * work.budget), min(work.anchor_count, 4))
