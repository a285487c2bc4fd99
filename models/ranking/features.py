"""What the ranker is told about each candidate. Serving and training both get their features from here.

"The anchor" is the one that the candidate goes with best. Parameters are the inputs of inputs.py, or other features.
The small constants are smoothing: they keep a logarithm finite, and a ratio of small counts near its usual value.
To add a feature, add a function here. Stored models give it a weight of zero until the learner has trained it.
"""

import math
from typing import Any

from sidecart.models.arithmetic import count_bits, dot, fast_log2, squared_distance, weighted_squared_distance
from sidecart.models.compiled import inlined
from sidecart.models.ranking.declare import feature
from sidecart.models.ranking.habits import purchase_rate, usual_gap
from sidecart.models.tables.statistics import decay, is_complement, recent_orders, recent_sales, share_of_category

LONG_AGO, UNKNOWN_GAP, OLD = 1000.0, 30.0, 120.0  # Days.
_LN2 = math.log(2)  # As a prior on a logarithmic feature, it makes the score proportional to the feature.

# Plain estimates. With no trained ranker, the score is about `expected` times `fit` to the power of 1.5.


@feature("history", "visit", log=True, prior=_LN2)
def expected(
    match: Any, cart_chance: float, shopper: Any, habit: Any, own_due: float, category_lift: float, candidate: Any
) -> float:
    """The chance that it is bought.

    A habit counts for more the better it goes with the anchor and the more it is due.
    """
    habitual = purchase_rate(shopper, habit) * min(own_due, 1.0) * min(category_lift, 3.0)
    return 0.5 * (match.chance + cart_chance + habitual) + candidate.view_chance


@feature(log=True, prior=1.5 * _LN2)
def fit(match: Any) -> float:
    """How far it is a complement of the anchor, from 0.03 to 1."""
    return match.fit


@feature()
def complement(settings: Any, match: Any) -> float:
    """1 if it passes all the thresholds of a complement."""
    return is_complement(settings, match)


@feature(log=True)
def cart_chance(match: Any) -> float:
    """The chance that it is bought, summed over the anchors."""
    return match.summed_chance + 1e-7


# The cart and the anchor.


@feature(log=True)
def anchors(work: Any) -> float:
    """How many anchors are weighed."""
    return work.anchor_count + 1


@feature(log=True)
def anchor_orders(shop: Any, anchor: Any) -> float:
    """The anchor's recent sales."""
    return recent_sales(shop, anchor) + 1


@feature(log=True)
def anchor_size(anchor: Any) -> float:
    """The usual length of an order that has the anchor."""
    return (anchor.order_lines + 1) / (anchor.orders + 0.2)


@feature("trend", log=True)
def anchor_trend(shop: Any, anchor: Any) -> float:
    """The share of the anchor's recent sales that fell in the last few weeks."""
    return (anchor.sales_12d * decay(shop, anchor, 12) + 0.2) / (recent_sales(shop, anchor) + 0.5)


@feature("visit", log=True)
def anchor_age(cart_line: Any) -> float:
    """Grows with the time that the anchor has lain in the cart."""
    return 1 / cart_line.weight


# The pair. Its direction comes from `pair_chance` against `pair_reverse`, and from `pair_after` and `price_ratio`.


@feature("pairs", log=True)
def pair_shoppers(pair: Any) -> float:
    """Shoppers who bought the two together."""
    return pair.shoppers + 0.5


@feature("pairs", log=True)
def pair_orders(pair: Any) -> float:
    """Orders that had both."""
    return pair.orders + 0.5


@feature("pairs", log=True)
def pair_recent(shop: Any, pair: Any) -> float:
    """Recent orders that had both."""
    return recent_orders(shop, pair) + 0.2


@feature("pairs", log=True)
def pair_close(pair: Any, anchor: Any) -> float:
    """The share of the anchor's orders that had the item on a line nearby."""
    return (pair.close + 0.02) / (anchor.orders + 2)


@feature("pairs", log=True)
def pair_viewed(pair: Any) -> float:
    """Shoppers who viewed the two together."""
    return pair.viewed + 1


@feature("pairs", log=True)
def pair_after(pair: Any) -> float:
    """Shoppers who chose the item soon after the anchor."""
    return pair.after + 1


