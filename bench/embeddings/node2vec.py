"""Node2Vec beside its peers on the 30Music graph: python -m bench.embeddings.node2vec 30MUSIC.parquet PEER_PYTHON

PecanPy needs numpy 1, so the peers run in an environment of their own: `pip install pecanpy fastnode2vec 'numpy<2'`.
Each gets one thread and a warm-up for its compiler. CPU time runs from the edges to the vectors.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from gensim.models import KeyedVectors

from bench.embeddings import music
from bench.report import cpu_seconds, print_table
from sidecart.models.embeddings.embedding import Embedding

SETTINGS = {"dimensions": 128, "epochs": 4, "length": 40, "window": 5, "p": 1.0, "q": 2.0}


def run_peer(python: str, name: str, task: music.Task) -> tuple[float, float]:
    with TemporaryDirectory() as folder:
        edges, vectors = Path(folder, "edges.tsv"), Path(folder, "vectors.json")
        counts = Counter(tuple(sorted(pair)) for pair in task.pairs)
        edges.write_text("".join(f"{a}\t{b}\t{count}\n" for (a, b), count in counts.items()))
        command = [python, Path(__file__).with_name("peers.py"), name, edges, vectors, json.dumps(SETTINGS)]
        subprocess.run(command, check=True, env=os.environ | {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
        took, ids, rows = json.loads(vectors.read_text())
    index = KeyedVectors(SETTINGS["dimensions"])
    index.add_vectors(ids, rows)
    return took, task.ask(lambda song: index.most_similar(song, topn=music.TOP))


def run_ours(task: music.Task, walks: int) -> tuple[float, float]:
    Embedding("node2vec", **SETTINGS).fit(task.sessions[:10])
    model = Embedding("node2vec", **SETTINGS | {"epochs": walks})
    return cpu_seconds(model.fit, task.sessions), task.ask_model(model)


def main(path: str, python: str) -> None:
    task = music.read(path)
    results = {f"Sidecart, {walks} walks": run_ours(task, walks) for walks in (SETTINGS["epochs"], 6)}
    results |= {name: run_peer(python, name, task) for name in ("fastnode2vec", "pecanpy")}
    print_table(
        ["Node2Vec", "CPU seconds", "HR@10"], ([name, f"{took:.1f}", hits] for name, (took, hits) in results.items())
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
