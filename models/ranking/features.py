"""What the ranker is told about each candidate. Serving and training both get their features from here.

"The anchor" is the one that the candidate goes with best. Parameters are the inputs of inputs.py, or other features.
The small constants are smoothing: they keep a logarithm finite, and a ratio of small counts near its usual value.
To add a feature, add a function here. Stored models give it a weight of zero until the learner has trained it.
"""

import math
from typing import Any

from sidecart.models.arithmetic import (
    count_bits,
    dot,
    fast_exp2,
    fast_log2,
    squared_distance,
    weighted_squared_distance,
)
from sidecart.models.compiled import inlined
from sidecart.models.ranking.declare import feature
from sidecart.models.ranking.habits import purchase_rate, usual_gap
from sidecart.models.ranking.workspace import SIMILAR
from sidecart.models.tables.affinity import closeness
from sidecart.models.tables.nearness import weight_of_nearness
from sidecart.models.tables.statistics import decay, recent_orders, recent_sales, share_of_group

LONG_AGO, UNKNOWN_GAP, OLD = 1000.0, 30.0, 120.0  # Days.
_STRANGERS_DEMAND = 0.03  # What a sale to anyone counts for, against one to this shopper.
_COMMON_TYPE = 0.05  # A share of all orders.
_LN2 = math.log(2)  # As a prior on a logarithmic feature, it makes the score proportional to the feature.

# Plain estimates. With no trained ranker, the score is about `expected` times `fit` to the power of 1.5.


@feature("history", "visit", log=True, prior={"complements": _LN2, "next": _LN2, "for_you": _LN2, "similar": 0.2})
def expected(
    match: Any, cart_chance: float, shopper: Any, habit: Any, own_due: float, type_lift: float, candidate: Any
) -> float:
    """The chance that it is bought.

    A habit counts for more the better it goes with the anchor and the more it is due.
    """
    habitual = purchase_rate(shopper, habit) * min(own_due, 1.0) * min(type_lift, 3.0)
    return 0.5 * (match.chance + cart_chance + habitual) + candidate.view_chance


@feature("history", "kinds", prior={"complements": _LN2}, learned=False)
def nearness_estimate(
    shop: Any, match: Any, own_recency_rate: float, type_sales: float, item_sales: float, type_lift: float
) -> float:
    """How much the shopper is likely to want it, and how often shoppers pick it right beside the anchor.

    It is log2 of their demand times the cube of the excess near lift. An own item of a rare type is often a one-off,
    and lift over whole orders is partly the household's taste, so both count against it. The learned score makes way
    for this one.
    """
    commonness = fast_exp2(0.75 * fast_log2(max(type_sales, item_sales) / _COMMON_TYPE))
    demand = (own_recency_rate - 1e-3) * commonness + _STRANGERS_DEMAND * math.sqrt(type_sales * item_sales)
    by_nearness = fast_log2(demand) + 3 * fast_log2(match.excess_near_lift) - 0.6 * fast_log2(type_lift)
    return weight_of_nearness(shop) * by_nearness


@feature(prior={"complements": 1.2 * _LN2}, learned=False)
def sure_lift(shop: Any, match: Any) -> float:
    """log2 of its lift with the anchor, up to 2, and less if few shoppers show it.

    Training rewards all complements alike, and in a short log some pass the thresholds by luck. This puts the plain
    ones first: buns with hot dogs, before soft drinks.
    """
    trust = match.best_shoppers / (match.best_shoppers + 8)
    return (1 - weight_of_nearness(shop)) * min(trust * fast_log2(max(match.best_lift, 1.0)), 2.0)


@feature(log=True, prior={"complements": 1.5 * _LN2})
def fit(match: Any) -> float:
    """How far it is a complement of the anchor, from 0.03 to 1."""
    return match.fit


@feature()
def complement(match: Any) -> float:
    """1 if it passes all the thresholds of a complement."""
    return match.is_complement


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


@feature(log=True)
def cart_size(work: Any) -> float:
    """How many anchors there are in all."""
    return work.cart_size + 1


@feature()
def anchor_in_cart(work: Any) -> float:
    """1 for a cart, and 0 for a product page or an order that has been placed."""
    return work.anchor_in_cart


# The newest anchor, whichever the candidate goes with best.


@feature("pairs", log=True)
def newest_near(newest_pair: Any, newest: Any) -> float:
    """The share of the newest anchor's buyers who had the item within two lines of it."""
    return (newest_pair.near + 0.02) / (newest.shoppers + 3)


@feature("pairs", log=True)
def newest_after(newest_pair: Any, newest: Any) -> float:
    """The share of the newest anchor's buyers who chose the item soon afterwards."""
    return (newest_pair.after + 0.02) / (newest.shoppers + 3)


