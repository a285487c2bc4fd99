"""Moves an item's counts along when its product, type or category changes after it has sold.

Orders may be read before their items' entries, a shop may rename its categories, and types are learned as the
catalogue grows. The counts above are then sums over the items, so an order with two of them counts twice. That is
close enough until new orders take over.
"""

from typing import Any

from sidecart.models.arithmetic import int64
from sidecart.models.compiled import inlined, jitable, kernel
from sidecart.models.counting.decay import decayed_sum
from sidecart.models.counting.link_space import link_to, release, unlink
from sidecart.models.counting.orders import add_to_margins
from sidecart.models.tables.layout import Counts
from sidecart.models.tables.links import link_between, slot_of
from sidecart.models.tables.statistics import finest_group


@kernel
def move_to_groups(counts: Counts, row: int, category: int, type_: int) -> None:
    """Any of the groups, old or new, may be 0. A link is carried up once both of its products have one."""
    item = counts.nodes[row]
    # Within one category, the orders are in its partners' margins already, whichever type they belong to.
    same_category = category != 0 and category == item.category
    for sign in (-1, 1):
        finest = finest_group(item)
        for group in (finest * (finest != item.category), int64(item.category) * (not same_category)):
            if group:
                _carry(counts, row, group, sign, group == finest, same_category)
        item.category, item.type = category, type_


@jitable
def _carry(counts: Counts, row: int, group: int, sign: int, is_finest: bool, same_category: bool) -> None:
    """Adds a product's counts to one of its groups, or with a `sign` of -1 takes them away."""
    shop, item, node = counts.shop[0], counts.nodes[row], counts.nodes[group]
    counts.stale[group] = True
    if sign > 0:
        _add_sales(node, item)
    else:
        _remove_sales(node, item)
    for slot in range(item.link_start, item.link_start + item.link_slots):
        partner, link = counts.nodes[counts.partners[slot]], counts.links[slot]
        finest, back = finest_group(partner), link_between(counts, counts.partners[slot], row)
        for other in (finest, int64(partner.category) * (partner.category != finest)):
            if other and other != group and other != node.category and counts.nodes[other].category != group:
                orders, shoppers, near = _change_link(counts, group, other, link, link.after, sign)
                if other == finest:
                    add_to_margins(shop, node, is_finest and not same_category, orders, shoppers, near)
                orders, shoppers, near = _change_link(counts, other, group, link, back.after, sign)
                if is_finest and not same_category:
                    add_to_margins(shop, counts.nodes[other], other == finest, orders, shoppers, near)


@kernel
def join_product(counts: Counts, row: int, parent: int) -> None:
    """Moves the counts and links of an item that is in no group to its parent."""
    item, product = counts.nodes[row], counts.nodes[parent]
    _add_sales(product, item)
    for slot in range(item.link_start, item.link_start + item.link_slots):
        partner, link = int64(counts.partners[slot]), counts.links[slot]
        after = link_between(counts, partner, row).after
        unlink(counts, partner, row)
        if partner and partner != parent:
            _change_link(counts, parent, partner, link, link.after, 1)
            _change_link(counts, partner, parent, link, after, 1)
    product.pair_orders += item.pair_orders
    product.pair_shoppers += item.pair_shoppers
    product.pair_near += item.pair_near
    release(counts, item.link_start, item.link_slots)
    item.link_start = item.link_slots = item.pair_orders = item.pair_shoppers = item.pair_near = 0
    _remove_sales(item, item)


@jitable
def _change_link(
    counts: Counts, row: int, partner: int, part: Any, after: float, sign: int
) -> tuple[float, float, float]:
    """Returns how much the link's orders, shoppers and near changed."""
    if sign < 0 and not slot_of(counts, counts.nodes[row], partner):
        return 0.0, 0.0, 0.0
    link = link_to(counts, row, partner)
    orders, shoppers, near = link.orders, link.shoppers, link.near
    kept, added = (1.0, 1.0) if sign > 0 else (_share_left(link, part), 0.0)
    link.orders = kept * link.orders + added * part.orders
    link.shoppers = kept * link.shoppers + added * part.shoppers
    link.recent = kept * link.recent + added * part.recent
    link.close = kept * link.close + added * part.close
    link.near = kept * link.near + added * part.near
    link.viewed = kept * link.viewed + added * part.viewed
    link.after = kept * link.after + added * after
    return float(link.orders - orders), float(link.shoppers - shoppers), float(link.near - near)


@inlined
def _share_left(whole: Any, part: Any) -> float:
    """A group's counts are not the sums of its items', so they shrink in proportion rather than by subtraction."""
    return max(1 - part.orders / whole.orders, 0.0) if whole.orders else 1.0


@jitable
def _add_sales(total: Any, item: Any) -> None:
    total.first_sold = min(total.first_sold, item.first_sold) if total.orders else item.first_sold
    total.last_sold = max(total.last_sold, item.last_sold)
    total.orders += item.orders
    total.order_lines += item.order_lines
    total.shoppers += item.shoppers
    total.repeats += item.repeats
    total.log_gaps += item.log_gaps
    total.squared_log_gaps += item.squared_log_gaps
    latest = max(total.decayed_to, item.decayed_to)
    waited, age = latest - total.decayed_to, latest - item.decayed_to
    total.sales_2d = decayed_sum(total.sales_2d, waited, item.sales_2d, age, 2)
    total.sales_12d = decayed_sum(total.sales_12d, waited, item.sales_12d, age, 12)
    total.sales_60d = decayed_sum(total.sales_60d, waited, item.sales_60d, age, 60)
    total.decayed_to = latest


@jitable
def _remove_sales(total: Any, item: Any) -> None:
    left = _share_left(total, item)
    total.orders *= left
    total.order_lines *= left
    total.shoppers *= left
    total.repeats *= left
    total.log_gaps *= left
    total.squared_log_gaps *= left
    total.sales_2d *= left
    total.sales_12d *= left
    total.sales_60d *= left
