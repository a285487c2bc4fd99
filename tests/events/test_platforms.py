"""Each platform's exports, in its own columns and spellings. Every row is made up."""

import csv
import io

import pytest

from sidecart.models.shop import Order, Product, RefundFact
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import read_lines
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables import delimited
from tests.events.samples import T, clean, parsed

HOUR = 3_600_000


def catalogue(path, **settings):
    """By id. A worker must read back just what was read."""
    products = clean(path, **settings)
    assert [parsed(raw)[0] for raw, _ in read_lines([path], InputSettings(**settings))] == products
    return {product.item_id: product for product in products}


def on_sale(products):
    return [item_id for item_id, product in products.items() if product.in_stock]


def baskets(events):
    return [(event.user_id, event.fact.items) for event in events if isinstance(event.fact, Order)]


SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,Option2 Name,"
    "Option2 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,"
    "Cost per item,Image Src,Variant Image,Age (product.metafields.shop.age),Status\n",
    "URL handle,Title,Description,Vendor,Product category,Type,Tags,Published on online store,Option1 name,"
    "Option1 value,Option2 name,Option2 value,SKU,Inventory tracker,Inventory quantity,"
    "Continue selling when out of stock,Price,Cost per item,Product image URL,Variant image URL,"
    "Age (product.metafields.shop.age),Status\n",
]
SHOPIFY_ROWS = """\
boot,Boot,"<p>Warm,
dry</p>",Fell,,Footwear,"winter, sale",TRUE,Size,8,Colour,Tan,'0071,shopify,3,DENY,90.00,40,http://x/1.jpg,,12,Active
boot,,,,,,,,,9,,Tan,,shopify,0,DENY,95.00,40,http://x/2.jpg,http://x/9.jpg,,
boot,,,,,,,,,,,,,,,,,,http://x/3.jpg,,,
oil,Oil,,Fell,"Food, Beverages & Tobacco > Food Items",Oils,,TRUE,Title,Default Title,,,,,0,DENY,6.00,,,,,Active
tent,Tent,,Fell,Uncategorized,Camping,,TRUE,Title,Default Title,,,TENT,shopify,-2,CONTINUE,200,,,,,Active
hood,Hood,,Fell,,Hats,,TRUE,Size,S,,,HOOD-S,shopify,5,DENY,9,,,,,Draft
hood,,,,,,,,,M,,,HOOD-M,shopify,5,DENY,9,,,,,
map,Map,,Fell,,Books,,FALSE,Title,Default Title,,,MAP,shopify,5,DENY,9,,,,,Active
"""
SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Paid at,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,\
Billing Name,Notes,Cancelled at,Vendor,Id
#1004,c@example.com,expired,,5,2026-01-03 19:00:00 -0500,1,Tent,200,TENT,,,,Fell,904
#1004,c@example.com,,,,2026-01-03 19:00:00 -0500,1,Oil,6,,,,,Fell,
#1003,,pending,,5,2025-12-31 21:00:00 -0500,1,Oil,6.00,,,,,Fell,903
#1002,b@example.com,refunded,,5,2025-12-31 20:00:00 -0500,1,Tip,2.00,,Bo,,,,902
#1002,,,,,,1,Tent,200,TENT,,,,Fell,
#1001,a@example.com,paid,,6,2025-12-31 19:00:00 -0500,2,Boot - 8 / Tan,90,'0071,Al,"Ring twice,
then ""knock"" ",,Fell,901
#1001,a@example.com,,,,2025-12-31 19:00:00 -0500,1,Boot - 9 / Tan,95,,,,,Fell,
"""


@pytest.mark.parametrize("header", SHOPIFY_HEADERS, ids=["older", "newer"])
@pytest.mark.parametrize("item_key", [None, "sku"])
def test_shopify_products(saved, header, item_key):
    products = catalogue(saved(header + SHOPIFY_ROWS), item_key=item_key)
    assert list(products) == ["0071", "Boot - 9 / Tan", "Oil", "TENT", "HOOD-S", "HOOD-M", "MAP"]
    assert on_sale(products) == ["0071", "Oil", "TENT"]
    attributes = {"size": 9, "colour": "Tan", "tags": ["winter", "sale"], "age_product_metafields_shop_age": 12}
    assert products["Boot - 9 / Tan"] == Product(
        *("Boot - 9 / Tan", "Boot", ("Footwear",), "Fell", 95.0, None, False, "boot", attributes),
        image_url="http://x/9.jpg",
        url="/products/boot",
    )
    assert products["0071"].image_url == "http://x/1.jpg"
    assert products["Oil"].categories == (("Food, Beverages & Tobacco", "Food Items"), ("Oils",))
    assert products["TENT"].categories == (("Camping",),)


def test_a_shopify_export_that_was_sorted_and_is_read_in_many_chunks_gives_the_same_items(saved, monkeypatch):
    expected = catalogue(saved(SHOPIFY_HEADERS[0] + SHOPIFY_ROWS))
    csv.writer(backwards := io.StringIO()).writerows(list(csv.reader(io.StringIO(SHOPIFY_ROWS)))[::-1])
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1)
    assert catalogue(saved(SHOPIFY_HEADERS[0] + backwards.getvalue())) == expected


def test_sizes_that_share_a_sku_are_in_stock_while_any_is(saved):
    table = "Handle,Title,Option1 Value,Variant SKU,Variant Inventory Qty\nh,Hat,S,HAT,2\nh,,M,HAT,0\n"
    assert on_sale(catalogue(saved(table))) == ["HAT"]


def test_shopify_orders_name_their_items_as_the_products_do(saved):
    assert clean(saved(SHOPIFY_ORDERS)) == [
        Event("a@example.com", Order(T, "#1001", ("0071", "Boot - 9 / Tan"), (2.0, 1.0), (90.0, 95.0))),
        Event("b@example.com", Order(T + HOUR, "#1002", ("TENT",), (1.0,), (200.0,))),
        Event("b@example.com", RefundFact(T + HOUR, "", "#1002", ())),
        Event("guest-#1003", Order(T + 2 * HOUR, "#1003", ("Oil",), (1.0,), (6.0,))),
    ]


def test_names_too_long_for_an_id_stay_distinct_and_still_match(saved):
    name = "é" * 100
    products = saved(f"Handle,Title,Option1 Value,Variant Price\nh,{name},S,1\nh,,M,1\n", "products.csv")
    orders = saved(f"Name,Email,Created at,Lineitem name\n#1,a,2026-01-01,{name} - S\n#1,a,2026-01-01,{name} - M\n")
    assert baskets(clean(orders)) == [("a", tuple(catalogue(products)))]
    assert len(catalogue(products)) == 2


WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,"Visibility in catalog",Description,"Date sale price starts","Date sale price ends",\
"In stock?",Stock,"Sale price","Regular price",Categories,Images,Parent,"Attribute 1 name","Attribute 1 value(s)",\
"Attribute 2 name","Attribute 2 value(s)","Download 1 URL"
21,variation,,"Rug - Grey",1,visible,,,,backorder,'-2,,30,,,id:20,Colour,Grey,,,
20,variable,,Rug,1,visible,Soft,,,1,,,,"Sale, Home, Home > Rugs\\, mats","http://x/a.jpg, http://x/b.jpg",,Colour,\
"Grey, Red",Region,"north, south",
22,variation,rug-red,"Rug - Red",1,visible,,,,0,0,,30,,http://x/r.jpg,id:20,Colour,Red,,,
30,variable,20,Lamp,1,hidden,,,,1,,,,Home > Lamps,,,,,,,
31,variation,lamp-l,Lamp - L,1,visible,,,,1,,,9,,,20,,,,,
40,"simple, downloadable",song,Song,1,search,,"2020-01-01 0:00:00",,1,,1,2,Uncategorized,,,,,,,http://x/paid.mp3
41,simple,vase,Vase,1,visible,,,"2020-01-01 23:59:59",1,,5,8,Home,,,,,,,
42,simple,pot,Pot,'-1,visible,,,,1,,,8,Home,,,,,,,
43,simple,pan,Pan,2,visible,,,,1,,,8,Home,,,,,,,
"""