@feature("kinds", log=True)
def newest_type_near(newest_type_pair: Any, newest_type: Any, item_type: Any, shop: Any) -> float:
    """How many times more shoppers than by chance had the two types within two lines."""
    by_chance = newest_type.pair_near * item_type.pair_near / (shop.pair_near[1] + 1)
    return (newest_type_pair.near + 1) / (by_chance + 1)


@feature("kinds", log=True)
def newest_type_close(newest_type_pair: Any) -> float:
    """How close together the two types' lines are, on average, in the orders that have both."""
    return (newest_type_pair.close + 0.5) / (newest_type_pair.orders + 2)


@feature("kinds", prior={"next": 0.5, "similar": 2.0})
def newest_same_type(item: Any, newest: Any) -> float:
    """1 if the item is of the newest anchor's type."""
    return (item.type == newest.type) & (item.type != 0)


@feature("kinds", prior={"next": 0.5, "similar": 1.0})
def newest_same_category(item: Any, newest: Any) -> float:
    """1 if the item is of the newest anchor's category."""
    return (item.category == newest.category) & (item.category != 0)


@feature("content")
def newest_shared_words(item: Any, newest: Any) -> float:
    """How far its title's words overlap the newest anchor's, from 0 to 4."""
    return shared_words(item, newest)


@feature("content")
def newest_same_brand(item: Any, newest: Any) -> float:
    """1 if it has the newest anchor's brand."""
    return same_brand(item, newest)


@feature(prior={"similar": 1.0}, learned=False)
def likeness(newest_shared_words: float, newest_same_type: float, price_ratio: float, pair_viewed: float) -> float:
    """How well it could stand in for the anchor. What is bought instead says too little of that to learn it from."""
    return newest_shared_words + newest_same_type - 0.7 * abs(fast_log2(price_ratio)) + 0.5 * fast_log2(pair_viewed)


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
def pair_near(pair: Any) -> float:
    """Shoppers who had the two at most two lines apart."""
    return pair.near + 0.5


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


# The two items' types, smoothed towards their categories. The first four are the pair's own if there are no types.


@feature("kinds", log=True)
def type_shoppers(match: Any) -> float:
    """Shoppers who bought the two types together."""
    return match.shoppers + 1


@feature("kinds", log=True)
def type_lift(match: Any) -> float:
    """How many times more often the two types share an order than chance would give."""
    return match.lift + 0.5


@feature("kinds", log=True)
def type_shopper_lift(match: Any) -> float:
    """How many times more shoppers than by chance bought the two types together."""
    return match.shopper_lift + 0.5


@feature("kinds", log=True)
def type_near_lift(match: Any) -> float:
    """How many times more shoppers than by chance had the two types at most two lines apart."""
    return match.near_lift + 0.2


@feature("kinds", log=True, prior={"complements": _LN2})
def type_closeness(settings: Any, shop: Any, match: Any) -> float:
    """The types' near lift over a complement's threshold, from 1 to 8. Training rewards a complement by it."""
    return closeness(settings, shop, match)


@feature("kinds", log=True)
def type_support_total(type_support: Any) -> float:
    """The weight of the item's type on all the anchors' shortlists."""
    return type_support.total + 1e-4


@feature("kinds")
def same_family(item: Any, anchor: Any) -> float:
    """1 if the item is of the anchor's family, and 2 if that family is a narrow one."""
    return (1 + anchor.is_narrow) * ((item.family == anchor.family) & (item.family != 0))


@feature("kinds")
def type_in_cart(type_support: Any) -> float:
    """How many things of its type the cart has, up to three."""
    return min(type_support.in_cart, 3)


@feature("kinds")
def category_in_cart(category_support: Any) -> float:
    """How many things of its category the cart has, up to three."""
    return min(category_support.in_cart, 3)


@feature("kinds", log=True)
def type_chance(match: Any) -> float:
    """The share of recent orders with the anchor's type that had the item's."""
    return match.group_chance


@feature("kinds", log=True)
def type_share(shop: Any, item: Any, item_type: Any) -> float:
    """The item's share of its type's sales."""
    return share_of_group(shop, item, item_type) if item.type or item.category else 1.0


@feature("kinds", log=True)
def type_sales(shop: Any, item_type: Any) -> float:
    """The share of recent orders that had the item's type."""
    return (recent_sales(shop, item_type) + 1) / (recent_orders(shop, shop) + 2)


@feature("kinds", log=True)
def type_repeats(item_type: Any) -> float:
    """How often a buyer of the type comes back for more."""
    return (item_type.repeats + 1) / (item_type.shoppers + 1)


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
    """The item's price, or 1 where that is not known."""
    return item.price if item.price else 1.0


@feature("content", log=True, prior={"complements": -0.1})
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
    """The catalogue's rating, on a logarithmic scale."""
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
def own_recency_rate(shopper: Any, habit: Any) -> float:
    """The share of the shopper's orders that had it, with their nth latest counting 1 / n."""
    return habit.by_recency / (shopper.by_recency + 0.5) + 1e-3


