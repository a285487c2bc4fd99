"""Run by node2vec.py in the peers' own environment."""

import json
import sys
from pathlib import Path
from time import process_time

from fastnode2vec import Graph, Node2Vec
from gensim.models import Word2Vec
from pecanpy.pecanpy import SparseOTF


def fastnode2vec(path: str, settings: dict) -> tuple:
    def train(edges: list) -> Node2Vec:
        graph = Graph(edges, directed=False, weighted=True, verbose=False)
        model = Node2Vec(graph, *(settings[name] for name in ("dimensions", "length", "window", "p", "q")))
        model.train(settings["epochs"], verbose=False)
        return model

    edges = [(a, b, float(count)) for a, b, count in map(str.split, Path(path).read_text().splitlines())]
    train(edges[:10])
    start = process_time()
    model = train(edges)
    return process_time() - start, model.wv


def pecanpy(path: str, settings: dict) -> tuple:
    """It compiles on every call, so the time of a call that walks nowhere is taken off."""
    start = process_time()
    graph = SparseOTF(settings["p"], settings["q"])
    graph.read_edg(path, weighted=True, directed=False)
    reading = process_time() - start
    for _ in range(2):
        start = process_time()
        graph.simulate_walks(1, 1)
        compiling = process_time() - start
    start = process_time()
    walks = graph.simulate_walks(settings["epochs"], settings["length"] - 1)
    model = Word2Vec(
        walks, vector_size=settings["dimensions"], window=settings["window"], sg=1, min_count=0, workers=1, epochs=1
    )
    return reading + process_time() - start - compiling, model.wv


if __name__ == "__main__":
    name, edges, out, settings = sys.argv[1:]
    took, vectors = {"fastnode2vec": fastnode2vec, "pecanpy": pecanpy}[name](edges, json.loads(settings))
    Path(out).write_text(json.dumps([took, list(map(str, vectors.index_to_key)), vectors.vectors.tolist()]))
