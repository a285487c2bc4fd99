"""Moves an item's counts along when its category changes after it has sold.

Orders may be read before their items' entries, and a shop may rename its categories. The category's counts are then
sums over its items, so an order with two of them counts twice. That is close enough until new orders take over.
"""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined, kernel
from sidecart.models.counting.decay import decayed_sum
from sidecart.models.counting.link_space import link_to
from sidecart.models.counting.orders import add_to_margins
from sidecart.models.tables.layout import Counts
from sidecart.models.tables.links import link_between, slot_of


@kernel
def move_to_category(counts: Counts, row: int, category: int) -> None:
    """Either category may be 0, for none. A link is carried up once both of its items have one."""
    item = counts.nodes[row]
    former, item.category = np.int64(item.category), category
    if former:
        _remove_sales(counts.nodes[former], item)
        counts.stale[former] = True
    if category:
        _add_sales(counts.nodes[category], item)
    for slot in range(item.link_start, item.link_start + item.link_slots):
        partner = counts.partners[slot]
        other, link = np.int64(counts.nodes[partner].category), counts.links[slot]
        if other and former and other != former:
            _remove_link(counts, former, other, link)
            _remove_link(counts, other, former, link)
        if other and category and other != category:
            _add_link(counts, category, other, link, link.after)
            _add_link(counts, other, category, link, link_between(counts, partner, row).after)


@inlined
def _add_sales(category: Any, item: Any) -> None:
    category.first_sold = min(category.first_sold, item.first_sold) if category.orders else item.first_sold
    category.last_sold = max(category.last_sold, item.last_sold)
    category.orders += item.orders
    category.order_lines += item.order_lines
    category.shoppers += item.shoppers
    category.repeats += item.repeats
    category.log_gaps += item.log_gaps
    category.squared_log_gaps += item.squared_log_gaps
    latest = max(category.decayed_to, item.decayed_to)
    waited, age = latest - category.decayed_to, latest - item.decayed_to
    category.sales_2d = decayed_sum(category.sales_2d, waited, item.sales_2d, age, 2)
    category.sales_12d = decayed_sum(category.sales_12d, waited, item.sales_12d, age, 12)
    category.sales_60d = decayed_sum(category.sales_60d, waited, item.sales_60d, age, 60)
    category.decayed_to = latest


@inlined
def _add_link(counts: Counts, row: int, partner: int, added: Any, after: float) -> None:
    link = link_to(counts, row, partner)
    link.orders += added.orders
    link.shoppers += added.shoppers
    link.recent += added.recent
    link.close += added.close
    link.after += after
    add_to_margins(counts.shop[0], counts.nodes[row], added.orders, added.shoppers)


@inlined
def _share_left(whole: Any, part: Any) -> float:
    """A category's counts are not the sums of its items', so they shrink in proportion rather than by subtraction."""
    return max(1 - part.orders / whole.orders, 0.0) if whole.orders else 1.0


@inlined
def _remove_sales(category: Any, item: Any) -> None:
    left = _share_left(category, item)
    category.orders *= left
    category.order_lines *= left
    category.shoppers *= left
    category.repeats *= left
    category.log_gaps *= left
    category.squared_log_gaps *= left
    category.sales_2d *= left
    category.sales_12d *= left
    category.sales_60d *= left


@inlined
def _remove_link(counts: Counts, row: int, partner: int, removed: Any) -> None:
    """Left in the margins, the orders would count twice, and every pair would seem further above chance."""
    if slot_of(counts, counts.nodes[row], partner):
        link = link_to(counts, row, partner)
        left = _share_left(link, removed)
        add_to_margins(counts.shop[0], counts.nodes[row], (left - 1) * link.orders, (left - 1) * link.shoppers)
        link.orders *= left
        link.shoppers *= left
        link.recent *= left
        link.close *= left
        link.after *= left
