"""The scores that returns and ratings have, on a scale where 0 is ordinary and 1 is a usual spread."""

import numpy as np
from numpy.typing import ArrayLike

PURCHASE, REFUND, RATING, DWELL = "purchase", "refund", "rating", "dwell"

REFUND_SCORE, EXTREME = -2.0, 3.0
_ORDINARY_RATING, _RATING_SPREAD = 0.7, 0.2  # As shares of the best rating: 3.5 stars, and one star.


def rating_score(rating: ArrayLike, best_rating: float) -> np.ndarray:
    return np.clip((np.divide(rating, best_rating) - _ORDINARY_RATING) / _RATING_SPREAD, -EXTREME, EXTREME)
