"""DeepWalk (Perozzi et al., 2014) and Node2Vec (Grover and Leskovec, 2016): skip-gram on walks over the item graph.

Two items are linked once for each time that one followed the other, so a uniform choice among an item's links is a
weighted choice among its neighbours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sidecart.models.compiled import cached
from sidecart.models.embeddings.sampling import CHUNK, both_ways, distinct, shuffled
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.skipgram import Item2Vec, SkipGramSettings, SkipGramTrainer
from sidecart.models.embeddings.state import ResumableRng
from sidecart.models.tables.records import Records

_KEPT = 32  # Links of each item kept for the walks of later updates.
_MOST_BIAS = 100  # A step may be redrawn about as many times as the largest weight is over the smallest.


class DeepWalkSettings(SkipGramSettings, frozen=True, kw_only=True):
    epochs: int = 10  # Walks from each item.
    length: int = 40
    window: int = 5
    negatives: int = 5


class Node2VecSettings(DeepWalkSettings, frozen=True, kw_only=True):
    p: float = 1.0  # Higher steps straight back less often.
    q: float = 2.0  # Higher stays nearer to the item before; lower explores.

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.p, self.q, 1) / min(self.p, self.q, 1) > _MOST_BIAS:
            raise ValueError(f"p, q and 1 must be within a factor of {_MOST_BIAS}, not {self.p} and {self.q}")


class WalkGraph(NamedTuple):
    """Item i links to `links[firsts[i]:][: degrees[i]]`, which is sorted. Every item linked to has links."""

    firsts: np.ndarray
    degrees: np.ndarray
    links: np.ndarray

    @classmethod
    def of(cls, pairs: np.ndarray) -> "WalkGraph":
        sources, targets = both_ways(pairs).T
        degrees = np.bincount(sources)
        links = np.sort(sources.astype(np.int64) << 32 | targets).astype(np.int32)  # The cast keeps the low half.
        return cls(np.cumsum(degrees) - degrees, degrees, links)


@cached(nogil=True)
def walk(graph: WalkGraph, starts: np.ndarray, length: int, p: float, q: float, rng: np.random.Generator) -> np.ndarray:
    """(starts, length). A step's weight is 1/p back to the item before, 1 to a neighbour of that, and 1/q elsewhere.

    Steps are drawn by rejection, which needs no table for each pair of items.
    """
    firsts, degrees, links = graph
    walks = np.empty((len(starts), length), np.int32)
    walks[:, 0] = starts
    most_weight = max(1, 1 / p, 1 / q)
    for path in walks:
        for step in range(1, length):
            here, back = path[step - 1], path[max(step - 2, 0)]
            while True:
                path[step] = there = links[firsts[here] + int(rng.random() * degrees[here])]
                threshold = rng.random() * most_weight
                if step == 1:
                    break
                if there == back:
                    weight = 1 / p
                elif (threshold < 1) == (threshold < 1 / q):  # Either weight gives the same answer, so skip the search.
                    weight = 1
                else:
                    near = links[firsts[back] : firsts[back] + degrees[back]]
                    weight = 1 if near[min(np.searchsorted(near, there), len(near) - 1)] == there else 1 / q
                if threshold < weight:
                    break
    return walks


@cached(nogil=True)
def _add_links(kept: np.ndarray, degrees: np.ndarray, links: np.ndarray, chances: np.ndarray) -> None:
    """Adds links, each in place of a random one if its item has no room, and keeps each item's links sorted."""
    for n, (source, target) in enumerate(links):
        row, at = kept[source], degrees[source]
        if at < len(row):
            degrees[source] += 1
        else:
            at = int(chances[n] * len(row))
        while at + 1 < degrees[source] and row[at + 1] < target:
            row[at], at = row[at + 1], at + 1
        while at and row[at - 1] > target:
            row[at], at = row[at - 1], at - 1
        row[at] = target


class WalkModel(Item2Vec):
    """A fit walks the whole graph. An update walks out from its new links, over a sample of each item's old ones."""

    def __init__(self, settings: DeepWalkSettings, trainer: SkipGramTrainer | None = None) -> None:
        super().__init__(settings, trainer)
        self._bias = (float(settings.p), float(settings.q)) if isinstance(settings, Node2VecSettings) else (1.0, 1.0)
        self._kept = Records("links", np.int32, (_KEPT,), size=0)
        self._degrees = Records("degrees", np.int64, size=0)
        self._firsts = np.zeros(0, np.int64)
        self._rngs = ResumableRng(settings.seed, "walks")
        self.parts += [self._kept, self._degrees, self._rngs]

    def _keep(self, pairs: np.ndarray, rng: np.random.Generator) -> None:
        for table in (self._kept, self._degrees):
            table.grow(len(self._inputs))
            table.changed[pairs] = True
        links = shuffled(both_ways(pairs), rng)
        _add_links(self._kept.rows, self._degrees.rows, links, rng.random(len(links)))

    def _new_pairs(self, sequences: Sequences) -> np.ndarray:
        pairs, rng = sequences.pairs(1), self._rngs.next()
        self._keep(pairs, rng)
        if len(self._firsts) < len(self._kept):
            self._firsts = _KEPT * np.arange(2 * len(self._kept))
        graph = WalkGraph(self._firsts, self._degrees.rows, self._kept.rows.ravel())
        sources, targets = both_ways(pairs).T.copy()
        window = (self.settings.window + 1) // 2  # The mean of the windows drawn in a fit.
        return np.column_stack([np.repeat(sources, window), walk(graph, targets, window, *self._bias, rng).ravel()])

    def _corpus(self, sequences: Sequences, rng: np.random.Generator) -> Iterator[tuple[Sequences, float]]:
        pairs, settings = sequences.pairs(1), self.settings
        self._keep(pairs, rng)
        graph, items = WalkGraph.of(pairs), distinct(pairs)
        for _ in range(settings.epochs if len(items) else 0):
            for starts in np.array_split(rng.permutation(items), 1 + len(items) * settings.length // CHUNK):
                walks = walk(graph, starts, settings.length, *self._bias, rng)
                yield Sequences.of_matrix(walks), len(starts) / len(items) / settings.epochs