def test_woocommerce_products(saved):
    products = catalogue(saved(WOOCOMMERCE))
    assert on_sale(products) == ["21", "20", "40", "41"]
    parents = {item_id: product.parent_id for item_id, product in products.items() if product.parent_id}
    assert parents == {"21": "20", "22": "20", "31": "30"}
    attributes = {"type": "variation", "colour": "Grey", "region": ["north", "south"], "stock": -2}
    assert products["21"] == Product(
        *("21", "Rug - Grey", ("Home", "Rugs, mats"), None, 30.0, None, True, "20", attributes, (("Sale",),)),
        image_url="http://x/a.jpg",
        url="/?p=20",
    )
    assert (products["40"].price, products["41"].price, products["22"].image_url) == (1, 8, "http://x/r.jpg")
    assert (products["40"].category, "paid" in str(products["40"])) == ((), False)


def test_woocommerce_by_sku_names_what_has_none(saved):
    products = catalogue(saved(WOOCOMMERCE), item_key="sku")
    assert [products[item].parent_id for item in ("Rug - Grey", "rug-red", "lamp-l")] == ["Rug", "Rug", "20"]


def test_woocommerce_orders_that_never_happened_are_none_and_guests_are_apart(saved):
    statuses = ["wc-completed", "On hold", "Pending payment", "pending", "wc-failed", "checkout-draft", "wc-cancelled"]
    rows = "".join(f"{n},{status},2026-01-01 0{n}:00,0,20,{21 * n},1\n" for n, status in enumerate(statuses))
    events = clean(saved("Order Number,Order Status,Order Date,Customer User ID,Product Id,Variation Id,Qty\n" + rows))
    assert baskets(events) == [("guest-0", ("20",)), ("guest-1", ("21",)), ("guest-6", ("126",))]
    assert events[-1] == Event("guest-6", RefundFact(T + 6 * HOUR, "", "6", ()))


