"""Which of a shopper's favourites, the items that they buy most, go with the cart."""

from typing import Any

from sidecart.models.compiled import inlined
from sidecart.models.intrinsics import prefetch
from sidecart.models.ranking.support import may_be_supported, support_of
from sidecart.models.tables.affinity import group_affinity, relevance
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.links import prefetch_link
from sidecart.models.tables.nearness import weight_of_nearness
from sidecart.models.tables.partner_filter import may_have_partner
from sidecart.models.tables.statistics import finest_group


@inlined
def relevance_to_cart(model: Arrays, work: Any, favourite: Any, passed_filter: bool) -> float:
    """Its type's `relevance` to the newest anchor. For older anchors, and the item itself, shortlists give a guess."""
    shop, newest, listed = model.shop[0], model.nodes[work.anchors[0].row], support_of(work, favourite.group)
    to_older = min(20 * listed.best, work.anchors[listed.anchor].weight) * (listed.anchor > 0)
    of_item = 5 * support_of(work, favourite.row).best * (1 - weight_of_nearness(shop)) ** 2
    to_newest = 0.0
    if passed_filter:
        group = model.nodes[favourite.group]
        to_newest = relevance(model.settings[0], shop, group_affinity(model, newest, group), newest, group)
    return max(to_newest, to_older, of_item)


@inlined
def screen_favourites(model: Arrays, work: Any, shopper: Any) -> int:
    """Puts the favourites that may be relevant at the start of `work.screened`, and counts them. Most are not."""
    newest = model.nodes[work.anchors[0].row]
    newest_type, count = finest_group(newest), 0
    of_type = model.members[model.nodes[newest_type].members_row].partner_filter
    of_category = model.members[model.nodes[newest.category].members_row].partner_filter
    for number in range(shopper.favourite_count):
        group, row = shopper.favourites[number].group, shopper.favourites[number].row
        passed = may_have_partner(of_type, group) | may_have_partner(of_category, group)
        passed &= (group != 0) & (group != newest_type)
        work.screened[count].number, work.screened[count].passed_filter = number, passed
        count += passed | may_be_supported(work, group, row)
    for each in work.screened[:count]:
        group = shopper.favourites[each.number].group * each.passed_filter
        prefetch(model.nodes, group)
        prefetch_link(model, newest_type, group)
    return count
