"""The universal item encoder, and graph attention over an item's complements."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sidecart.models.tables.layout import WIDTH

ID_BUCKETS, TOKEN_BUCKETS = 1 << 16, 1 << 15
NUMBERS, TEXT_WIDTH = 4, 64


class ItemInputs(NamedTuple):
    """A batch of descriptions. Hashes are bucket numbers, and 0 is absent."""

    id: Tensor  # (n, 1)
    category: Tensor  # (n, levels)
    words: Tensor  # (n, words)
    brand: Tensor  # (n, 1)
    numbers: Tensor  # (n, NUMBERS): price and rating, each with whether it is known.
    text: Tensor  # (n, TEXT_WIDTH): the sentence encoder's reading of the title, or zeros.
    pretrained: Tensor  # (n, any width): the extra embedding's vector, if there is one.


class ItemEncoder(nn.Module):
    """h = FNN(description). Token vectors start at zero, so one that was never trained says nothing."""

    def __init__(self, pretrained: int = 0) -> None:
        super().__init__()
        self.ids = nn.Parameter(torch.zeros(ID_BUCKETS, WIDTH))
        self.tokens = nn.Parameter(torch.zeros(TOKEN_BUCKETS, WIDTH))
        self.hidden = nn.Linear(4 * WIDTH + NUMBERS + TEXT_WIDTH + pretrained, 3 * WIDTH)
        self.out = nn.Linear(3 * WIDTH, WIDTH)

    def forward(self, items: ItemInputs) -> Tensor:
        bags = [
            functional.embedding_bag(buckets, table, mode="mean", padding_idx=0, sparse=True)
            for buckets, table in (
                (items.id, self.ids),
                (items.category, self.tokens),
                (items.words, self.tokens),
                (items.brand, self.tokens),
            )
        ]
        hidden = torch.tanh(self.hidden(torch.cat([*bags, items.numbers, items.text, items.pretrained], dim=1)))
        return functional.rms_norm(self.out(hidden) + bags[0], [WIDTH], eps=1e-5)


class GraphAttention(nn.Module):
    """z = W [h, sum of softmax(a(h, n)) n over h itself and its neighbours n].

    There is one z for an item as an anchor and another as a complement, so that a pair has a direction.
    """

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(WIDTH, WIDTH)
        self.out = nn.Linear(2 * WIDTH, 2 * WIDTH)

    def forward(self, own: Tensor, neighbours: Tensor, linked: Tensor) -> tuple[Tensor, Tensor]:
        """(n, WIDTH), (n, k, WIDTH), (n, k) -> source and target, both (n, WIDTH)"""
        around = torch.cat([own[:, None], neighbours], dim=1)
        match = functional.leaky_relu((around * self.query(own)[:, None]).sum(2) * WIDTH**-0.5, 0.2)
        attention = match.masked_fill(~functional.pad(linked, (1, 0), value=True), -torch.inf).softmax(dim=1)
        summary = (attention[:, :, None] * around).sum(1)
        source, target = (self.out(torch.cat([own, summary], dim=1)) * WIDTH**-0.5).chunk(2, dim=1)
        return source, target