MAGENTO = """\
sku,store_view_code,product_type,categories,name,product_online,visibility,price,special_price,special_price_to_date,\
url_key,base_image,additional_attributes,qty,is_in_stock,manage_stock,use_config_manage_stock,configurable_variations
CAP-S,,simple,,Cap S,1,Not Visible Individually,10,8,,cap-s,,"size=S",4,1,0,1,
CAP,de,configurable,,Kappe,2,,,,,,,,,,,,
CAP,,configurable,"Shop,Shop/New,Shop/Men/Caps\\/Hats",Cap,1,"Catalog, Search",10,,,cap,/c/a/cap.jpg,\
"climate=Cool|Mild,care=wash, dry,cost=3,manufacturer=Fell",0,1,0,1,"sku=CAP-S,size=S|sku=CAP-M,size=M"
CAP-M,,simple,,Cap M,1,Not Visible Individually,10,8,1/2/20,cap-m,,size=M,0,0,0,1,
OLD,,configurable,Shop/Men,Old,2.00E+00,"Catalog, Search",5,,,,,,0,1,0,1,"sku=OLD-S,size=S|sku=OLD-M,size=M"
OLD-S,,simple,Shop/Men,Old S,1,Not Visible Individually,5,,,,,,4,1,0,1,
OLD-M,,simple,Shop/Men,Old M,1,Catalog,5,,,,,,4,1,0,1,
PART,,simple,Shop/Men,Part,1,Not Visible Individually,5,,,,,,4,1,0,1,
EBOOK,,virtual,Shop,E-book,1,Catalog,5,,,,no_selection,,0,0,0,0,
BAG,de,simple,Shop/Bags,Tasche,1,Catalog,5,,,,,,1,1,0,1,
BAG,fr,simple,Shop/Bags,Sac,1,Catalog,5,,,,,,1,1,0,1,
"""


def test_magento_products(saved):
    products = catalogue(saved(MAGENTO))
    assert on_sale(products) == ["CAP-S", "CAP", "OLD-M", "EBOOK", "BAG"]
    attributes = {"size": "S", "climate": ["Cool", "Mild"], "care": "wash, dry", "product_type": "simple", "qty": 4}
    attributes["manufacturer"] = "Fell"
    assert products["CAP-S"] == Product(
        *("CAP-S", "Cap S", ("Men", "Caps/Hats"), "Fell", 8.0, None, True, "CAP", attributes, (("New",),)),
        image_url="/media/catalog/product/c/a/cap.jpg",
        url="/cap.html",
    )
    assert (products["CAP"].title, products["BAG"].title, products["CAP-M"].price) == ("Cap", "Tasche", 10)
    assert (products["EBOOK"].category, products["EBOOK"].image_url) == ((), None)


def test_magento_orders_in_two_tables_count_a_configurable_line_once(saved):
    orders = "entity_id,increment_id,status,customer_id,created_at\n"
    orders += "1,000051,closed,7,2026-01-01 00:00:00\n2,000052,pending_payment,7,2026-01-02 00:00:00\n"
    lines = "item_id,order_id,parent_item_id,product_id,sku,name,qty_ordered,price\n"
    lines += "1,1,NULL,5,CAP-S,Cap,2.0000,8\n2,1,1,6,CAP-S,Cap S,2.0000,0\n3,2,NULL,9,BAG,Bag,1,5\n"
    assert clean(saved(lines), saved(orders, "orders.csv")) == [
        Event("7", Order(T, "1", ("CAP-S",), (2.0,), (8.0,))),
        Event("7", RefundFact(T, "", "1", ())),
    ]


