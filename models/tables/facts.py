"""What the live catalogue may overrule in a model, as numbers."""

from typing import NamedTuple

from xxhash import xxh32_intdigest

from sidecart.models.shop import Product
from sidecart.models.tables.layout import ON_SALE, RETIRED, SOLD_OUT


def key(field: str, text: str) -> int:
    """A positive 31-bit hash. Different fields give unrelated keys."""
    return xxh32_intdigest(f"{field}={text}".encode(errors="replace")) >> 1 or 1


class Facts(NamedTuple):
    status: int
    product: int


def facts(item_id: str, entry: Product | None) -> Facts:
    """`entry` is None for an item that has been deleted."""
    if entry is None:
        return Facts(RETIRED, key("group", item_id))
    return Facts(ON_SALE if entry.in_stock else SOLD_OUT, key("group", entry.parent_id or item_id))
