"""Each of the ranker's features, worked out by hand for one candidate."""

import inspect
from math import exp2, log2, sqrt
from types import SimpleNamespace as Record

import numpy as np
import pytest

from sidecart.models.ranking import features, habits
from sidecart.models.ranking.scoring import FEATURES
from sidecart.models.ranking.workspace import SIMILAR
from sidecart.models.settings import ModelSettings
from sidecart.models.tables import statistics


def vector(*values):
    return np.array(values, np.float32)


def habit(**fields):
    return Record(**{"times": 0, "weight": 0, "orders": 0, "by_recency": 0, "first": 0, "last": 0} | fields)


TODAY = {"decayed_to": 100}
# The anchor is pasta, the candidate a sauce, and the shopper has bought that sauce in three of their ten orders.
INPUTS = {
    "settings": ModelSettings(satisfaction=2.0),
    "shop": Record(
        **{"now": 100, "recent": 196, "landmark_decay": 0.5, "pair_orders": [999], "pair_near": [30_000, 999]},
        **{"lines": 1010, "orders": 100, "sorted_orders": 0, "long_orders": 50},
    ),
    "work": Record(
        anchor_count=3,
        cart_size=6,
        anchor_in_cart=1,
        similar_orders=1.5,
        idle=4,
        views_today=2,
        anchors_unsold=1,
        intent=SIMILAR,
        emphasis=vector(2, 1),
        taste=vector(1, -1),
    ),
    "match": Record(
        **{"chance": 0.2, "summed_chance": 0.3, "fit": 0.8, "is_complement": 1, "shoppers": 15, "lift": 3.5},
        **{"shopper_lift": 2.5, "near_lift": 5.0, "group_chance": 0.25, "excess_near_lift": 4.0},
        best_lift=4.0,
        best_shoppers=24,
    ),
    "candidate": Record(view_chance=0.01, views=6, last_cart_move=-1, click_age=0.5, click_place=4, view_links=0.1),
    "cart_line": Record(weight=0.25),
    "anchor": Record(
        **TODAY,
        **{"orders": 48, "order_lines": 240, "sales_60d": 38, "sales_12d": 7.5, "pair_orders": 100, "price": 2.0},
        **{"even_words": 0b0011, "odd_words": 0b1, "brand": 7, "family": 5, "is_narrow": 1},
    ),
    "newest": Record(shoppers=17, type=8, category=4, even_words=0b0110, odd_words=0, brand=9),
    "item": Record(
        **{"decayed_to": 88, "sales_60d": 8 * 2 ** (12 / 60), "sales_12d": 4, "sales_2d": 64, "clicks_2d": 128},
        **{"clicks_12d": 6, "orders": 17, "order_lines": 85, "shoppers": 11, "repeats": 5.5, "pair_orders": 35},
        **{"first_sold": 70, "last_sold": 88, "satisfaction": -0.25, "price": 3.0, "rating": 3.0, "brand": 7},
        **{"even_words": 0b0110, "odd_words": 0b1, "type": 3, "category": 4, "family": 5},
        **{"attribute_1": 15 / 16, "attribute_2": -3 / 16, "attribute_3": 0.0, "attribute_4": 1 / 16},
    ),
    "item_type": Record(**TODAY, sales_60d=29, sales_12d=5, pair_near=40, repeats=9, shoppers=19, log_gaps=27),
    "newest_type": Record(pair_near=50),
    "item_gaps": Record(repeats=4, log_gaps=16),
    "pair": Record(shoppers=6, orders=9, recent=12, close=4.98, near=5, viewed=3, after=2),
    "newest_pair": Record(near=1.98, after=0.98),
    "newest_type_pair": Record(near=11, close=5.5, orders=22),
    "type_support": Record(total=0.4, in_cart=5),
    "category_support": Record(in_cart=2),
    "routine": Record(after=0.5, before=0.25, near_category=1.0, with_cart=0.99),
    "shopper": Record(
        **{"weight": 7, "orders": 10, "by_recency": 2.5, "lines": 54, "items": 21, "opinion": vector(1, 2)},
    ),
    "habit": habit(times=3, weight=1.7, orders=0b10101, by_recency=1.5, places=21, first=14, last=6, refunded=1),
    "type_habit": habit(weight=3, by_recency=2.4),
    "category_habit": habit(times=5, weight=3.5, orders=0b11111, first=34, last=2),
    "brand_habit": habit(times=4, weight=2.6),
    "anchor_habit": habit(times=3, orders=0b00111),
    "anchor_category_habit": habit(orders=0b1001111),
    "anchor_vectors": Record(source=vector(1, 0)),
    "item_vectors": Record(source=vector(1, 1), target=vector(3, 1)),
    "anchor_point": Record(axes=vector(0.5, 0)),
    "item_point": Record(axes=vector(0, 0.5)),
    "item_opinion": Record(axes=vector(0.5, 0.25)),
}
# Today the item's sales are 8, 2 and 1 by half-life. The shop has had 98 recent orders, and the pair 6.
OWN_DUE = 10.1 / 2 ** ((4 + 2 * 2) / 3)
EXPECTED = {
    "expected": 0.5 * (0.2 + 0.3 + 0.2 * 1 * 3) + 0.01,
    "nearness_estimate": 0.87 * 0.75 * (log2(0.5 * 6**0.75 + 0.03 * sqrt(0.3 * 0.081)) + 6 - 0.6 * 2),
    "sure_lift": (1 - 0.87 * 0.75) * 1.5,
    "fit": 0.8,
    "complement": 1,
    "cart_chance": 0.3,
    "anchors": 4,
    "anchor_orders": 39,
    "anchor_size": 5,
    "anchor_trend": 0.2,
    "anchor_age": 4,
    "cart_size": 7,
    "anchor_in_cart": 1,
    "newest_near": 0.1,
    "newest_after": 0.05,
    "newest_type_near": 4,
    "newest_type_close": 0.25,
    "newest_same_type": 0,
    "newest_same_category": 1,
    "newest_shared_words": 8 / 3.5,
    "newest_same_brand": 0,
    "likeness": 8 / 3.5 - 0.7 * log2(1.5) + 1,
    "pair_shoppers": 6.5,
    "pair_orders": 9.5,
    "pair_recent": 6.2,
    "pair_close": 0.1,
    "pair_near": 5.5,
    "pair_viewed": 4,
    "pair_after": 3,
    "pair_chance": 6.02 / 40,
    "pair_reverse": 0.602,
    "pair_lift": 9.5 / 4,
    "type_shoppers": 16,
    "type_lift": 4,
    "type_shopper_lift": 3,
    "type_near_lift": 5.2,
    "type_closeness": 2,
    "type_support_total": 0.4001,
    "same_family": 2,
    "type_in_cart": 3,
    "category_in_cart": 2,
    "type_chance": 0.25,
    "type_share": 12.2 / 40,
    "type_sales": 0.3,
    "type_repeats": 0.5,
    "item_sales": 0.081,
    "trend_2d": 1.1 / 8.5,
    "trend_12d": 2.2 / 8.5,
    "clicks_2d": 2.3,
    "clicks_12d": 4,
    "item_age": 31,
    "item_idle": 12.25,
    "item_shoppers": 12,
    "item_repeats": 0.3,
    "item_size": 5,
    "satisfaction": -0.5,
    "price": 3,
    "price_ratio": 1.5,
    "shared_words": 8 / 4.5,
    "same_brand": 1,
    "rating": 2,
    "attribute_1": 4,
    "attribute_2": -2,
    "attribute_3": 0,
    "attribute_4": 1,
    "own_times": 3.5,
    "own_rate": 0.201,
    "own_recency_rate": 0.501,
    "own_type_rate": 0.801,
    "own_after": 0.52,
    "own_before": 0.27,
    "own_near_category": 1.02,
    "own_with_cart": 0.5,
    "own_place": 1,
    "own_since": 10.1,
    "own_due": OWN_DUE,
    "own_with_anchor": 2.1 / 4,
    "own_lately": 5,
    "own_refunded": 1,
    "own_category_rate": 0.401,
    "own_category_since": 6.1,
    "own_category_due": 6.1 / 8,
    "own_category_with_anchor": 4.1 / 6,
    "own_loyalty": (1.7 + 12.2 / 40) / 4,
    "own_brand_rate": 0.301,
    "own_anchor": 4,
    "own_orders": 7.5,
    "own_size": 5,
    "own_variety": 0.4,
    "own_idle": 4.01,
    "views_today": 3,
    "visit_views": 4,
    "visit_carts": -1,
    "visit_since": 0.5001,
    "visit_recency": 4,
    "visit_links": 0.101,
    "own_satisfaction": 2,
    "poincare_distance": log2(1 + 2 * 0.5 / 0.75**2),
    "graph_distance": 5,
    "graph_unlikeness": 1,
    "unsold_graph_distance": 5,
    "encoder_distance": 4,
    "encoder_taste": 2,
}
FUNCTIONS = {feature.name: feature.function for feature in FEATURES}


def value_of(name):
    if name in INPUTS:
        return INPUTS[name]
    return FUNCTIONS[name](*map(value_of, inspect.signature(FUNCTIONS[name]).parameters))


@pytest.fixture(autouse=True)
def exact_logarithms(monkeypatch):
    """The kernels' own are approximations."""
    for module in (features, habits, statistics):
        monkeypatch.setattr(module, "fast_log2", log2, raising=False)
        monkeypatch.setattr(module, "fast_exp2", exp2, raising=False)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_feature_has_its_hand_worked_value_and_says_what_it_means(name):
    assert value_of(name) == pytest.approx(EXPECTED[name], rel=2e-3)
    assert FUNCTIONS[name].__doc__
