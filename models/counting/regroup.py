"""Carries an item's counts up to a category that it joins after it has sold.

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
from sidecart.models.tables.links import link_between


@kernel
def join_category(counts: Counts, row: int, category: int) -> None:
    """A link is carried up when the second of its two items joins."""
    item = counts.nodes[row]
    item.category = category
    _add_sales(counts.nodes[category], item)
    for slot in range(item.link_start, item.link_start + item.link_slots):
        partner = counts.partners[slot]
        other, link = np.int64(counts.nodes[partner].category), counts.links[slot]
        if other and other != category:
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
