"""The next-event task on 30Music: hold out each listening session's last play, and ask with the play before it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby, pairwise
from typing import NamedTuple

import polars as pl

from sidecart.models.embeddings.embedding import Embedding

TOP = 10


class Task(NamedTuple):
    sessions: list[list[str]]  # Without their last plays.
    answers: list[str]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [pair for session in self.sessions for pair in pairwise(session)]

    def hit_rate(self, lists: dict[str, list[str]]) -> float:
        hits = (answer in lists.get(session[-1], ()) for session, answer in zip(*self, strict=True))
        return sum(hits) / len(self.answers)

    def ask(self, nearest: Callable[[str], Iterable[tuple[str, float]]]) -> float:
        asked = {session[-1] for session in self.sessions}
        return self.hit_rate({item: [other for other, _ in nearest(item)] for item in asked})

    def ask_model(self, model: Embedding) -> float:
        items = model.items
        return self.ask(dict(zip(items, model.nearest_each(items, TOP), strict=True)).get)


def hold_out(sessions: Iterable[list[str]]) -> Task:
    kept = [session for session in sessions if len(session) >= 3]
    return Task([session[:-1] for session in kept], [session[-1] for session in kept])


def read(path: str) -> Task:
    plays = pl.read_parquet(path).sort("session_id", "ts", maintain_order=True)
    sessions = plays.group_by("session_id", maintain_order=True).agg(pl.col("song_id").cast(pl.String))["song_id"]
    return hold_out([song for song, _ in groupby(session)] for session in sessions.to_list())


def popularity(task: Task) -> float:
    best = Counter(song for session in task.sessions for song in session).most_common(TOP)
    return task.ask(lambda _: best)


def transitions(task: Task) -> float:
    following = defaultdict(Counter)
    for song, then in task.pairs:
        following[song][then] += 1
    return task.ask(lambda song: following[song].most_common(TOP))
