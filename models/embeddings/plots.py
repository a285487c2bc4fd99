"""Pictures that show whether a shop's data is hierarchical. They need the `plot` extra."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.embeddings.spaces import BALL, HYPERBOLOID

_LABELS = 30
_LINE, _LETTER = 0.06, 0.026  # The room that a label takes, in radii of the disk.


def plot_disk(model: Embedding, labels: Mapping[str, str] | None = None) -> Figure:
    """General items sit near the centre and niche ones at the rim, where the true disk crowds them: hence two views.

    `labels` maps ids to text, most important first; one that would cover another is left out. The default is the ids
    of the most central items.
    """
    items = model.items
    if model.space not in (BALL, HYPERBOLOID) or model.settings.dimensions != 2 or not items:
        raise ValueError("the disk needs a trained poincare or lorentz model with dimensions=2")
    points = np.array([model.vector(item) for item in items])
    points = points if model.space is BALL else HYPERBOLOID.to_ball(points)
    depths = BALL.distance(points, np.zeros(2))
    even = points / np.linalg.norm(points, axis=1, keepdims=True) * (depths / depths.max())[:, None]
    if labels is None:
        labels = {items[n]: items[n] for n in np.argsort(depths)[:_LABELS]}

    figure = Figure(figsize=(13, 6.8), layout="constrained")
    views = {"The Poincare disk": points, "Radius in proportion to hyperbolic distance": even}
    for axes, (title, places) in zip(figure.subplots(1, 2), views.items(), strict=True):
        axes.add_patch(Circle((0, 0), 1, fill=False, color="0.8", linewidth=0.5))
        axes.scatter(places[:, 0], places[:, 1], s=10, color="tab:orange", alpha=0.6, linewidths=0)
        at = dict(zip(items, places, strict=True))
        _label(axes, ((text, at[item]) for item, text in labels.items() if item in at))
        axes.set(title=title, xlim=(-1.15, 1.15), ylim=(-1.1, 1.1), aspect="equal")
        axes.set_axis_off()
    return figure


def _label(axes: Axes, labels: Iterable[tuple[str, np.ndarray]]) -> None:
    taken: list[tuple[float, float, float]] = []
    for text, (x, y) in labels:
        half = _LETTER * len(text) / 2
        if all(abs(y - other_y) > _LINE or abs(x - other_x) > half + other for other_x, other_y, other in taken):
            taken.append((x, y, half))
            axes.annotate(text, (x, y), (0, 4), textcoords="offset points", ha="center", size=9, parse_math=False)


def plot_degrees(sequences: Iterable[Sequence[str]]) -> Figure:
    """The share of items with at least so many different neighbours.

    A long straight stretch is a power law: a few hubs and many leaves, which suits a hyperbolic space.
    """
    links = {frozenset(pair) for sequence in sequences for pair in pairwise(sequence) if pair[0] != pair[1]}
    if not links:
        raise ValueError("no sequence has two different items")
    degrees, counts = np.unique(list(Counter(item for link in links for item in link).values()), return_counts=True)
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.loglog(degrees, np.cumsum(counts[::-1])[::-1] / counts.sum(), ".")
    axes.set(xlabel="Different items just before or after", ylabel="Share of items with at least as many")
    axes.grid(alpha=0.3)
    return figure
