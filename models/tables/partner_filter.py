"""Each group's Bloom filter of the groups that go with it.

A shortlist holds only a group's best partners, and looking up a link waits on memory. The filter rules out most of a
shopper's own items at once, and never one that goes with the group.
"""

import numpy as np

from sidecart.models.arithmetic import scatter
from sidecart.models.compiled import inlined


@inlined
def add_partner(bits: np.ndarray, group: int) -> None:
    bits[scatter(group) >> 3 & len(bits) - 1] |= 1 << (scatter(group) & 7)


@inlined
def may_have_partner(bits: np.ndarray, group: int) -> int:
    """1 or 0."""
    return bits[scatter(group) >> 3 & len(bits) - 1] >> (scatter(group) & 7) & 1
