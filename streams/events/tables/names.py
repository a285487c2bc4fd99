"""Column names: how they are compared, and those that tables usually have whoever exported them.

A list of names is one string with commas between them. The first name that a table has is taken.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from sidecart.streams.events import limits

# A column with a longer text does not become an attribute, so that every item fits in a record.
ATTRIBUTE_BYTES = limits.RECORD_BYTES // (2 * limits.ATTRIBUTES)
UNIT = r"(?i)[(\[](?!s\)).*[)\]]|[ _](utc|ms|usd|eur|gbp|cad|aud|chf|jpy|inr|brl)$"

PRODUCT_IDS = (
    "product id, item id, lineitem product id, product no, product number, item no, item number, article id, asin"
)
SKUS = (
    "sku, variant sku, lineitem sku, product sku, item sku, sku id, stock code, product code, item code, upc, ean, "
    "gtin, barcode"
)
OTHER_ITEM_IDS = "variant id, item, product, article, handle, aid"
CATEGORY_LEVELS = (
    "department, main category, category 1, category level 1, category l1",
    "category, categories, category path, category code, product category, item category, category name, "
    "product category name, product categories, aisle",
    "subcategory, category 2, category level 2, category l2, item category 2, product type",
    "category 3, category level 3, category l3, item category 3",
    "category 4, category level 4, category l4, item category 4",
)
LESSER_CATEGORIES = "google product category, category id"  # A catalogue's category where it has none of its own.
ITEM_TITLES = "lineitem name, product name, item name, product title, item title, item description"
BRANDS = "brand, brands, item brand, product brand, brand name, vendor, manufacturer"
CUSTOMER_IDS = (
    "user id, customer id, customer user id, shopper id, household id, household key, buyer id, member id, "
    "member number, customer no, customer number"
)
EVENT_NAMES = {
    "user_id": f"{CUSTOMER_IDS}, user, email, customer email, buyer email, billing email, email billing, customer",
    "anonymous_id": "anonymous id, visitor id, user pseudo id, client id, visitor",
    "session_id": "session id, user session, session, visit id",
    "order_id": "order id, order number, order no, invoice, invoice no, invoice id, invoice number, transaction id, "
    "transaction no, basket id, basket no, receipt id, bill no, amazon order id, order, transaction, basket",
    "type": "event type, event name, event, action, action type, behavior, behaviour, behavior type, "
    "interaction type, type",
    "event_id": "event id, message id",
    "ts": "ts, timestamp, event time, event timestamp, datetime, order date, invoice date, order time, ordered at, "
    "order timestamp, order purchase timestamp, purchase date, purchased at, transaction timestamp, transaction date, "
    "transaction dt, t dat, transaction time, sale date, created at, date created, paid at, event date, date, time",
    "clock": "time, transaction time, order time",
    "quantity": "quantity, qty, lineitem quantity, item quantity, product qty, quantity ordered, quantity purchased, "
    "order quantity, qty ordered, units",
    "price": "unit price, price, price each, price per unit, lineitem price, item price, product price, item cost, "
    "sale price, sales price",
    "line_total": "line total, row total, line amount, item total, extended price, net sales, gross sales, sales, "
    "sales value, sales amount, revenue, total price",
    "value": "value, rating",
    "signal": "signal",
    "dwell": "dwell, dwell time, dwell seconds",
    "rec_id": "rec id",
    "status": "financial status, order status, status",
    "cancelled": "cancelled at, canceled at",
    "title": f"title, {ITEM_TITLES}, description",
    "brand": BRANDS,
}
TOTALS_BESIDE_A_QUANTITY = "total amount, amount, total"  # Without one, they may be a count or the order's total.
ITEM_LISTS = "items, products, skus, item ids, product ids, item list, product list"
NUMBERED_ITEMS = r"(item|product|sku)\d+|productitem\d+id"  # A column for each of an order's items.
STOCK_COUNTS = "quantity, qty"  # If they hold numbers. "500 g" is the size of the pack.
CATALOGUE_NAMES = {
    "title": "title, product name, item name, product title, name, description",
    "brand": BRANDS,
    "price": "price, variant price, unit price, regular price, retail price, list price",
    "sale_price": "sale price, special price",
    "rating": "rating, average rating, avg rating, stars",
    "in_stock": "in stock, is in stock, available, availability, stock status, stock, stock quantity, stock level, "
    "units in stock, quantity in stock, quantity on hand, on hand, inventory, inventory quantity, "
    "variant inventory qty",
    "parent_id": "parent id, parent, parent sku, item group id, group id, handle, url handle",
    "image_url": "image url, image link, image src, image, images, thumbnail",
    "url": "url, link, product url, product link",
}


@lru_cache(1 << 12)
def plain(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(1 << 10)
def attribute_name(column: str) -> str:
    """ "Age Limit" is `age_limit`."""
    return "_".join(re.findall(r"[^\W_]+", column.lower()))


@lru_cache(1 << 10)
def _listed(names: str) -> tuple[str, ...]:
    return tuple(map(plain, names.split(",")))


class Header:
    """Finds columns by name, with or without a unit: "Price (EUR)" and "price_usd" both answer to "price"."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._places: dict[str, int] = {}
        for place, name in enumerate(names):
            self._places.setdefault(plain(name), place)
        for place, name in enumerate(names):
            self._places.setdefault(plain(re.sub(UNIT, "", unicodedata.normalize("NFKC", name))), place)
        self._places.pop("", None)

    def exactly(self, name: str) -> int | None:
        """The column with this one name, which may have a comma in it."""
        return self._places.get(plain(name))

    def all(self, names: str) -> list[int]:
        return list(dict.fromkeys(self._places[name] for name in _listed(names) if name in self._places))

    def first(self, names: str) -> int | None:
        return next(iter(self.all(names)), None)

    def has_all(self, names: str) -> bool:
        return all(name in self._places for name in _listed(names))

    def matching(self, pattern: str) -> list[int]:
        """The columns whose plain names match a regular expression."""
        return [place for place, name in enumerate(self.names) if pattern and re.fullmatch(pattern, plain(name))]
