"""Timing, and tables as the docs hold them."""

from collections.abc import Callable, Iterable, Sequence
from time import perf_counter, process_time
from typing import Any


def seconds(call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = perf_counter()
    call(*arguments, **options)
    return perf_counter() - start


def cpu_seconds(call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """For work on one thread: other programs disturb it less."""
    start = process_time()
    call(*arguments, **options)
    return process_time() - start


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], places: int = 3) -> None:
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        cells = (f"{cell:.{places}f}".removeprefix("0") if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
