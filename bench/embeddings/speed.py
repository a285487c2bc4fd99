"""Training speed beside gensim's, and the cost of updates: python -m bench.embeddings.speed 30MUSIC.parquet [PART...]

Training on one thread is timed in CPU time. On two it is timed by the clock, which needs an idle machine.
A step is one pair, one way, with 10 negatives.
"""

import sys

import numpy as np
from gensim.models import Word2Vec
from gensim.models.poincare import PoincareModel
from threadpoolctl import threadpool_limits

from bench.embeddings import music
from bench.report import cpu_seconds, print_table, seconds
from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.embeddings.neighbours import NeighbourIndex
from sidecart.models.embeddings.poincare import PoincareSettings, PoincareTrainer
from sidecart.models.embeddings.spaces import BALL

GENSIM_PAIRS = 20_000  # It is slow enough to time on part of an epoch.
TURNS = 5  # Contenders take turns and keep their best, since a shared machine's speed drifts.


def poincare(task: music.Task) -> None:
    pairs, table = task.pairs, []
    rows = np.unique(pairs, return_inverse=True)[1].reshape(-1, 2)

    def steps_a_second(size: int, threads: int) -> float:
        settings = PoincareSettings(dimensions=size, threads=threads, epochs=4, burn_in=1)
        steps = 2 * len(rows) * (settings.epochs + settings.burn_in)
        return steps / (cpu_seconds if threads == 1 else seconds)(
            PoincareTrainer(settings).fit, np.zeros((rows.max() + 1, size), np.float32), rows
        )

    for size in (5, 50, 100):
        peer = PoincareModel(pairs[:GENSIM_PAIRS], size=size, negative=10, burn_in=0)
        turns = [
            (GENSIM_PAIRS / cpu_seconds(peer.train, epochs=1), steps_a_second(size, 1), steps_a_second(size, 2))
            for _ in range(TURNS)
        ]
        theirs, *ours = np.max(turns, axis=0)
        table.append([size, f"{theirs / 1e3:.0f}k", *(f"{rate / 1e6:.1f}M ({rate / theirs:.0f}x)" for rate in ours)])
    print_table(["Dimensions", "gensim, steps/s", "Sidecart, one thread", "Two threads"], table)


def skipgram(task: music.Task) -> None:
    table = []
    Embedding("item2vec").fit(task.sessions[:10])
    for size in (5, 50, 100):
        shared = {"window": 3, "epochs": 5}
        # Without subsampling, both train on the same number of pairs.
        peer = {"vector_size": size, "sg": 1, "negative": 10, "min_count": 1, "sample": 0, "workers": 1}
        theirs = cpu_seconds(Word2Vec, task.sessions, **peer, **shared)
        ours = cpu_seconds(Embedding("item2vec", dimensions=size, negatives=10, **shared).fit, task.sessions)
        table.append([size, theirs, ours, f"{theirs / ours:.1f}x"])
    print_table(["Dimensions", "gensim, s", "Sidecart, s", "Ratio"], table, places=2)


def shop_pairs(items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Skewed sales, mostly within nested categories of 16, 256 and 4,096 items."""
    first = (items * rng.random(count) ** 2).astype(int) * 7919 % items
    span = rng.choice([16, 256, 4096], count, p=[0.6, 0.3, 0.1])
    return np.column_stack([first, np.minimum(first // span * span + rng.integers(span), items - 1)])


def updates(_: music.Task) -> None:
    rng, items, pasts = np.random.default_rng(0), 100_000, (10_000, 10_000_000)
    models = []
    for past in pasts:
        trainer, vectors = PoincareTrainer(PoincareSettings(epochs=1, burn_in=0)), np.zeros((items, 32), np.float32)
        trainer.fit(vectors, shop_pairs(items, past, rng))
        models.append((trainer, vectors))
    turns = [
        [cpu_seconds(each.update, vectors, shop_pairs(items, 1000, rng)) for each, vectors in models]
        for _ in range(TURNS)
    ]
    print_table(
        ["Past pairs", "1,000 more, ms"],
        zip(map("{:,}".format, pasts), 1000 * np.min(turns, axis=0), strict=True),
        places=1,
    )


def neighbours(_: music.Task) -> None:
    rng, table, k = np.random.default_rng(0), [], 50
    for items in (10_000, 1_000_000):
        vectors, index = np.zeros((items, 32), np.float32), NeighbourIndex(32)
        trainer = PoincareTrainer(PoincareSettings(epochs=6, burn_in=1, rate=0.6))
        rows = trainer.fit(vectors, shop_pairs(items, 4 * items, rng))
        asked = rng.choice(rows, 1000)
        build, move = cpu_seconds(index.update, vectors, rows), cpu_seconds(index.update, vectors, asked)
        rate = len(asked) / cpu_seconds(index.search, vectors, vectors[asked], k)
        keys, found = BALL.keys(vectors[rows]), index.search(vectors, vectors[asked[:100]], k).rows
        exact = (rows[np.argpartition(keys @ -probe, k)[:k]] for probe in BALL.query_keys(vectors[asked[:100]]))
        recall = np.mean([np.isin(row, best) for row, best in zip(found, exact, strict=True)])
        table.append([f"{items:,}", f"{build:.2f}", f"{1000 * move:.1f}", f"{rate:,.0f}", recall])
    print_table(["Items", "Build, s", "Move 1,000, ms", "Top-50 queries/s", "Recall"], table)


PARTS = {part.__name__: part for part in (poincare, skipgram, updates, neighbours)}


def main(path: str, *names: str) -> None:
    task = music.read(path)
    for name in names or PARTS:
        PARTS[name](task)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
