"""The three parts as one model, with one loss. The paper's equations were not to hand: this is a reconstruction.

L = L_graph + L_rank + contrastive * L_con

L_graph  the margin loss max(0, eps - y (lam - |s_q - t_c|^2)), y = 1 for a complement and -1 for a random item
L_rank   softmax over the batch's items of the Hadamard score, -|u * s_q - u * t_c|^2 / T + taste . t_c
L_con    InfoNCE between two cropped and reordered copies of each history
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sidecart.models.network.items import GraphAttention, ItemEncoder, ItemInputs
from sidecart.models.network.users import UserEncoder, Users, augment
from sidecart.models.settings import ModelSettings

_LAM, _EPS = 1.0, 0.5
RANK_TEMPERATURE, _CONTRAST_TEMPERATURE = 0.2, 0.2
_CONTRASTED = 48  # Histories in a batch.


class Nodes(NamedTuple):
    items: ItemInputs
    neighbours: Tensor  # (n, k, WIDTH): their encodings as last stored, so that a step costs only its own items.
    linked: Tensor  # (n, k)


class NetworkBatch(NamedTuple):
    users: Users
    nodes: Nodes  # Distinct. The anchors and the items after them are places in it.
    visits: Tensor  # (pairs, WIDTH): the mean encoding of the cart and the latest views.
    user: Tensor  # (pairs,)
    anchor: Tensor  # (pairs,)
    complement: Tensor  # (pairs,)
    random: Tensor  # (pairs,)
    log_odds: Tensor  # (n,): how much likelier than another each node was to be in the batch.


class Network(nn.Module):
    def __init__(self, settings: ModelSettings, pretrained: int = 0) -> None:
        super().__init__()
        self.items, self.graph, self.users = ItemEncoder(pretrained), GraphAttention(), UserEncoder(settings)
        self.contrastive = settings.contrastive if settings.personal == "transformer" else 0.0

    def rank_loss(self, batch: NetworkBatch) -> tuple[Tensor, Tensor, Tensor]:
        """With the source and target vectors that it came from."""
        source, target = self.graph(self.items(batch.nodes.items), batch.nodes.neighbours, batch.nodes.linked)
        emphasis, taste = self.users(batch.users, batch.user, batch.visits)
        # The square is multiplied out, and its term in the anchor alone, which a softmax ignores, is dropped.
        weights = emphasis / RANK_TEMPERATURE
        query = torch.cat([2 * weights * source[batch.anchor] + taste, -weights], dim=1)
        scores = torch.addmm(-batch.log_odds, query, torch.cat([target, target**2], dim=1).T)
        return functional.cross_entropy(scores, batch.complement), source, target

    def loss(self, batch: NetworkBatch, rng: np.random.Generator) -> Tensor:
        loss, source, target = self.rank_loss(batch)
        for others, sign in ((batch.complement, 1), (batch.random, -1)):
            distance = ((source[batch.anchor] - target[others]) ** 2).sum(1)
            loss = loss + (_EPS - sign * (_LAM - distance)).relu().mean()
        if self.contrastive:
            some = Users(*(field[:_CONTRASTED] for field in batch.users))
            copies = Users(*map(torch.cat, zip(augment(some, rng), augment(some, rng), strict=True)))
            first, second = functional.normalize(self.users.summary(copies)).chunk(2)
            themselves = torch.arange(len(first), device=first.device)
            contrast = functional.cross_entropy(first @ second.T / _CONTRAST_TEMPERATURE, themselves, reduction="none")
            loss = loss + self.contrastive * (contrast * (some.lengths > 1)).mean()
        return loss