def test_square_library(saved):
    library = """\
Token,Item Name,Variation Name,SKU,Categories,Reporting Category,Square Online Item Visibility,Price,Archived,\
Sellable,Contains Alcohol,Default Unit Cost,Current Quantity High St,Current Quantity Quay
A1,Cider,Pint,,"Drinks > Cider, Local",Bar,visible,4.50,N,Y,Y,1.10,0,6
A2,Cider,Keg,KEG,,,,80.00,N,N,,20,3,
A3,Pie,Regular,,,Food,visible,variable,N,Y,N,,,
A4,Bun,Regular,BUN,Food,Food,visible,2.00,N,Y,N,,0,
A5,Tart,Regular,TART,Food,Food,visible,2.00,Y,Y,N,,,
"""
    products = catalogue(saved(library))
    assert (list(products), on_sale(products)) == (
        ["Cider - Pint", "KEG", "Pie", "BUN", "TART"],
        ["Cider - Pint", "Pie"],
    )
    keg = products["KEG"]
    assert (keg.categories, keg.parent_id) == ((("Drinks", "Cider"), ("Local",), ("Bar",)), "Cider")
    assert (keg.attributes, products["Pie"].price) == ({"token": "A2", "contains_alcohol": "Y"}, None)


def test_square_sales_have_zones_line_totals_and_refunds_with_numbers_of_their_own(saved):
    sales = """\
Date,Time,Time Zone,Category,Item,Qty,Price Point Name,SKU,Gross Sales,Net Sales,Transaction ID,Event Type,Customer ID
2025-12-31,16:00:00,Pacific Time (US & Canada),Bar,Cider,2.0,Pint,,$9.00,$8.00,t1,Payment,K
2025-12-31,16:00:00,Pacific Time (US & Canada),None,Custom Amount,1.0,,,$1.00,$1.00,t1,Payment,K
2026-01-01,10:00:00,Tokyo,Food,Pie,1.0,Regular,,"$1,000.00","$1,000.00",t2,Payment,
2026-01-01,02:00:00,London,Food,Pie,-1.0,Regular,,-$3.00,-$3.00,t2,Refund,
2026-01-01,03:00:00,London,Bar,Cider,-1.0,Pint,,-$4.00,-$4.00,t9,Refund,K
"""
    assert clean(saved(sales)) == [
        Event("K", Order(T, "t1", ("Cider - Pint",), (2.0,), (4.0,))),
        Event("guest-t2", Order(T + HOUR, "t2", ("Pie",), (1.0,), (1000.0,))),
        Event("guest-t2", RefundFact(T + 2 * HOUR, "", "t2", ("Pie",))),
        Event("K", RefundFact(T + 3 * HOUR, "", "", ("Cider - Pint",))),
    ]


MERCHANT = {
    "id": ["k-1", "k-2", "k-3"],
    "title": ["Kite", "Kite, red", "Jam"],
    "link": ["http://x/k", "http://x/k?c=red", ""],
    "image_link": ["http://x/k.jpg", "", ""],
    "availability": ["in_stock", "out of stock", "preorder"],
    "price": ["12.00 EUR", "12.00 EUR", "3.00 EUR"],
    "sale_price": ["9.00 EUR", "9.00 EUR", ""],
    "sale_price_effective_date": [
        "2020-01-01T00:00-0800/2999-01-01T00:00-0800",
        "2020-01-01T00:00Z/2020-02-01T00:00Z",
        "",
    ],
    "item_group_id": ["k", "k", ""],
    "product_type": ["Toys > Kites", "", ""],
    "google_product_category": ["1239", "", "Food, Beverages & Tobacco > Food Items"],
    "gtin": ["0012", "0029", ""],
}


@pytest.mark.parametrize("item_key", [None, "sku", "product_id"])
@pytest.mark.parametrize("form", ["tsv", "xml"])
def test_a_merchant_feed(saved, form, item_key):
    rows = list(zip(*MERCHANT.values(), strict=True))
    text = "\n".join(map("\t".join, [MERCHANT, *rows]))
    if form == "xml":
        cells = (zip(MERCHANT, row, strict=True) for row in rows)
        items = ("".join(f"<g:{name}>{value.replace('&', '&amp;')}</g:{name}>" for name, value in row) for row in cells)
        text = "".join(f"<item>{item}</item>" for item in items)
        text = f'<rss xmlns:g="http://base.google.com/ns/1.0"><channel><title>Shop</title>{text}</channel></rss>'
    products = catalogue(saved(text, f"feed.{form}"), item_key=item_key)
    assert products["k-1"] == Product(
        *("k-1", "Kite", ("Toys", "Kites"), None, 9.0, None, True, "k", {"gtin": "0012"}, (("1239",),)),
        image_url="http://x/k.jpg",
        url="http://x/k",
    )
    assert (on_sale(products), products["k-2"].price) == (["k-1", "k-3"], 12)
    assert products["k-3"].category == ("Food, Beverages & Tobacco", "Food Items")
