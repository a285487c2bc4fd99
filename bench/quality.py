"""NDCG@10 on a prepared folder, with the model learning, frozen, and with each signal left out.

    python -m bench.quality FOLDER [--signals SIGNAL...] [--item2vec] [--lists 30]

FOLDER holds history.jsonl, live.jsonl and answers.jsonl. Each answer names a cart event of live.jsonl as its `trigger`,
and lists the items bought with it under `any` and, where there are such, `complement` and `new`. Or it
names the very next pick, as `wanted`.
"""

import argparse
import gc
import json
import random
import resource
import time
from copy import deepcopy
from pathlib import Path
from typing import get_args

import numpy as np
from msgspec.structs import replace

from sidecart.models.metrics import ndcg
from sidecart.models.recommender import Recommender
from sidecart.models.settings import Signal
from sidecart.models.shop import Click, Order
from sidecart.models.trainer import _FIT, Trainer
from sidecart.streams.evaluation.metrics import estimate
from sidecart.streams.evaluation.probes import Probe
from sidecart.streams.evaluation.replay import replay
from sidecart.streams.events.files import read_events
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.settings import Settings

TARGETS = {  # The intent and the `repeats` of the lists that each is scored on.
    "complement": ("complements", "auto"),
    "new": ("complements", "never"),
    "any": ("next", "auto"),
    "wanted": ("next", "auto"),
}


class Board:
    def __init__(self, folder):
        history, live = (list(read_events([folder / f"{n}.jsonl"], Settings().input)) for n in ("history", "live"))
        self.products, training_events = training_events_from(history + live)
        facts = {(event.user_id, event.fact) for event in live}
        self.history = [
            training_event
            for training_event in training_events
            if (training_event.user_id, training_event.event) not in facts
        ]
        self.live = [
            training_event
            for training_event in training_events
            if (training_event.user_id, training_event.event) in facts
        ]
        answers = {a["trigger"]: a for a in map(json.loads, (folder / "answers.jsonl").read_text().splitlines())}
        self.probes, self.answers = [], []
        for position, training_event in enumerate(self.live):
            if isinstance(training_event.event, Click) and (answer := answers.get(training_event.event.event_id)):
                self.probes.append(
                    Probe(
                        position, training_event.user_id, training_event.before.after(training_event.event), frozenset()
                    )
                )
                self.answers.append(answer)

    def score(self, label, model, trainer=None, against=None):
        """Prints a row, with its paired difference from `against`, and returns each probe's NDCG by target."""
        numbers = {target: [n for n, answer in enumerate(self.answers) if answer.get(target)] for target in TARGETS}
        probes = [
            self.probes[n]._replace(intent=intent, repeats=repeats)
            for target, (intent, repeats) in TARGETS.items()
            for n in numbers[target]
        ]
        lists = iter(replay(model, trainer, enumerate(self.live), probes, 10))
        gains, cells = {}, []
        for target, asked in numbers.items():
            if asked:
                shown_items = ([pick.item_id for pick in next(lists)] for _ in asked)
                wanted = (set(self.answers[n][target]) for n in asked)
                gains[target] = np.array([ndcg(*each, 10) for each in zip(shown_items, wanted, strict=True)])
                change = estimate(
                    gains[target] - (against[target] if against else 0), [self.probes[n].user_id for n in asked]
                )
                shown = f"{gains[target].mean():.4f} " * bool(against)
                cells.append(f"{target} {shown}{change.mean:+.4f} ± {change.margin:.4f}")
        print(f"{label:18}", " | ".join(cells), flush=True)
        return gains

    def time_lists(self, model):
        recommender, queries = Recommender(), [probe.query for probe in self.probes[:2000]]
        recommender.apply(model)
        recommender.recommend(queries)
        start = time.process_time()
        for query in queries:
            recommender.recommend([query] * 10)
        return (time.process_time() - start) / (10 * len(queries)) * 1e6

    def read_lists(self, model, count):
        titles = {p.item_id: p.title or p.item_id for p in self.products}
        recommender = Recommender()
        recommender.apply(model)
        for probe in random.Random(0).sample(self.probes, min(count, len(self.probes))):
            print(titles.get(anchor := probe.query.anchors[-1], anchor), "->")
            picks = recommender.recommend([probe.query])[0]
            print("   ", "; ".join(f"{titles.get(p.item_id, p.item_id)} ({p.reason})".lower() for p in picks))


def leave_out(trainer, signal):
    """Trains a fresh ranker on the samples held, to serve without the signal."""
    trainer._model.settings = replace(trainer.settings, without=(signal,))
    trainer._model.feature_weights.rows[:] = trainer._model.ranker_layers.rows[:] = 0
    for samples in trainer._sampler.samples.values():
        samples.trained = 0
    trainer._train_rankers(_FIT, threads=1)


def item2vec_seconds(training_events):
    from gensim.models import Word2Vec

    baskets = [
        list(training_event.event.items)
        for training_event in training_events
        if isinstance(training_event.event, Order)
    ]
    start = time.process_time()
    Word2Vec(baskets, vector_size=64, sg=1, window=20, min_count=3, epochs=5, workers=1)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--signals", nargs="+", default=[], choices=get_args(Signal), help="leave each out in turn")
    parser.add_argument("--item2vec", action="store_true", help="time gensim on the same baskets")
    parser.add_argument("--lists", type=int, default=0, help="print this many lists")
    arguments = parser.parse_args()
    board = Board(arguments.folder)
    gc.freeze()
    trainer, start = Trainer(), time.process_time()
    trainer.fit(board.products, board.history, lambda step: None)
    model = trainer.snapshot()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"read in {start:.0f} s of CPU, trained in {time.process_time() - start:.0f} s; peak {peak:.1f} GB", flush=True
    )
    print(f"{board.time_lists(model):.0f} microseconds a list, asking ten times for each shopper", flush=True)
    board.read_lists(model, arguments.lists)
    frozen = board.score("frozen", model)
    for signal in arguments.signals:
        leave_out(trainer, signal)
        board.score(f"without {signal}", trainer.snapshot(), against=frozen)
    board.score("learning", model, Trainer.restore([deepcopy(model)]), frozen)
    if arguments.item2vec:
        print(f"gensim item2vec: {item2vec_seconds(board.history):.0f} s of CPU")


if __name__ == "__main__":
    main()
