"""Simulated shoppers for checking an experiment's intervals, as the ratios that its figures are made from."""

import numpy as np

from sidecart.streams.merchandising.intervals import Ratio


def simulated_arm(rng, shoppers, dearer=1.0):
    """Shoppers differ a lot in how much they see, click, buy and spend, and a few spend very much."""
    shown = rng.geometric(0.1, shoppers)
    clicked = rng.binomial(shown, rng.beta(0.5, 4, shoppers))
    orders = rng.poisson(rng.gamma(0.2, 1.0, shoppers))
    revenue = orders * rng.lognormal(3.5, 1.0, shoppers) * dearer
    everyone = np.ones(shoppers)
    return {
        "click_rate": Ratio(clicked, shown),
        "attach_rate": Ratio(rng.binomial(clicked, 0.2), shown),
        "items_per_order": Ratio(orders + rng.poisson(orders * rng.gamma(2, 2, shoppers)), orders),
        "conversion": Ratio(np.minimum(orders, 1), everyone),
        "order_value": Ratio(revenue, orders),
        "revenue_per_shopper": Ratio(revenue, everyone),
    }