@feature("pairs", log=True)
def pair_chance(shop: Any, pair: Any, anchor: Any) -> float:
    """The share of the anchor's recent orders that had the item."""
    return (recent_orders(shop, pair) + 0.02) / (recent_sales(shop, anchor) + 2)


@feature("pairs", log=True)
def pair_reverse(shop: Any, pair: Any, item: Any) -> float:
    """The share of the item's recent orders that had the anchor."""
    return (recent_orders(shop, pair) + 0.02) / (recent_sales(shop, item) + 2)


@feature("pairs", log=True)
def pair_lift(pair: Any, anchor: Any, item: Any, shop: Any) -> float:
    """How many times more often the two share an order than chance would give."""
    by_chance = anchor.pair_orders * item.pair_orders / (shop.pair_orders[0] + 1)
    return (pair.orders + 0.5) / (by_chance + 0.5)


# The categories. The first three are of the pair itself where either item has no category.


@feature("kinds", log=True)
def category_shoppers(match: Any) -> float:
    """Shoppers who bought the two categories together."""
    return match.shoppers + 1


@feature("kinds", log=True)
def category_lift(match: Any) -> float:
    """How many times more often the two categories share an order than chance would give."""
    return match.lift + 0.5


@feature("kinds", log=True)
def category_shopper_lift(match: Any) -> float:
    """The same, counting each shopper once."""
    return match.shopper_lift + 0.5


@feature("kinds", log=True)
def category_chance(match: Any) -> float:
    """The share of recent orders with the anchor's category that had the item's."""
    return match.category_chance


@feature("kinds", log=True)
def category_share(shop: Any, item: Any, category: Any) -> float:
    """The item's share of its category's sales."""
    return share_of_category(shop, item, category) if item.category else 1.0


@feature("kinds", log=True)
def category_sales(shop: Any, category: Any) -> float:
    """The share of recent orders that had the item's category."""
    return (recent_sales(shop, category) + 1) / (recent_orders(shop, shop) + 2)


@feature("kinds", log=True)
def category_repeats(category: Any) -> float:
    """How often a buyer of the category comes back for more."""
    return (category.repeats + 1) / (category.shoppers + 1)


# The item.


@feature("trend", log=True)
def item_sales(shop: Any, item: Any) -> float:
    """The share of recent orders that had the item."""
    return (recent_sales(shop, item) + 0.1) / (recent_orders(shop, shop) + 2)


@feature("trend", log=True)
def trend_2d(shop: Any, item: Any) -> float:
    """The share of its recent sales that fell in the last few days."""
    return (item.sales_2d * decay(shop, item, 2) + 0.1) / (recent_sales(shop, item) + 0.5)


@feature("trend", log=True)
def trend_12d(shop: Any, item: Any) -> float:
    """The share of its recent sales that fell in the last few weeks."""
    return (item.sales_12d * decay(shop, item, 12) + 0.2) / (recent_sales(shop, item) + 0.5)


@feature("trend", log=True)
def clicks_2d(shop: Any, item: Any) -> float:
    """Views and carts in the last few days."""
    return item.clicks_2d * decay(shop, item, 2) + 0.3


@feature("trend", log=True)
def clicks_12d(shop: Any, item: Any) -> float:
    """Views and carts in the last few weeks."""
    return item.clicks_12d * decay(shop, item, 12) + 1


@feature("trend", log=True)
def item_age(shop: Any, item: Any) -> float:
    """Days since it first sold."""
    return min(max(shop.now - item.first_sold, 0.0), OLD) + 1 if item.orders else 0.5


@feature("trend", log=True)
def item_idle(shop: Any, item: Any) -> float:
    """Days since it last sold."""
    return min(max(shop.now - item.last_sold, 0.0), OLD) + 0.25 if item.orders else OLD


@feature(log=True)
def item_shoppers(item: Any) -> float:
    """Shoppers who have bought it."""
    return item.shoppers + 1


@feature(log=True)
def item_repeats(item: Any) -> float:
    """The share of its sales that went to someone who had bought it before."""
    return (item.repeats + 0.5) / (item.orders + 3)


