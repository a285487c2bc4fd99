"""The satisfaction model against its baselines: python -m bench.satisfaction STEAM.csv.gz LASTFM.tsv.gz PLOT.png

A fifth of the purchases of each shopper who has five or more are held out. Every model's settings are chosen on the
same split made again within the rest.
"""

import sys
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from bench.report import print_table
from sidecart.models.satisfaction.model import Satisfaction, _rows

COLD = 5  # Training purchases, at most.
GAMMAS = (0.05, 0.25, 0.5, 0.75, 0.9, 0.97)


class Split(NamedTuple):
    """Frames of user, item, amount and score: the standardised logarithm of the amount, or null."""

    train: pl.DataFrame
    test: pl.DataFrame
    shape: tuple[int, int]

    def matrix(self, values: np.ndarray | float = 1.0) -> csr_matrix:
        values = np.broadcast_to(values, len(self.train)).astype(np.float32)
        return csr_matrix((values, (self.train["user"], self.train["item"])), self.shape)


class Fitted(NamedTuple):
    ranking: Callable[[np.ndarray], np.ndarray]  # Users -> (users, items)
    scores: np.ndarray  # One for each test row.


class Result(NamedTuple):
    rank: float
    cold_rank: float
    rmse: float
    cold_rmse: float


def read_steam(path: str) -> pl.DataFrame:
    rows = pl.read_csv(path, has_header=False, new_columns=["user", "item", "kind", "amount", "unused"])
    return rows.group_by("user", "item").agg(pl.col("amount").filter(pl.col("kind") == "play").max())


def read_lastfm(path: str) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", new_columns=["user", "item", "amount"])


def split(rows: pl.DataFrame) -> Split:
    rows = rows.with_columns(pl.col("user", "item").rank("dense").cast(pl.Int64) - 1).sort("user", "item")
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    held = (pl.int_range(pl.len()) < pl.len() // 5).over("user")
    logged = pl.col("amount").log1p()
    rows = rows.with_columns(held=held).with_columns(
        score=(logged - logged.filter(~pl.col("held")).mean()) / logged.filter(~pl.col("held")).std()
    )
    return Split(rows.filter(~pl.col("held")), rows.filter("held"), (rows["user"].max() + 1, rows["item"].max() + 1))


def by_factors(data: Split, users: np.ndarray, items: np.ndarray) -> Fitted:
    """A model that only ranks gets its scores from a straight line fitted to its output."""

    def output(rows: pl.DataFrame) -> np.ndarray:
        return np.einsum("nd,nd->n", users[rows["user"]], items[rows["item"]])

    scored = data.train.drop_nulls()
    return Fitted(
        lambda rows: users[rows] @ items.T,
        np.polyval(np.polyfit(output(scored), scored["score"], 1), output(data.test)),
    )


def popularity(data: Split) -> Fitted:
    sales = np.bincount(data.train["item"], minlength=data.shape[1])
    return by_factors(data, np.ones((data.shape[0], 1)), np.log1p(sales)[:, None])


def bpr(data: Split, **settings: Any) -> Fitted:
    model = BayesianPersonalizedRanking(random_state=0, num_threads=1, **settings)
    model.fit(data.matrix(), show_progress=False)
    return by_factors(data, model.user_factors, model.item_factors)


def weighted(data: Split, alpha: float, **settings: Any) -> Fitted:
    """Least squares on bought or not, with purchases weighted by their amounts (Hu, Koren and Volinsky, 2008)."""
    logged = data.train["amount"].fill_null(0).log1p().to_numpy()
    model = AlternatingLeastSquares(random_state=0, num_threads=1, **settings)
    model.fit(data.matrix(alpha * (1 + logged / logged.mean())), show_progress=False)
    return by_factors(data, model.user_factors, model.item_factors)


def combined(data: Split, **settings: Any) -> Fitted:
    def named(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(pl.col("user", "item").cast(pl.String), signal=pl.lit("amount"), value="amount")

    train, test = named(data.train), named(data.test)
    model = Satisfaction(**settings).fit([*train.select("user", "item").rows(), *train.drop_nulls().rows()])
    items = _rows(model._items, [str(item) for item in range(data.shape[1])])
    return Fitted(
        lambda users: model._posterior.probabilities(_rows(model._users, [str(user) for user in users]), items),
        model.predict(test["user"].to_list(), test["item"].to_list()).score,
    )


def measure(data: Split, fitted: Fitted) -> Result:
    """A purchase's rank is the share of the items that its shopper never bought which come first; ties count half."""
    users, items = data.test["user"].to_numpy(), data.test["item"].to_numpy()
    bought, ranks = data.matrix(), np.zeros(len(users))
    for block in np.array_split(np.unique(users), 8):
        for user, row in zip(block, fitted.ranking(block), strict=True):
            at = np.flatnonzero(users == user)
            rivals = np.sort(np.delete(row, np.append(bought[user].indices, items[at])))
            below = sum(np.searchsorted(rivals, row[items[at]], side) for side in ("left", "right")) / 2
            ranks[at] = 1 - below / len(rivals)
    cold = bought.getnnz(axis=0)[items] <= COLD
    errors = (fitted.scores - data.test["score"].to_numpy()) ** 2
    return Result(ranks.mean(), ranks[cold].mean(), np.nanmean(errors) ** 0.5, np.nanmean(errors[cold]) ** 0.5)


def tuned(data: Split, model: Callable[..., Fitted], goal: str, grid: dict[str, list]) -> dict[str, Any]:
    inner = split(data.train.select("user", "item", "amount"))
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return min(choices, key=lambda choice: getattr(measure(inner, model(inner, **choice)), goal))


MODELS = {
    "Popularity": (popularity, "rank", {}),
    "BPR (implicit)": (
        bpr,
        "rank",
        {"factors": [64, 128], "regularization": [0.005, 0.02, 0.06], "learning_rate": [0.05]},
    ),
    "Score-weighted regression": (
        weighted,
        "rank",
        {"factors": [64, 128], "regularization": [100, 300, 1000], "alpha": [15, 45, 135]},
    ),
    "Explicit regression": (
        combined,
        "rmse",
        {"gamma": [0.0], "negatives": [0], "precision": [1.0, 5.0], "scale": [0.25, 1.0]},
    ),
    "Sidecart, default settings": (combined, "rank", {}),
}


def main(steam: str, lastfm: str, plot: str) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    sets = {"Steam": read_steam(steam), "Last.fm": read_lastfm(lastfm)}
    for axes, (name, rows) in zip(figure.subplots(1, 2), sets.items(), strict=True):
        data, table = split(rows), []
        for label, (model, goal, grid) in MODELS.items():
            settings = tuned(data, model, goal, grid) if grid else {}
            result = measure(data, model(data, **settings))
            table.append((label, *result, settings))
            if model is not combined:
                axes.plot(result.rank, result.rmse, "s", label=label)
        curve = [measure(data, combined(data, gamma=gamma)) for gamma in GAMMAS]
        axes.plot([point.rank for point in curve], [point.rmse for point in curve], "k.-", label="Sidecart, by gamma")
        for gamma, point in zip(GAMMAS, curve, strict=True):
            axes.annotate(f"{gamma:g}", (point.rank, point.rmse), xytext=(4, 3), textcoords="offset points", size=8)
        axes.set(title=name, xlabel="Mean percentile rank (lower is better)", ylabel="RMSE (lower is better)")
        print_table([name, "Rank", "Rank, cold", "RMSE", "RMSE, cold", "Chosen"], table)
    axes.legend()
    figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
