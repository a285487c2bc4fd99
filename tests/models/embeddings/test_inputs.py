"""What `Embedding` makes of the shapes in which people hold their baskets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sidecart.models.embeddings.embedding import Embedding

BASKETS = [["pasta", "sauce", "basil"], ["tea", "milk"]] * 20
LINES = {
    "order_id": [str(n) for n, basket in enumerate(BASKETS) for _ in basket],
    "item_id": [item for basket in BASKETS for item in basket],
}


def padded(filler):
    return [basket + [filler] * (3 - len(basket)) for basket in BASKETS]


@pytest.mark.parametrize(
    "baskets",
    [
        padded(""),
        padded(None),
        padded(float("nan")),
        np.array(padded("")),
        pl.DataFrame(LINES).group_by("order_id", maintain_order=True).agg("item_id")["item_id"],
        pd.DataFrame(LINES).groupby("order_id", sort=False)["item_id"].agg(list),
    ],
)
def test_padded_or_grouped_baskets_give_the_model_that_plain_lists_do(baskets, tmp_path):
    Embedding(dimensions=3).fit(baskets).save(tmp_path)
    model, plain = Embedding.load(tmp_path), Embedding(dimensions=3).fit(BASKETS)
    assert model.items == plain.items == ["pasta", "sauce", "basil", "tea", "milk"]
    assert model.nearest("tea") == plain.nearest("tea")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (pl.DataFrame(LINES), "not a data frame"),
        (pd.DataFrame(LINES), "not a data frame"),
        (pl.DataFrame(LINES).partition_by("order_id"), "not a data frame"),
        (pl.DataFrame(LINES).group_by("order_id"), "ids are strings|not a GroupBy"),
        (pl.DataFrame(LINES).to_dicts(), "not a dict"),
        (LINES, "not a dict"),
        (pl.DataFrame(LINES)["item_id"], "not the string"),
    ],
)
def test_a_table_of_order_lines_is_refused_rather_than_read_as_baskets(given, cause):
    with pytest.raises(ValueError, match=cause):
        Embedding().fit(given)
