"""How training uses the cores. Results never depend on how many there are."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import TypeVar

import faiss
import torch

T = TypeVar("T")


@contextmanager
def one_thread() -> Iterator[int]:
    """The steps are too small to share: threads would spin, on cores that the workers need, and vary the result.

    Gives the number of threads that torch was set to.
    """
    threads = torch.get_num_threads(), faiss.omp_get_max_threads()
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
    try:
        yield threads[0]
    finally:
        torch.set_num_threads(threads[0])
        faiss.omp_set_num_threads(threads[1])


def side_by_side(jobs: Sequence[Generator[None, None, T]], threads: int) -> list[T | None]:
    """Runs each job to its end, and gives their results.

    Their first steps, which must give no result, are taken in order and in this thread.
    """
    interrupted = Event()

    def finish(job: Generator[None, None, T]) -> T | None:
        try:
            while not interrupted.is_set():
                next(job)
        except StopIteration as end:
            return end.value
        return None

    for job in jobs:
        next(job, None)
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        try:
            return list(pool.map(finish, jobs))
        finally:
            interrupted.set()
