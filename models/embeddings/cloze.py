"""BERT4Rec's network, and the packing of short sequences into its rows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sidecart.models.embeddings.sequences import Sequences

_RECENCY = 1.0  # Taken off the first head's attention for each place between two items; the others look further.


class PackedBatch(NamedTuple):
    """Most sequences are short, so several share a row and attend only to themselves."""

    slots: Tensor  # Per item: its place in the flattened (rows, length) grid.
    ages: Tensor  # Per item: how many items follow it in its sequence.
    attention_mask: Tensor  # (rows, length, length): True where attention may not go.


def pack(sequences: Sequences) -> PackedBatch:
    lengths = sequences.lengths
    width, firsts, free = int(lengths.max()), [], 0
    for length in lengths.tolist():
        if free % width + length > width:
            free += -free % width
        firsts.append(free)
        free += length
    index = np.arange(len(sequences.items))
    slots = index + np.repeat(firsts - sequences.starts[:-1], lengths)
    owners = np.full((-(-free // width), width), -1)
    owners.flat[slots] = np.repeat(np.arange(len(lengths)), lengths)
    ages = np.repeat(sequences.starts[1:] - 1, lengths) - index
    return PackedBatch(*map(torch.from_numpy, (slots, ages, owners[:, :, None] != owners[:, None])))


def _layer(dimensions: int, heads: int) -> nn.Module:
    """Attention starts by copying what it sees, so a masked item is first guessed to be like those around it."""
    layer = nn.TransformerEncoderLayer(dimensions, heads, 2 * dimensions, 0, "gelu", batch_first=True, norm_first=True)
    nn.init.eye_(layer.self_attn.in_proj_weight[2 * dimensions :])
    nn.init.eye_(layer.self_attn.out_proj.weight)
    return layer


class Cloze(nn.Module):
    """A bidirectional Transformer that fills in masked items. The item vectors are the caller's."""

    def __init__(self, dimensions: int, layers: int, heads: int, length: int) -> None:
        super().__init__()
        self.heads = heads
        self.blank = nn.Parameter(0.02 * torch.randn(dimensions))
        self.ages = nn.Parameter(0.02 * torch.randn(length, dimensions))
        self.before, self.after = nn.LayerNorm(dimensions), nn.LayerNorm(dimensions)
        self.layers = nn.ModuleList(_layer(dimensions, heads) for _ in range(layers))

    def forward(self, items: Tensor, masked: Tensor, packed: PackedBatch, kept: Tensor | float = 1.0) -> Tensor:
        """(items, dimensions) -> (masked items, dimensions), a guess at each one's vector.

        `kept` is a dropout mask over `items`.
        """
        tokens = self.before(torch.where(masked[:, None], self.blank, items) + self.ages[packed.ages]) * kept
        rows, width, _ = packed.attention_mask.shape
        grid = tokens.new_zeros(rows * width, tokens.shape[1]).index_copy(0, packed.slots, tokens).view(rows, width, -1)
        apart = (torch.arange(width)[:, None] - torch.arange(width)).abs()
        slopes = _RECENCY * 0.25 ** torch.arange(self.heads)
        attention_mask = (
            (-slopes[:, None, None] * apart).masked_fill(packed.attention_mask[:, None], -torch.inf).flatten(0, 1)
        )
        for layer in self.layers:
            grid = layer(grid, attention_mask)
        return self.after(grid.flatten(0, 1)[packed.slots[masked]])
