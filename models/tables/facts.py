"""What the rules need to know of a catalogue record, as numbers."""

from typing import NamedTuple

from xxhash import xxh32_intdigest

from sidecart.models.shop import Product
from sidecart.models.tables.layout import ON_SALE, RETIRED, SOLD_OUT

FAMILY_LEVELS = 2


def key(field: str, text: str) -> int:
    """A positive 31-bit hash. Different fields give unrelated keys."""
    return xxh32_intdigest(f"{field}={text}".encode(errors="replace")) >> 1 or 1


class Facts(NamedTuple):
    status: int
    family: int
    product: int


def facts(item_id: str, product: Product | None) -> Facts:
    """`product` is None for an item that has been deleted."""
    if product is None:
        return Facts(RETIRED, 0, key("group", item_id))
    family = key("family", "\n".join(product.category[:FAMILY_LEVELS])) if product.category else 0
    return Facts(ON_SALE if product.in_stock else SOLD_OUT, family, key("group", product.parent_id or item_id))
