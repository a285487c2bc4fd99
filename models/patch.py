"""The form in which a model leaves the trainer."""

from typing import Any, NamedTuple

import numpy as np


class Patch(NamedTuple):
    """A whole model, or what changed since the patch before. Only the model knows what the tensors mean.

    Tensors are C-contiguous. Those whose name starts with `LEARNER_ONLY` are for resuming training: a recommender may
    be given the patch without them.
    """

    tensors: dict[str, np.ndarray]
    meta: dict[str, Any]  # JSON.
    whole: bool
    restates: bool = False  # It is whole, and equal to the version that it is applied to.


LEARNER_ONLY = "learner/"
