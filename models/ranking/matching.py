"""Relates each candidate to the query: to the anchor that it goes with best, and to the shopper's latest clicks."""

from typing import Any

from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.support import support_of
from sidecart.models.ranking.workspace import CART, VIEW, VIEW_PARTNERS, candidate_number
from sidecart.models.tables.affinity import (
    best_affinity,
    complement_fit,
    group_affinity,
    have_group_affinity,
    is_complement,
    pair_affinity,
)
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.links import link_between, prefetch_bucket, prefetch_link, slot_of
from sidecart.models.tables.nearness import (
    excess_near_lift,
    lines_are_in_pick_order,
    near_lift_of_pair,
    near_lift_of_types,
)
from sidecart.models.tables.statistics import finest_group, recent_orders, recent_sales, share_of_group

# An anchor with this many orders speaks for itself as much as its type does, or without one, the whole shop.
_TYPE_PRIOR_ORDERS, _SHOP_PRIOR_ORDERS = 30.0, 3.0


@jitable
def match_anchors(model: Arrays, work: Any) -> None:
    """Finds each candidate's anchor: the one whose shortlists weigh it most, or else the newest."""
    for at in range(work.size):
        row, match = work.candidates[at].row, work.matches[at]
        match.number = match.summed_chance = 0
        if work.anchor_count > 1:
            item = model.nodes[row]
            pair, group = support_of(work, row), support_of(work, finest_group(item))
            share = share_of_group(model.shop[0], item, model.nodes[finest_group(item)])
            match.number = pair.anchor if pair.best > share * group.best else group.anchor
            match.summed_chance = 0.5 * (pair.total - pair.best + share * (group.total - group.best))
            anchor = work.anchors[match.number].row
            prefetch_bucket(model, anchor, row)
            prefetch_bucket(model, finest_group(model.nodes[anchor]), finest_group(item))
    for at in range(work.size * (work.anchor_count > 1)):
        anchor, row = work.anchors[work.matches[at].number].row, work.candidates[at].row
        prefetch_link(model, anchor, row)
        prefetch_link(model, finest_group(model.nodes[anchor]), finest_group(model.nodes[row]))
    for at in range(work.size):
        _weigh(model, work, work.candidates[at].row, work.matches[at])


@inlined
def _weigh(model: Arrays, work: Any, row: int, match: Any) -> None:
    """The chance is the pair's own share of the anchor's orders, smoothed towards what their types suggest."""
    settings, shop, line = model.settings[0], model.shop[0], work.anchors[match.number]
    anchor, item = model.nodes[line.row], model.nodes[row]
    own = affinity = pair_affinity(model, line.row, row)
    if have_group_affinity(anchor, item):
        affinity = group_affinity(model, anchor, item)
        match.group_chance, prior_orders = affinity.chance + 1e-5, _TYPE_PRIOR_ORDERS
        prior = match.group_chance * share_of_group(shop, item, model.nodes[finest_group(item)])
        lift_of_types = affinity.near_lift
    else:
        match.group_chance = (recent_sales(shop, item) + 0.1) / (recent_orders(shop, shop) + 2)
        prior, prior_orders, lift_of_types = 0.3 * match.group_chance, _SHOP_PRIOR_ORDERS, 1.0
    match.pair_slot = slot_of(model, anchor, row)
    pair = model.links[match.pair_slot]
    evidence = recent_orders(shop, pair) + 0.05 * pair.shoppers + 0.3 * pair.after
    match.chance = line.weight * (evidence + prior_orders * prior) / (recent_sales(shop, anchor) + prior_orders)
    match.summed_chance += match.chance
    match.shoppers, match.lift, match.shopper_lift = affinity.shoppers, affinity.lift, affinity.shopper_lift
    match.near_lift = affinity.near_lift
    match.excess_near_lift = excess_near_lift(near_lift_of_pair(shop, pair, anchor, item, lift_of_types), anchor, item)
    if match.number and lines_are_in_pick_order(shop):
        match.excess_near_lift = max(line.weight * match.excess_near_lift, _with_newest(model, work, row))
    best = best_affinity(settings, shop, affinity, own)
    match.fit, match.is_complement = complement_fit(settings, shop, best), is_complement(settings, shop, best)
    match.best_lift, match.best_shoppers = best.lift, best.shoppers


@inlined
def _with_newest(model: Arrays, work: Any, row: int) -> float:
    """The item's excess near lift with the newest anchor."""
    newest, item = model.nodes[work.anchors[0].row], model.nodes[row]
    of_types = near_lift_of_types(model, newest, item) if have_group_affinity(newest, item) else 1.0
    link = link_between(model, work.anchors[0].row, row)
    return excess_near_lift(near_lift_of_pair(model.shop[0], link, newest, item, of_types), newest, item)


@jitable
def match_clicks(model: Arrays, work: Any) -> None:
    """Fills in what each candidate's record says of the shopper's latest clicks."""
    for candidate in work.candidates[: work.size]:
        candidate.views = candidate.view_chance = candidate.last_cart_move = candidate.view_links = 0
        candidate.click_place = candidate.click_age = 0
    for place in range(work.click_count, 0, -1):
        click = work.clicks[place - 1]
        number = candidate_number(work, click.row)
        if number >= 0:
            candidate = work.candidates[number]
            candidate.click_place, candidate.click_age = place, click.age
            if click.kind == VIEW:
                candidate.views += 1
                candidate.view_chance += 0.02 / (1 + 24 * click.age)
            else:
                candidate.last_cart_move = 1 if click.kind == CART else -1
    for view in work.earlier_views[: work.earlier_view_count]:
        partners = model.shortlists[view.row]
        for at in range(VIEW_PARTNERS):
            number = candidate_number(work, partners.rows[at])
            if number >= 0:
                work.candidates[number].view_links += view.weight * partners.weights[at]
