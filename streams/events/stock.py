"""Stock updates: `item` events that have nothing but `in_stock`, `price` or both, and change only those."""

from msgspec.structs import replace

from sidecart.models.shop import Product


class StockUpdate(Product, frozen=True):
    """It is routed, counted and authorised like any catalogue entry. Whoever stores entries must use `updated`."""

    sets_stock: bool = False  # Otherwise `in_stock` was not given. A price that was not given is None.

    @classmethod
    def of(cls, item_id: str, in_stock: bool | None, price: float | None) -> "StockUpdate":
        return cls(item_id, price=price, in_stock=in_stock is not False, sets_stock=in_stock is not None)

    @property
    def given(self) -> tuple[bool | None, float | None]:
        """The stock and the price, with None for one that stays as it is."""
        return self.in_stock if self.sets_stock else None, self.price


class Retired(StockUpdate, frozen=True):
    """A deleted item. On Kafka it is a tombstone. A reader of files, which keeps every entry, sees it out of stock."""

    in_stock: bool = False
    sets_stock: bool = True


def updated(earlier: Product | None, later: Product) -> Product:
    """What is known of an item after an `item` event. Two updates with no entry before them make one update."""
    if earlier is None or not isinstance(later, StockUpdate):
        return later
    if isinstance(earlier, Retired):
        return earlier
    in_stock, price = later.given
    if in_stock is not None:
        earlier = replace(earlier, in_stock=in_stock)
        if isinstance(earlier, StockUpdate):
            earlier = replace(earlier, sets_stock=True)
    return earlier if price is None else replace(earlier, price=price)
