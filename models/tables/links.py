"""Finds the link between two nodes.

Each node has a small hash table of its partners, inside one shared array. A partner can be in one bucket of it only.
`partners[slot]` names the partner and `links[slot]` holds the counts. counting/link_space.py hands the slots out.
"""

from typing import Any

from sidecart.models.arithmetic import scatter
from sidecart.models.compiled import inlined
from sidecart.models.intrinsics import BUCKET, find_in_bucket, prefetch
from sidecart.models.tables.layout import SIZE_CLASSES

MOST_SLOTS = BUCKET << (SIZE_CLASSES - 1)


@inlined
def bucket_of(node: Any, partner: int) -> int:
    return node.link_start + (scatter(partner) * BUCKET & max(node.link_slots - 1, 0))


@inlined
def slot_of(model: Any, node: Any, partner: int) -> int:
    """The link's slot, or slot 0, whose counts are all zero. `model` is `Arrays` or `Counts`."""
    return find_in_bucket(model.partners, bucket_of(node, partner), partner) * (partner != 0)


@inlined
def link_between(model: Any, row: int, partner: int) -> Any:
    return model.links[slot_of(model, model.nodes[row], partner)]


@inlined
def prefetch_bucket(model: Any, row: int, partner: int) -> None:
    """For a loop well ahead of `prefetch_link`, which has to read the bucket."""
    prefetch(model.partners, bucket_of(model.nodes[row], partner))


@inlined
def prefetch_link(model: Any, row: int, partner: int) -> None:
    """For a loop of its own ahead of the one that reads the links, so that their waits for memory overlap."""
    prefetch(model.links, slot_of(model, model.nodes[row], partner))
