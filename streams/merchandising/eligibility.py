"""The rules that forbid, applied to the items of one list."""

from collections.abc import Iterable, Sequence
from math import inf

from sidecart.models.shop import Product, Scalar
from sidecart.streams.merchandising.matching import RuleSet


class Eligibility:
    """Blocks, filters, price bounds, caps and "one variant of a product". New and stored lists pass the same test."""

    def __init__(
        self,
        rules: RuleSet,
        anchors: Sequence[Product],
        audience: tuple[Scalar, ...],
        excluded: Iterable[Product] = (),
    ) -> None:
        self._rules, self._audience = rules, audience
        self._lowest, self._highest = 0.0, inf
        if rules.price_ratios and (dearest := max((anchor.price or 0 for anchor in anchors), default=0)):
            self._lowest, self._highest = dearest * rules.price_ratios[0], dearest * rules.price_ratios[1]
        self._taken = set(map(product_key, excluded))
        self._used: dict[object, int] = {}

    def affordable(self, product: Product) -> bool:
        return product.price is None or self._lowest <= product.price <= self._highest

    def allows(self, product: Product) -> bool:
        """All but the caps, which depend on the order in which items join."""
        return (
            product_key(product) not in self._taken
            and self.affordable(product)
            and self._rules.permits(product, self._audience)
        )

    def take(self, product: Product) -> bool:
        """If the item may join the list, count it in."""
        if not self.allows(product):
            return False
        quotas, used = self._rules.quotas(product), self._used
        for quota, most in quotas:
            if used.get(quota, 0) >= most:
                return False
        self._taken.add(product_key(product))
        for quota, _ in quotas:
            used[quota] = used.get(quota, 0) + 1
        return True


def product_key(product: Product) -> str:
    """The same for all the variants of one product."""
    return product.parent_id or product.item_id