@feature(log=True)
def item_size(item: Any) -> float:
    """The usual length of an order that has it."""
    return (item.order_lines + 1) / (item.orders + 0.2)


@feature(prior=1.0, learned=False)
def satisfaction(settings: Any, item: Any) -> float:
    """Returns and poor ratings sink an item, as far as the `satisfaction` setting says."""
    return settings.satisfaction * item.satisfaction


# The catalogue.


@feature("content", log=True)
def price(item: Any) -> float:
    """1 where it is not known."""
    return item.price if item.price else 1.0


@feature("content", log=True, prior=-0.1)
def price_ratio(item: Any, anchor: Any) -> float:
    """Its price over the anchor's: a phone suggests a case more than a case suggests a phone."""
    return min(max(item.price / anchor.price, 1 / 64), 64.0) if item.price and anchor.price else 1.0


@feature("content")
def shared_words(item: Any, anchor: Any) -> float:
    """The Jaccard overlap of the two titles' words, times four."""
    both = count_bits(item.even_words & anchor.even_words) + count_bits(item.odd_words & anchor.odd_words)
    either = count_bits(item.even_words | anchor.even_words) + count_bits(item.odd_words | anchor.odd_words)
    return 4 * both / (either + 0.5)


@feature("content")
def same_brand(item: Any, anchor: Any) -> float:
    """1 if it has the anchor's brand."""
    return (item.brand != 0) & (item.brand == anchor.brand)


@feature("content")
def rating(item: Any) -> float:
    """The catalogue's, on a logarithmic scale."""
    return fast_log2(item.rating + 1)


@feature("content")
def attribute_1(item: Any) -> float:
    """The first of the shop's own numbers, which the `item_attributes` setting names."""
    return _compressed(item.attribute_1)


@feature("content")
def attribute_2(item: Any) -> float:
    """The second."""
    return _compressed(item.attribute_2)


@feature("content")
def attribute_3(item: Any) -> float:
    """The third."""
    return _compressed(item.attribute_3)


@feature("content")
def attribute_4(item: Any) -> float:
    """The fourth."""
    return _compressed(item.attribute_4)


@inlined
def _compressed(value: float) -> float:
    """A signed logarithm, which serves for shares as well as for sums of money."""
    return math.copysign(fast_log2(1 + 16 * abs(value)), value)


# The shopper's own orders.


@feature("history", log=True)
def own_times(habit: Any) -> float:
    """How many of their orders had it."""
    return habit.times + 0.5


@feature("history", log=True)
def own_rate(shopper: Any, habit: Any) -> float:
    """The share of their recent orders that had it."""
    return purchase_rate(shopper, habit) + 1e-3


@feature("history", log=True)
def own_since(habit: Any, work: Any) -> float:
    """Days since they bought it."""
    return habit.last + min(work.idle, LONG_AGO) + 0.1 if habit.times else LONG_AGO


@feature("history", log=True)
def own_due(habit: Any, own_since: float, item_gaps: Any) -> float:
    """That wait, over the usual gap between two purchases."""
    return own_since / usual_gap(habit, item_gaps, UNKNOWN_GAP) if habit.times else 1.0


@feature("history", log=True)
def own_with_anchor(habit: Any, anchor_habit: Any) -> float:
    """The share of their orders with the anchor that also had the item."""
    return (count_bits(habit.orders & anchor_habit.orders) + 0.1) / (count_bits(anchor_habit.orders) + 1)


@feature("history", log=True)
def own_lately(habit: Any) -> float:
    """How many of their last eight orders had it, with the very last counting twice."""
    return count_bits(habit.orders & 0xFF) + (habit.orders & 1) + 1


@feature("history", prior=-2.0)
def own_refunded(habit: Any) -> float:
    """1 if they have returned it."""
    return habit.refunded


@feature("history", log=True)
def own_category_rate(shopper: Any, category_habit: Any) -> float:
    """`own_rate`, of its category."""
    return own_rate(shopper, category_habit)


@feature("history", log=True)
def own_category_since(category_habit: Any, work: Any) -> float:
    """`own_since`, of its category."""
    return own_since(category_habit, work)


@feature("history", log=True)
def own_category_due(category_habit: Any, own_category_since: float, category: Any) -> float:
    """`own_due`, of its category."""
    return own_due(category_habit, own_category_since, category)


