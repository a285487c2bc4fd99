"""Milliseconds of CPU for each model's Python calls, on a shop and on one ten times its size: python -m bench.calls"""

from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from bench.report import cpu_seconds, print_table
from sidecart.models.embeddings import family
from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.satisfaction.model import Satisfaction

SIZES = (2_000, 20_000)  # Items. There are as many baskets of about six.
NEW, ASKED = 100, 100


def baskets(items: int, count: int) -> list[list[str]]:
    rng = np.random.default_rng(count)
    leads = (items * rng.random(count) ** 2).astype(int)
    return [[f"i{(lead + step) % items}" for step in rng.integers(20, size=rng.integers(2, 11))] for lead in leads]


def one_by_one(call, arguments) -> float:
    return cpu_seconds(lambda: [call(argument) for argument in arguments]) / len(arguments)


def stored(model) -> list[float]:
    with TemporaryDirectory() as folder:
        return [cpu_seconds(model.save, folder), cpu_seconds(type(model).load, folder)]


def embedding(name: str, items: int) -> list[float]:
    model, new = Embedding(name, epochs=2), baskets(items, NEW)
    times = [cpu_seconds(model.fit, baskets(items, items)), cpu_seconds(model.update, new)]
    asked = model.items[:ASKED]
    times += [one_by_one(model.nearest, asked), cpu_seconds(model.nearest_each, asked)]
    return [*times, cpu_seconds(model.next_items, new), *stored(model)]


def satisfaction(items: int) -> list[float]:
    def outcomes(count: int) -> list[tuple]:
        return [
            (f"u{n}", item, "rating", 1 + n % 5) for n, basket in enumerate(baskets(items, count)) for item in basket
        ]

    model, users = Satisfaction(), [f"u{n}" for n in range(ASKED)]
    times = [cpu_seconds(model.fit, outcomes(items)), cpu_seconds(model.update, outcomes(NEW))]
    return [
        *times,
        one_by_one(model.for_user, users),
        cpu_seconds(model.predict, "u0", model.items[:ASKED]),
        *stored(model),
    ]


def row(name: str, measure) -> list[str]:
    measure(ASKED * 2)  # Compiles and imports.
    return [
        name,
        *(" / ".join(f"{float(f'{1000 * t:.2g}'):g}" for t in pair) for pair in zip(*map(measure, SIZES), strict=True)),
    ]


if __name__ == "__main__":
    with threadpool_limits(1):
        calls = ["`fit`", "`update`", "`nearest`", "`nearest_each`", "`next_items`", "`save`", "`load`"]
        print_table(
            ["Model", *calls], (row(name, lambda items, name=name: embedding(name, items)) for name in family.NAMES)
        )
        calls = ["`fit`", "`update`", "`for_user`", "`predict`", "`save`", "`load`"]
        print_table(["Model", *calls], [row("satisfaction", satisfaction)])
