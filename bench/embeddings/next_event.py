"""HR@10 of every model on 30Music: python -m bench.embeddings.next_event 30MUSIC.parquet [ROW...]

gensim's Poincare takes minutes at each size; name rows to run only those.
"""

import sys
from functools import partial

from gensim.models import Word2Vec
from gensim.models.poincare import PoincareModel

from bench.embeddings import music
from bench.report import print_table
from sidecart.models.embeddings.embedding import Embedding

SIZES = (5, 50, 100)


def ours(name: str, task: music.Task, size: int, **settings: float) -> float:
    return task.ask_model(Embedding(name, dimensions=size, **settings).fit(task.sessions))


def gensim_skipgram(task: music.Task, size: int) -> float:
    model = Word2Vec(task.sessions, vector_size=size, sg=1, window=3, negative=10, epochs=20, min_count=1, workers=1)
    return task.ask(lambda song: model.wv.most_similar(song, topn=music.TOP))


def gensim_poincare(task: music.Task, size: int) -> float:
    model = PoincareModel(task.pairs, size=size, negative=10)
    model.train(epochs=20)
    return task.ask(lambda song: model.kv.most_similar(song, topn=music.TOP))


ROWS = {
    "popularity": lambda task, _: music.popularity(task),
    "transitions": lambda task, _: music.transitions(task),
    "gensim-skipgram": gensim_skipgram,
    "gensim-poincare": gensim_poincare,
    # Chosen by holding out the play before the last.
    **{name: partial(ours, name, popular=0.9) for name in ("poincare", "lorentz", "euclidean")},
    **{name: partial(ours, name) for name in ("item2vec", "deepwalk", "node2vec")},
}


def main(path: str, *names: str) -> None:
    task = music.read(path)
    print_table(["HR@10", *map(str, SIZES)], ([name, *(ROWS[name](task, n) for n in SIZES)] for name in names or ROWS))


if __name__ == "__main__":
    main(*sys.argv[1:])