@feature("history", log=True)
def own_category_with_anchor(category_habit: Any, anchor_category_habit: Any) -> float:
    """`own_with_anchor`, of the two categories."""
    return own_with_anchor(category_habit, anchor_category_habit)


@feature("history", log=True)
def own_loyalty(habit: Any, category_habit: Any, category_share: float) -> float:
    """The item's share of their purchases in its category, smoothed towards its share of everyone's."""
    return (habit.weight + category_share) / (category_habit.weight + 1)


@feature("history", log=True)
def own_brand_rate(shopper: Any, brand_habit: Any) -> float:
    """`own_rate`, of its brand within its category."""
    return own_rate(shopper, brand_habit)


@feature("history", log=True)
def own_anchor(anchor_habit: Any) -> float:
    """How many of their orders had the anchor."""
    return anchor_habit.times + 1


@feature("history", log=True)
def own_orders(shopper: Any) -> float:
    """Their recent orders."""
    return shopper.weight + 0.5


@feature("history", log=True)
def own_size(shopper: Any) -> float:
    """The usual length of their orders."""
    return (shopper.lines + 1) / (shopper.orders + 1)


@feature("history", log=True)
def own_variety(shopper: Any) -> float:
    """The share of their purchases that were of something new to them."""
    return (shopper.items + 1) / (shopper.lines + 1)


@feature("history", log=True)
def own_idle(work: Any) -> float:
    """Days since their latest order."""
    return min(work.idle, LONG_AGO) + 0.01


# The shopper's latest clicks.


@feature("visit", log=True)
def views_today(work: Any) -> float:
    """How much they have been browsing."""
    return work.views_today + 1


@feature("visit")
def visit_views(candidate: Any) -> float:
    """How often they viewed it, up to four."""
    return min(candidate.views, 4.0)


@feature("visit")
def visit_carts(candidate: Any) -> float:
    """1 if they last put it in the cart, and -1 if they took it out."""
    return candidate.last_cart_move


@feature("visit", log=True)
def visit_since(candidate: Any) -> float:
    """Days since they clicked on it."""
    return candidate.click_age + 1e-4 if candidate.click_place else LONG_AGO


@feature("visit")
def visit_recency(candidate: Any) -> float:
    """6 if it was their latest click, and 1 less for each doubling of the clicks since."""
    return 6 - fast_log2(candidate.click_place) if candidate.click_place else 0.0


@feature("visit", log=True)
def visit_links(candidate: Any) -> float:
    """How well it goes with the items that they viewed before the anchors."""
    return candidate.view_links + 1e-3


# The learned vectors.


@feature("poincare")
def poincare_distance(points: Any) -> float:
    """log2 cosh d, which is nearly proportional to the hyperbolic distance d. 0 if either item has no point."""
    anchor_point, item_point = points
    anchor_room, item_room = 1 - dot(anchor_point, anchor_point), 1 - dot(item_point, item_point)
    cosh = 1 + 2 * squared_distance(anchor_point, item_point) / (abs(anchor_room * item_room) + 1e-12)
    return fast_log2(cosh) if anchor_room < 1 and item_room < 1 else 0.0


@feature("graph", prior=-1.5)
def graph_distance(anchor_vectors: Any, item_vectors: Any) -> float:
    """The squared distance in the network's space."""
    return squared_distance(anchor_vectors.source, item_vectors.target)


@feature("graph", prior=-6.0, learned=False)
def unsold_graph_distance(work: Any, graph_distance: float) -> float:
    """The same where nothing else is known of the anchors. Training sees too few such lists to learn to trust it."""
    return graph_distance * work.anchors_unsold


@feature("encoder")
def encoder_distance(shopper: Any, anchor_vectors: Any, item_vectors: Any, graph_distance: float) -> float:
    """How much that distance grows when its axes are weighted as this shopper would."""
    return weighted_squared_distance(anchor_vectors.source, item_vectors.target, shopper.emphasis) - graph_distance


@feature("encoder")
def encoder_taste(shopper: Any, item_vectors: Any) -> float:
    """How much the user encoder expects them to like it."""
    return dot(shopper.taste, item_vectors.target)