@feature("history", log=True)
def own_type_rate(shopper: Any, type_habit: Any) -> float:
    """The share of the shopper's orders that had its type, with their nth latest counting 1 / n."""
    return own_recency_rate(shopper, type_habit)


@feature("history", log=True, prior={"next": 0.3})
def own_after(routine: Any) -> float:
    """How often they picked it soon after one of the newest anchors."""
    return routine.after + 0.02


@feature("history", log=True)
def own_before(routine: Any) -> float:
    """How often they picked it soon before one of the newest anchors."""
    return routine.before + 0.02


@feature("history", log=True)
def own_near_category(routine: Any) -> float:
    """How often they picked it near anything of the newest anchor's category."""
    return routine.near_category + 0.02


@feature("history", log=True)
def own_with_cart(routine: Any, work: Any) -> float:
    """The share of their orders like this cart that had it."""
    return (routine.with_cart + 0.01) / (work.similar_orders + 0.5)


@feature("history")
def own_place(habit: Any, work: Any) -> float:
    """How much later in an order they usually pick it than where this cart has got to."""
    return fast_log2((habit.places / habit.by_recency + 2) / (work.cart_size + 2)) if habit.times else 0.0


@feature("history", log=True)
def own_since(habit: Any, work: Any) -> float:
    """Days since they bought it."""
    return habit.last + min(work.idle, LONG_AGO) + 0.1 if habit.times else LONG_AGO


@feature("history", log=True)
def own_due(habit: Any, own_since: float, item_gaps: Any) -> float:
    """The time since they bought it, over the usual gap between two purchases."""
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
    """The share of their recent orders that had its category."""
    return own_rate(shopper, category_habit)


@feature("history", log=True)
def own_category_since(category_habit: Any, work: Any) -> float:
    """Days since they bought anything of its category."""
    return own_since(category_habit, work)


@feature("history", log=True)
def own_category_due(category_habit: Any, own_category_since: float, item_type: Any) -> float:
    """The time since they bought from its category, over the usual gap."""
    return own_due(category_habit, own_category_since, item_type)


@feature("history", log=True)
def own_category_with_anchor(category_habit: Any, anchor_category_habit: Any) -> float:
    """The share of their orders with the anchor's category that also had the item's."""
    return own_with_anchor(category_habit, anchor_category_habit)


@feature("history", log=True)
def own_loyalty(habit: Any, type_habit: Any, type_share: float) -> float:
    """The item's share of their purchases of its type, smoothed towards its share of everyone's."""
    return (habit.weight + type_share) / (type_habit.weight + 1)


@feature("history", log=True)
def own_brand_rate(shopper: Any, brand_habit: Any) -> float:
    """The share of their recent orders that had its brand, within its category."""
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


@feature("history", prior=0.5)
def own_satisfaction(settings: Any, shopper: Any, item_opinion: Any) -> float:
    """How much more than others the satisfaction model expects them to like it, from their own returns and ratings."""
    return settings.satisfaction * dot(shopper.opinion, item_opinion.axes)


@feature("poincare")
def poincare_distance(anchor_point: Any, item_point: Any) -> float:
    """log2 cosh d, which is nearly proportional to the hyperbolic distance d. 0 if either item has no point."""
    a, b = anchor_point.axes, item_point.axes
    anchor_room, item_room = 1 - dot(a, a), 1 - dot(b, b)
    cosh = 1 + 2 * squared_distance(a, b) / (abs(anchor_room * item_room) + 1e-12)
    return fast_log2(cosh) if anchor_room < 1 and item_room < 1 else 0.0


@feature("graph", prior={"complements": -1.5, "next": -0.5})
def graph_distance(anchor_vectors: Any, item_vectors: Any) -> float:
    """The squared distance in the network's space."""
    return squared_distance(anchor_vectors.source, item_vectors.target)


@feature("graph", prior={"similar": -1.0}, learned=False)
def graph_unlikeness(work: Any, anchor_vectors: Any, item_vectors: Any) -> float:
    """The squared distance between the two as anchors, which is small if the same things go with both."""
    return squared_distance(anchor_vectors.source, item_vectors.source) if work.intent == SIMILAR else 0.0


@feature("graph", prior={"complements": -6.0, "next": -6.0}, learned=False)
def unsold_graph_distance(work: Any, graph_distance: float) -> float:
    """The distance in the network's space, if the anchors have never sold. Too few samples teach its weight."""
    return graph_distance * work.anchors_unsold


@feature("encoder")
def encoder_distance(work: Any, anchor_vectors: Any, item_vectors: Any, graph_distance: float) -> float:
    """How much that distance grows when its axes are weighted as this shopper would."""
    return weighted_squared_distance(anchor_vectors.source, item_vectors.target, work.emphasis) - graph_distance


@feature("encoder")
def encoder_taste(work: Any, item_vectors: Any) -> float:
    """How much the user encoder expects them to want it, given their orders, cart and views."""
    return dot(work.taste, item_vectors.target)
