"""BERT4Rec on Amazon Beauty, ranking the whole catalogue: python -m bench.embeddings.bert4rec BEAUTY.txt.gz [validate]

Each user's last item is held out. `validate` drops that item altogether and holds out the one before, which is how
the settings were chosen.
"""

import sys

import numpy as np
import polars as pl

from bench.report import print_table, seconds
from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.metrics import ndcg

RECIPE = {"epochs": 40}


def main(path: str, validate: str = "") -> None:
    rows = pl.read_csv(path, separator=" ", has_header=False, new_columns=["user", "item"], infer_schema=False)
    users = [
        items[: -1 if validate else None]
        for items in rows.group_by("user", maintain_order=True).agg("item")["item"].to_list()
    ]
    histories, model = [items[:-1] for items in users], Embedding("bert4rec", **RECIPE)
    took = seconds(model.fit, histories)
    lists = zip(users, model.next_items(histories, 10), strict=True)
    gains = np.array([ndcg(found, {items[-1]}, 10) for items, found in lists])
    result = [np.mean(gains > 0), gains.mean(), round(took)]
    print_table(["HR@10", "NDCG@10", "Training, s"], [result], places=4)


if __name__ == "__main__":
    main(*sys.argv[1:])
