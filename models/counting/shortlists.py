"""Work that is done ahead of any query: each node's best partners, and each category's and the shop's best sellers."""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined, jitable, kernel
from sidecart.models.intrinsics import prefetch
from sidecart.models.tables.affinity import (
    LEAST_RELEVANCE,
    affinity_of,
    best_affinity,
    complement_fit,
    group_affinity,
    have_group_affinity,
    pair_affinity,
    relevance,
)
from sidecart.models.tables.layout import BEST_SELLERS, GROUP, IN_RANGE, NEVER_IDLE, ON_SALE, SOLD_OUT, Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.model import Model
from sidecart.models.tables.nearness import excess_near_lift, weight_of_nearness
from sidecart.models.tables.partner_filter import add_partner
from sidecart.models.tables.statistics import (
    UNSOLD,
    by_demand,
    is_listable,
    is_on_trial,
    recent_orders,
    recent_sales,
    share_of_group,
)
from sidecart.models.tables.substitutes import is_substitute, is_viewed_instead, may_be_substitute


def update_shortlists(model: Model, rows: np.ndarray) -> None:
    """Remakes the lists that these nodes' new counts bear on.

    Decay keeps the order of items that did not sell, so a list of best sellers needs only its old self and `rows`.
    """
    nodes = model.nodes.rows
    rows = np.setdiff1d(
        np.concatenate([rows, *(nodes[above][rows] for above in ("product_row", "type", "category"))]), 0
    )
    _list_nodes(model.arrays(), rows.astype(np.int64), model.members.rows[:1].copy())
    model.nodes.changed[rows] = model.shortlists.changed[rows] = model.members.changed[nodes["members_row"][rows]] = (
        True
    )

    contenders = nodes.take(candidates := np.union1d(rows, model.shop.rows["best_sellers"][0]))
    wanted = (contenders["orders"] + contenders["clicks"] > 0) & np.isin(contenders["status"], IN_RANGE)
    best = by_demand(nodes, candidates[wanted & (contenders["is_fee"] == 0) & (contenders["product_row"] == 0)])
    model.shop.put(0, np.pad(best[:BEST_SELLERS], (0, max(BEST_SELLERS - len(best), 0))), "best_sellers")


@kernel
def _list_nodes(model: Arrays, rows: np.ndarray, scratch: np.ndarray) -> None:
    for row in rows:
        node = model.nodes[row]
        if node.level == GROUP:
            _list_partner_groups(model, row)
        else:
            _list_partners(model, row)
        if node.members_row:
            members = model.members[node.members_row]
            scratch[0] = members
            _clear(members)
            for at in range(len(members.on_trial)):
                members.on_trial[at] = 0
            for member in scratch[0].rows:
                _offer_member(model, row, int64(member))
            for member in scratch[0].on_trial:
                _offer_member(model, row, int64(member))
    for row in rows:
        node = model.nodes[row]
        for above in (int64(node.product_row) or row, int64(node.type), int64(node.category)):
            if model.nodes[above].members_row:
                _offer_member(model, above, row)


@jitable
def _offer_member(model: Arrays, above: int, row: int) -> None:
    """To the list of a group's products, or of a product's variants, if the row belongs there."""
    shop, item, node = model.shop[0], model.nodes[row], model.nodes[above]
    members = model.members[node.members_row]
    if node.level != GROUP:
        # A sold-out variant stays listed, since the live catalogue may know better. So does a parent that sells itself.
        belongs = item.product_row == above or (row == above and item.own_orders > 0)
        if belongs and (item.status == ON_SALE or item.status == SOLD_OUT) and not _holds(members.rows, row):
            _insert(members, row, (item.own_orders + UNSOLD) * (1.0 if item.status == ON_SALE else 1e-3))
    elif (item.type == above or item.category == above) and is_listable(shop, item):
        if not _holds(members.rows, row):
            _insert(members, row, share_of_group(shop, item, node))
        in_catalogue = item.last_seen == NEVER_IDLE
        if in_catalogue and is_on_trial(model.settings[0], shop, item) and not _holds(members.on_trial, row):
            _keep_newest(members.on_trial, row)


