"""Relates each candidate to the query: to the anchor that it goes with best, and to the shopper's latest clicks."""

from typing import Any

from sidecart.models.compiled import inlined, jitable
from sidecart.models.ranking.workspace import CART, VIEW, VIEW_PARTNERS, candidate_number
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.links import prefetch_link, slot_of
from sidecart.models.tables.statistics import (
    affinity_of,
    complement_fit,
    prefetch_affinity,
    recent_orders,
    recent_sales,
    share_of_category,
)

# An anchor with this many orders speaks for itself as much as its category does, or without one, the whole shop.
_CATEGORY_PRIOR_ORDERS, _SHOP_PRIOR_ORDERS = 30.0, 3.0


@jitable
def match_anchors(model: Arrays, work: Any) -> None:
    """Finds each candidate's anchor: the one with the highest chance times fit."""
    for match in work.matches[: work.size]:
        match.chance = match.summed_chance = match.fit = 0
    for number in range(max(work.anchor_count, 1)):
        anchor = work.anchors[number].row
        for candidate in work.candidates[: work.size]:
            prefetch_link(model, anchor, candidate.row)
            prefetch_affinity(model, anchor, candidate.row, model.nodes[candidate.row].category)
        for at in range(work.size):
            _consider(model, work, number, work.candidates[at].row, work.matches[at])


@inlined
def _consider(model: Arrays, work: Any, number: int, row: int, match: Any) -> None:
    """The chance is the pair's own share of the anchor's orders, smoothed towards what their categories suggest."""
    shop, anchor_row = model.shop[0], work.anchors[number].row
    anchor, item = model.nodes[anchor_row], model.nodes[row]
    slot, affinity = slot_of(model, anchor, row), affinity_of(model, anchor_row, row, item.category)
    if anchor.category and item.category:
        anchor_sales = recent_sales(shop, model.nodes[anchor.category])
        category_chance = recent_orders(shop, affinity) / (anchor_sales + 2) + 1e-5
        prior = category_chance * share_of_category(shop, item, model.nodes[item.category])
    else:
        category_chance = (recent_sales(shop, item) + 0.1) / (recent_orders(shop, shop) + 2)
        prior = 0.3 * category_chance
    pair, prior_orders = model.links[slot], _CATEGORY_PRIOR_ORDERS if anchor.category else _SHOP_PRIOR_ORDERS
    evidence = recent_orders(shop, pair) + 0.05 * pair.shoppers + 0.3 * pair.after
    chance = (
        work.anchors[number].weight * (evidence + prior_orders * prior) / (recent_sales(shop, anchor) + prior_orders)
    )
    fit = complement_fit(model.settings[0], affinity)
    match.summed_chance += chance
    if number == 0 or chance * fit > match.chance * match.fit:
        match.number, match.pair_slot, match.chance, match.fit = number, slot, chance, fit
        match.shoppers, match.lift, match.shopper_lift = affinity.shoppers, affinity.lift, affinity.shopper_lift
        match.category_chance = category_chance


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
