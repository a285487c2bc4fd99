"""From the model's tables to the network's tensors."""

from collections.abc import Sequence

import numpy as np
import torch

from sidecart.models.catalogue.catalogue import Catalogue
from sidecart.models.learning.baskets import Basket, draw_pairs, order_tokens, visit_tokens
from sidecart.models.learning.extra_embedding import ExtraEmbedding
from sidecart.models.network.items import ID_BUCKETS, TEXT_WIDTH, TOKEN_BUCKETS, ItemInputs
from sidecart.models.network.joint import NetworkBatch, Nodes
from sidecart.models.network.users import Users
from sidecart.models.tables.layout import PROFILE_BUCKETS
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records

_NEIGHBOURS = 6
_LINKED_SHOPPERS = 10  # With fewer, an item's neighbours are just the orders that it is trained to predict.
_PAIRS_EACH, _RANDOM_ITEMS = 4, 64
_ID_ORDERS = 3  # With fewer, an item that has a description is known by that alone.
_COLD_SHARE = 0.15  # Of items in training, shown with no id and no neighbours, as a new item will be.


class Batches:
    def __init__(
        self, model: Model, catalogue: Catalogue, text: Records, extra: ExtraEmbedding | None, device: torch.device
    ) -> None:
        self.extra = extra
        self.model, self.catalogue, self.text, self.device = model, catalogue, text, device

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(np.ascontiguousarray(array, np.int64 if array.dtype.kind == "i" else None)).to(
            self.device
        )

    def items(self, rows: np.ndarray, cold: np.ndarray | bool = False) -> ItemInputs:
        nodes, described = self.model.nodes.rows.take(rows), self.catalogue.descriptions.rows.take(rows)
        uses = self.model.settings.item_features

        def buckets(hashes: np.ndarray, count: int, used: bool) -> torch.Tensor:
            return self.tensor(np.where(hashes, 1 + hashes % (count - 1), 0).reshape(len(rows), -1) * used)

        types = nodes["type"].astype(np.int64) * (nodes["type"] != nodes["category"]) * 7919
        nameless = (nodes["has_content"] == 0) & (nodes["category"] == 0)
        ids = described["id"] * (nameless | ((nodes["orders"] >= _ID_ORDERS) & np.logical_not(cold)))
        price, rating = nodes["price"] * ("price" in uses), nodes["rating"] * ("rating" in uses)
        numbers = np.column_stack([np.log1p(price) / 2, price > 0, np.log1p(rating), rating > 0])
        text, given = np.zeros((len(rows), TEXT_WIDTH)), (rows < len(self.text)) & ("title" in uses)
        text[given] = self.text.rows[rows[given]]
        pretrained = self.extra.inputs(rows) if self.extra else np.zeros((len(rows), 0))
        return ItemInputs(
            buckets(ids, ID_BUCKETS, "id" in uses),
            buckets(np.column_stack([described["category"], types]), TOKEN_BUCKETS, "category" in uses),
            buckets(described["words"], TOKEN_BUCKETS, "title" in uses),
            buckets(nodes["brand"], TOKEN_BUCKETS, "brand" in uses),
            self.tensor(numbers.astype(np.float32)),
            self.tensor(text.astype(np.float32)),
            self.tensor((pretrained * np.logical_not(cold).reshape(-1, 1)).astype(np.float32)),
        )

    def neighbours(self, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The stored encodings of each item's best complements, and which of those places are filled."""
        neighbours = self.model.shortlists.rows["rows"][rows, :_NEIGHBOURS]
        neighbours[self.model.nodes.rows["shoppers"][rows] < _LINKED_SHOPPERS] = 0
        return self.tensor(self.model.vectors.rows["content"][neighbours]), self.tensor(neighbours > 0)

    def users(self, baskets: Sequence[Basket]) -> Users:
        profile = np.zeros((len(baskets), PROFILE_BUCKETS), np.float32)
        for counts, basket in zip(profile, baskets, strict=True):
            for bucket in basket.profile:
                counts[bucket] += 1
        return Users(*map(self.tensor, (*order_tokens(self.model.arrays(), baskets), profile)))

    def batch(self, baskets: Sequence[Basket], rng: np.random.Generator) -> NetworkBatch | None:
        """None if the baskets hold no complements."""
        pairs = draw_pairs(self.model.arrays(), baskets, _PAIRS_EACH, rng)
        user, anchor, complement = pairs.T
        if not len(user):
            return None
        anywhere = rng.integers(1, len(self.model.nodes), _RANDOM_ITEMS)
        rows, places = np.unique(np.concatenate([anchor, complement, anywhere]), return_inverse=True)
        orders, lines = self.model.nodes.rows["orders"][rows], max(int(self.model.shop.rows["lines"][0]), 1)
        draws = 2 * len(user) * orders / lines + _RANDOM_ITEMS / len(self.model.nodes)
        cold = rng.random(len(rows)) < _COLD_SHARE
        return NetworkBatch(
            self.users(baskets),
            Nodes(self.items(rows, cold), *self.neighbours(np.where(cold, 0, rows))),
            self.tensor(visit_tokens(self.model.arrays(), baskets, pairs, rng)),
            self.tensor(user),
            self.tensor(places[: len(user)]),
            self.tensor(places[len(user) : 2 * len(user)]),
            self.tensor(rng.integers(len(rows), size=len(user))),
            self.tensor(np.log(-np.expm1(-draws)).astype(np.float32)),
        )