@jitable
def _list_partner_groups(model: Arrays, row: int) -> None:
    """A partner's weight is the chance that it is bought with the group, times its fit.

    As far as nearness counts in this shop, it is the partner's share of orders times its excess near lift squared.
    """
    settings, shop, node, best = model.settings[0], model.shop[0], model.nodes[row], model.shortlists[row]
    _clear(best)
    nearness, partner_filter = weight_of_nearness(shop), model.members[node.members_row].partner_filter
    for at in range(len(partner_filter)):
        partner_filter[at] = 0
    for slot in range(node.link_start, node.link_start + node.link_slots):
        partner, link = model.partners[slot], model.links[slot]
        other = model.nodes[partner]
        if link.orders + link.after and have_group_affinity(node, other):
            affinity = group_affinity(model, node, other)
            if relevance(settings, shop, affinity, node, other) > LEAST_RELEVANCE:
                add_partner(partner_filter, partner)
            chance = affinity.chance + (0.1 * link.shoppers + 0.1 * link.after) / (node.orders + 2)
            demand = (recent_sales(shop, other) + 1) / (recent_orders(shop, shop) + 2)
            weight = (1 - nearness) ** 2 * chance * complement_fit(settings, shop, affinity)
            weight += nearness * demand * excess_near_lift(affinity.near_lift, node, other) ** 2
            if weight > best.weights[-1] and not (
                may_be_substitute(node, other) and is_substitute(model, row, partner)
            ):
                _insert(best, partner, weight)


@jitable
def _list_partners(model: Arrays, row: int) -> None:
    """A partner's weight is about the chance that it is bought with the product, times its fit as a complement."""
    settings, shop, node, best = model.settings[0], model.shop[0], model.nodes[row], model.shortlists[row]
    _clear(best)
    for at in range(len(best.rivals)):
        best.rivals[at] = best.rising[at % len(best.rising)] = 0
    slots = range(node.link_start, node.link_start + node.link_slots)
    for slot in slots:
        prefetch(model.nodes, model.partners[slot])
    scale = 1 / (recent_sales(shop, node) + 0.1 * node.shoppers + 1)
    for slot in slots:
        partner, link = int64(model.partners[slot]), model.links[slot]
        other = model.nodes[partner]
        if link.viewed > link.orders:
            _keep_most_viewed(model, row, partner)
        if not partner or is_viewed_instead(settings, link):
            continue
        evidence = (
            recent_orders(shop, link) + 0.1 * link.shoppers + 0.3 * (link.close + link.after) + 0.05 * link.viewed
        )
        if scale * evidence > best.weights[-1]:  # The fit is at most 1.
            affinities = affinity_of(model, row, partner), pair_affinity(model, row, partner)
            fit = complement_fit(settings, shop, best_affinity(settings, shop, *affinities))
            # A substitute stays on the list, faintly, for the intents that take any item.
            fit = 0.03 if may_be_substitute(node, other) and is_substitute(model, row, partner) else fit
            _insert(best, partner, scale * evidence * fit)
        if _is_rising(settings, shop, link, other):
            _keep_newest(best.rising, partner)


@inlined
def _keep_most_viewed(model: Arrays, row: int, partner: int) -> None:
    rivals, least, weakest = model.shortlists[row].rivals, link_between(model, row, partner).viewed, -1
    for at in range(len(rivals)):
        if link_between(model, row, rivals[at]).viewed < least:
            least, weakest = link_between(model, row, rivals[at]).viewed, at
    if weakest >= 0:
        rivals[weakest] = partner


@inlined
def _keep_newest(rows: np.ndarray, row: int) -> None:
    """Rows are handed out in order, and the older ones have had longer to earn a place."""
    oldest = 0
    for at in range(len(rows)):
        oldest = at if rows[at] < rows[oldest] else oldest
    rows[oldest] = max(rows[oldest], row)


@inlined
def _holds(rows: np.ndarray, row: int) -> bool:
    found = False
    for each in rows:
        found |= each == row
    return found


@inlined
def _is_rising(settings: Any, shop: Any, link: Any, item: Any) -> bool:
    """A new item that several shoppers bought, most of them with this anchor."""
    enough = max(settings.rising_shoppers, settings.rising_share * item.shoppers)
    return link.shoppers >= enough and shop.now - item.first_sold < settings.rising_days


@inlined
def _clear(best: Any) -> None:
    for at in range(len(best.rows)):
        best.rows[at] = best.weights[at] = 0


@inlined
def _insert(best: Any, row: int, weight: float) -> None:
    at = len(best.rows) - 1
    if weight > best.weights[at]:
        while at and weight > best.weights[at - 1]:
            best.rows[at], best.weights[at] = best.rows[at - 1], best.weights[at - 1]
            at -= 1
        best.rows[at], best.weights[at] = row, weight
