"""The user encoder. ranking/encoder.py serves it.

A Transformer sums up a shopper's profile and latest orders. The visit, which is the cart and the latest views, is added
after that, so a click costs two small layers and not the Transformer.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sidecart.models.settings import ModelSettings
from sidecart.models.tables.layout import ENCODER, HEADS, PROFILE_BUCKETS, TOKENS, WIDTH

_CROP_KEEPS, _REORDERS = 0.7, 0.3


class Users(NamedTuple):
    orders: Tensor  # (n, TOKENS - 1, WIDTH): the mean of each order's item encodings, newest first.
    lengths: Tensor  # (n,): how many of those there are.
    profile: Tensor  # (n, PROFILE_BUCKETS): counts.


def _norm(tokens: Tensor) -> Tensor:
    return functional.rms_norm(tokens, [WIDTH], eps=1e-5)


class UserEncoder(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.attends = settings.personal != "average"
        self.reads_orders, self.reads_profile = (name in settings.user_features for name in ("purchases", "profile"))
        self.positions = nn.Parameter(0.1 * torch.randn(TOKENS, WIDTH) * self.attends, requires_grad=self.attends)
        self.profile = nn.Parameter(torch.zeros(PROFILE_BUCKETS, WIDTH))
        self.attention, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.head, self.visit = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.visit.requires_grad_("visit" in settings.user_features)
        with torch.no_grad():
            self.head.weight *= 0.1
            for parameter in (self.head.bias, *self.visit.parameters()):
                parameter.zero_()
        # Which of the head's two outputs are in use. Projection has the user only add to a score, not weigh it.
        weighs, adds = settings.personal in ("average", "transformer"), settings.personal != "none"
        self.gate: Tensor
        self.register_buffer("gate", torch.tensor([weighs, adds]).float().repeat_interleave(WIDTH), persistent=False)

    def summary(self, users: Users) -> Tensor:
        first = (users.profile @ self.profile * self.reads_profile)[:, None]
        tokens = torch.cat([first, users.orders], dim=1) + self.positions
        present = torch.arange(TOKENS, device=tokens.device) <= users.lengths[:, None] * self.reads_orders
        if self.attends:
            query, key, value = self.attention(_norm(tokens)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(query, key, value, present[:, None, None])
            tokens = tokens + self.merge(mixed.transpose(1, 2).flatten(2))
            tokens = tokens + self.narrow(self.widen(_norm(tokens)).relu())
        return _norm((tokens * present[:, :, None]).sum(1))

    def forward(self, users: Users, user: Tensor, visits: Tensor) -> tuple[Tensor, Tensor]:
        """For each visit, the square of the user vector u, which weighs each axis of a distance; and the taste.

        `user` says which of the users made each visit.
        """
        offset, taste = (self.head(self.summary(users)[user] + self.visit(visits)) * self.gate).chunk(2, dim=1)
        return (1 + offset) ** 2, taste

    @torch.no_grad()
    def export(self) -> np.ndarray:
        weights = np.zeros((), ENCODER)
        weights["attends"], weights["reads_orders"] = self.attends, self.reads_orders
        weights["positions"], weights["profile"] = self.positions.cpu(), self.profile.cpu()
        for name in ("attention", "merge", "widen", "narrow", "head", "visit"):
            layer = getattr(self, name)
            weights[name] = torch.cat([layer.weight.T, layer.bias[None]]).cpu()
        weights["head"] *= self.gate.cpu().numpy()
        return weights


def augment(users: Users, rng: np.random.Generator) -> Users:
    """Each history cropped to a random stretch, with a random span of that shuffled."""
    lengths = users.lengths.cpu().numpy()
    kept = np.ceil(_CROP_KEEPS * lengths).astype(np.int64)
    span = np.ceil(_REORDERS * kept).astype(np.int64)
    crop, start = rng.integers(lengths - kept + 1)[:, None], rng.integers(kept - span + 1)[:, None]
    places = np.arange(TOKENS - 1)
    inside = (places >= start) & (places < start + span[:, None])
    order = np.where(inside, start + rng.random(inside.shape) * span[:, None], places).argsort(axis=1)
    taken = torch.as_tensor(np.minimum(order + crop, TOKENS - 2), device=users.orders.device)
    return Users(users.orders.take_along_dim(taken[:, :, None], dim=1), users.lengths.new_tensor(kept), users.profile)
