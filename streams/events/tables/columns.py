"""Which column holds which field, and so what kind of table this is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.settings import EVERY_ROW, ITEM, InputSettings

# Usual names, without case, spaces or punctuation. The first that a table has is taken.
PRODUCT_IDS = "productid itemid lineitemproductid productno productnumber itemno itemnumber articleid asin"
SKUS = "sku variantsku lineitemsku productsku itemsku skuid stockcode productcode itemcode upc ean gtin barcode"
OTHER_ITEM_IDS = "variantid item product article handle"
CATEGORY_LEVELS = (
    "department maincategory category1 categorylevel1 categoryl1",
    "category categories categorypath categorycode productcategory itemcategory categoryname aisle",
    "subcategory category2 categorylevel2 categoryl2 itemcategory2 producttype",
    "category3 categorylevel3 categoryl3 itemcategory3",
    "category4 categorylevel4 categoryl4 itemcategory4",
)
EVENT_NAMES = {
    "user_id": "userid customerid customeruserid shopperid householdid buyerid memberid customerno customernumber user"
    " email customeremail buyeremail billingemail emailbilling customer",
    "anonymous_id": "anonymousid visitorid userpseudoid clientid visitor",
    "session_id": "sessionid usersession session visitid",
    "order_id": "orderid ordernumber orderno invoice invoiceno invoiceid invoicenumber transactionid basketid"
    " receiptid amazonorderid order transaction basket",
    "type": "eventtype eventname event action actiontype behavior behaviour behaviortype interactiontype type",
    "event_id": "eventid messageid",
    "ts": "ts timestamp eventtime eventtimestamp datetime orderdate invoicedate ordertime orderedat purchasedate"
    " purchasedat transactiontimestamp transactiondate transactiontime saledate createdat paidat eventdate date time",
    "clock": "time",
    "quantity": "quantity qty lineitemquantity itemquantity quantityordered quantitypurchased qtyordered units",
    "price": "unitprice price lineitemprice itemprice productprice itemcost",
    "value": "value rating",
    "signal": "signal",
    "dwell": "dwell dwelltime dwellseconds",
    "rec_id": "recid",
    "status": "financialstatus orderstatus status",
    "cancelled": "cancelledat canceledat",
    "title": "title lineitemname productname itemname producttitle itemtitle description",
    "brand": "brand itembrand productbrand brandname vendor manufacturer",
}
CATALOGUE_NAMES = {
    "title": "title productname itemname producttitle name description",
    "brand": EVENT_NAMES["brand"],
    "price": "price variantprice unitprice regularprice retailprice listprice",
    "rating": "rating averagerating avgrating stars",
    "in_stock": "instock isinstock available availability stockstatus stock stockquantity inventory inventoryquantity"
    " variantinventoryqty",
    "parent_id": "parentid parent parentsku itemgroupid groupid handle urlhandle",
}
UNIT = r"(?i)[(\[].*[)\]]|[ _](utc|ms|usd|eur|gbp|cad|aud|chf|jpy|inr|brl)$"
SHOPPER_FIELDS = ("user_id", "anonymous_id", "session_id", "order_id")
CATALOGUE_TIMES = ("createdat",)  # A table of items with any other time in it is more likely a log.


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def headerless(settings: InputSettings) -> bool:
    return bool(settings.columns) and all(name.isdecimal() for name in settings.columns.values())


@dataclass
class Layout:
    header: Sequence[str]
    places: dict[str, int]  # Field -> column.
    categories: list[int]  # Broad to narrow.
    missing: list[str]  # Mapped names that the header lacks.
    row_type: str | None = None  # None where a column gives it.

    @property
    def is_catalogue(self) -> bool:
        return self.row_type == ITEM

    @property
    def used(self) -> list[int]:
        return sorted({*self.places.values(), *self.categories})

    def name(self, field: str) -> str:
        """What to call a field in a message."""
        return f"`{self.header[self.places[field]] if field in self.places else field}`"

    def __str__(self) -> str:
        places = [*self.places.items(), *(("category", place) for place in self.categories)]
        return ", ".join(f"{field}={self.header[place]}" for field, place in places)


def recognise(header: Sequence[str], settings: InputSettings) -> Layout:
    """As much as can be made of these names, which may be nothing."""
    events = _match(header, settings, EVENT_NAMES, PRODUCT_IDS)
    given = settings.types.get(EVERY_ROW)
    if given != ITEM and any(field in events.places for field in SHOPPER_FIELDS):
        return events
    catalogue = _match(header, settings, CATALOGUE_NAMES, f"{PRODUCT_IDS} id")
    timed = "ts" in events.places and plain(header[events.places["ts"]]) not in CATALOGUE_TIMES
    describes = catalogue.categories or catalogue.places.keys() - {"item_id"}
    if given != ITEM and (timed or not describes):
        return events
    catalogue.row_type = ITEM
    return catalogue


def settle(header: Sequence[str], settings: InputSettings) -> Layout:
    """The layout, or an error that says which flag would give what is missing."""
    layout = recognise(header, settings)
    places = layout.places

    def lack(what: str, remedy: str) -> SidecartError:
        absent = f" (there is no column {', '.join(layout.missing)})" if layout.missing else ""
        return SidecartError(f"no column gives {what}{absent}: use {remedy}. The columns are {repr(header)[:400]}")

    if "item_id" not in places:
        raise lack(f"the item's {settings.item_key or 'id'}", "--column item_id=NAME")
    if layout.is_catalogue:
        return layout
    if not any(field in places for field in SHOPPER_FIELDS):
        raise lack("the shopper or the order", "--column user_id=NAME or order_id=NAME, or --type item for a catalogue")
    if "ts" not in places and settings.time_format != "row-order":
        raise lack("the time", "--column ts=NAME, or --time-format row-order")
    if "type" not in places:
        implied = (
            "purchase" if {"order_id", "quantity"} & places.keys() else "engagement" if "value" in places else None
        )
        layout.row_type = settings.types.get(EVERY_ROW, implied)
        if layout.row_type is None:
            raise lack("the event type", "--column type=NAME, or say what every row is with --type view or purchase")
    return layout


def _match(header: Sequence[str], settings: InputSettings, usual: dict[str, str], product_ids: str) -> Layout:
    known = _index(header, headerless(settings))
    ids = {"product_id": product_ids, "sku": f"{SKUS} itemid", None: f"{product_ids} {SKUS} {OTHER_ITEM_IDS}"}
    usual = {"item_id": ids[settings.item_key], **usual}
    if "lineitemquantity" in known and "order_id" in usual:  # Shopify calls an order's number its name.
        usual["order_id"] += " name"
    if EVERY_ROW in settings.types and "type" in usual:
        usual["type"] = ""
    if settings.item_key == "sku" and "parent_id" in usual:
        usual["parent_id"] += " productid"

    layout = Layout(header, {}, [], [])
    for field, given in settings.columns.items():
        if field in usual or field == "category":
            names = given.split(",") if field == "category" and plain(given) not in known else [given]
            found = [known[plain(name)] for name in names if plain(name) in known]
            layout.missing += [repr(name) for name in names if name and plain(name) not in known]
            if field == "category":
                layout.categories = found
            elif found:
                layout.places[field] = found[0]
    for field, words in usual.items():
        free = {name: place for name, place in known.items() if place not in layout.used}
        # `--column FIELD=` turns a field off.
        if field not in layout.places and settings.columns.get(field) != "" and (found := _first(free, words)):
            layout.places[field] = found[0]
    if not layout.categories and settings.columns.get("category") != "":
        layout.categories = [place for level in CATEGORY_LEVELS for place in _first(known, level)]
    return layout


def _index(header: Sequence[str], by_number: bool) -> dict[str, int]:
    """Each name, also without its unit: "Price (EUR)", "price_usd"."""
    if by_number:
        return {str(place + 1): place for place in range(len(header))}
    known: dict[str, int] = {}
    for unit in ("$^", UNIT):
        for place, name in enumerate(header):
            known.setdefault(plain(re.sub(unit, "", unicodedata.normalize("NFKC", name))), place)
    known.pop("", None)
    return known


def _first(known: dict[str, int], names: str) -> list[int]:
    return [known[name] for name in names.split() if name in known][:1]
