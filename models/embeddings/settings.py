"""The base of every model's settings."""

import math
from typing import ClassVar

from msgspec import Struct


class CheckedSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every number must be finite and positive, apart from those named here."""

    may_be_zero: ClassVar[tuple[str, ...]] = ("seed", "replay", "burn_in")
    shares: ClassVar[tuple[str, ...]] = ("popular", "dropout", "masked", "gamma")

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if isinstance(value, bool | str):
                continue
            if name in self.shares:
                valid, rule = 0 <= value <= 1, "from 0 to 1"
            elif name in self.may_be_zero:
                valid, rule = 0 <= value < math.inf, "zero or more"
            else:
                valid, rule = 0 < value < math.inf, "positive"
            if not valid:
                raise ValueError(f"{name} must be {rule}, not {value}")


class Bert4RecSettings(CheckedSettings, frozen=True, kw_only=True):
    """Here, apart from its model, so that reading it does not import torch."""

    dimensions: int = 64
    layers: int = 2
    heads: int = 2
    length: int = 50
    epochs: int = 30
    masked: float = 0.25
    dropout: float = 0.1
    negatives: int = 1024
    batch: int = 2048  # Items, not sequences.
    rate: float = 3e-3  # Adam's, for the network. Both rates fall linearly to zero over a fit.
    item_rate: float = 0.1
    update_epochs: int = 3
    memory: int = 1 << 14  # Old sequences kept for rehearsal.
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dimensions % self.heads or self.length < 2 or self.dropout == 1:
            raise ValueError("heads must divide dimensions, length must be 2 or more, and dropout below 1")
