"""Reconstructing the WordNet mammals in five dimensions: python -m bench.embeddings.wordnet MAMMALS.csv [PLOT.png]

Each ancestor is ranked among the nodes that are not ancestors, by distance from the child.
"""

import sys
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from bench.report import print_table
from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.embeddings.plots import plot_disk

RECIPE = {"hierarchy": True, "epochs": 1000, "burn_in": 100, "negatives": 50, "popular": 0.3, "rate": 0.04}


def reconstruction(model: Embedding, edges: list[tuple[str, str]]) -> tuple[float, float]:
    """Mean rank, and mean average precision."""
    ancestors = defaultdict(set)
    for child, ancestor in edges:
        ancestors[child].add(ancestor)
    ranks, precisions = [], []
    for child, found in zip(ancestors, model.nearest_each(list(ancestors), len(model.items)), strict=True):
        places = 1 + np.flatnonzero([near.item_id in ancestors[child] for near in found])
        ranks += list(places - np.arange(len(places)))
        precisions.append(np.mean((1 + np.arange(len(places))) / places))
    return np.mean(ranks), np.mean(precisions)


def read(path: str) -> list[tuple[str, str]]:
    return [(child, ancestor) for child, ancestor, _ in pl.read_csv(path).rows() if child != ancestor]


def main(path: str, plot: str = "") -> None:
    edges = read(path)
    models = (Embedding(name, dimensions=5, **RECIPE) for name in ("poincare", "lorentz", "euclidean"))
    print_table(["Model", "Mean rank", "MAP"], ([m.name, *reconstruction(m.fit(edges), edges)] for m in models))
    if plot:
        labels = {node: node.split(".")[0] for node, _ in Counter(ancestor for _, ancestor in edges).most_common(30)}
        plot_disk(Embedding(dimensions=2, **RECIPE).fit(edges), labels).savefig(plot, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
