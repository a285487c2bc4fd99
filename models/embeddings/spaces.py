"""The spaces that vectors live in: exact distances, and the form in which faiss can search them.

Every space turns "nearest" into "largest inner product" with one extra column: the product of a query's `query_keys`
row and an item's `keys` row falls as their distance grows. Column 0 grows with the item's distance from the origin
(its depth), and the rest give its direction.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

# float32 resolves 1 - |x|^2 to about 1% here, twelve units from the origin.
BALL_RADIUS = 1 - 1e-5
# Lorentz products cancel two terms of size |x|^2, so float32 gives out sooner: about 7.6 units from the origin.
LORENTZ_RADIUS = 1000.0


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...d,...d->...", vectors, vectors, dtype=np.float64)


def _gaps(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _squares(np.subtract(x, y, dtype=np.float64))


class Space(ABC):
    """Methods take arrays of shape (..., dimensions) that broadcast, and answer in float64."""

    radius = math.inf

    @abstractmethod
    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def keys(self, vectors: np.ndarray) -> np.ndarray:
        """(n, dimensions) -> (n, 1 + dimensions)"""

    def query_keys(self, vectors: np.ndarray) -> np.ndarray:
        keys = self.keys(vectors)
        keys[:, 0] *= -1
        return keys

    def confine(self, vectors: np.ndarray) -> np.ndarray:
        """Pulls points that lie beyond the usable radius back to it."""
        lengths = np.sqrt(_squares(vectors))[..., None]
        return (vectors / np.maximum(lengths / self.radius, 1)).astype(np.float32)


class Ball(Space):
    """The Poincare ball (Nickel and Kiela, 2017). Keys are its points on the hyperboloid."""

    radius = BALL_RADIUS

    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * np.arcsinh(np.sqrt(_gaps(x, y) / ((1 - _squares(x)) * (1 - _squares(y)))))

    def keys(self, vectors: np.ndarray) -> np.ndarray:
        squares = _squares(vectors)[:, None]
        return np.hstack([1 + squares, 2 * vectors]) / (1 - squares)


class Hyperboloid(Space):
    """The Lorentz model (Nickel and Kiela, 2018). The time coordinate sqrt(1 + |x|^2) is implied, not stored."""

    radius = LORENTZ_RADIUS

    def to_ball(self, vectors: np.ndarray) -> np.ndarray:
        return vectors / (1 + np.sqrt(1 + _squares(vectors)))[..., None]

    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return BALL.distance(self.to_ball(x), self.to_ball(y))

    def keys(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack([np.sqrt(1 + _squares(vectors)), vectors])


class Flat(Space):
    """Euclidean space."""

    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.sqrt(_gaps(x, y))

    def keys(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack([_squares(vectors) / 2, vectors])

    def query_keys(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack([np.full(len(vectors), -1.0), vectors])


class Sphere(Space):
    """Directions only: the distance is 1 - cosine."""

    def _units(self, vectors: np.ndarray) -> np.ndarray:
        return vectors / np.sqrt(np.maximum(_squares(vectors), 1e-30))[..., None]

    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _gaps(self._units(x), self._units(y)) / 2

    def keys(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack([np.zeros(len(vectors)), self._units(vectors)])


BALL, HYPERBOLOID, FLAT, SPHERE = Ball(), Hyperboloid(), Flat(), Sphere()
