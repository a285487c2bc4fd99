"""The rules that forbid, applied to the items of one list."""

from collections.abc import Sequence
from math import inf

from sidecart.models.shop import Product, Scalar
from sidecart.streams.merchandising.matching import Terms


class Eligibility:
    """Blocks, filters, price bounds, caps and "one variant of a product". New and stored lists pass the same test."""

    def __init__(self, terms: Terms, anchors: Sequence[Product], audience: tuple[Scalar, ...]) -> None:
        self._terms, self._audience = terms, audience
        self._lowest, self._highest = 0.0, inf
        if terms.price_ratios and (dearest := max((anchor.price or 0 for anchor in anchors), default=0)):
            self._lowest, self._highest = dearest * terms.price_ratios[0], dearest * terms.price_ratios[1]
        self._taken: set[str] = set()
        self._used: dict[object, int] = {}

    def affordable(self, product: Product) -> bool:
        return product.price is None or self._lowest <= product.price <= self._highest

    def take(self, product: Product) -> bool:
        """If the item may join the list, count it in."""
        group, used = product.parent_id or product.item_id, self._used
        if group in self._taken or not self.affordable(product) or not self._terms.permits(product, self._audience):
            return False
        quotas = self._terms.quotas(product.category, product.other_categories)
        for quota, most in quotas:
            if used.get(quota, 0) >= most:
                return False
        self._taken.add(group)
        for quota, _ in quotas:
            used[quota] = used.get(quota, 0) + 1
        return True
