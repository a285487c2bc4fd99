"""Each platform's exports, as data. To add one, describe it in the terms of `export` and list it at the end.

Patterns are regular expressions for plain column names: lower case, with no spaces or punctuation.
"""

from sidecart.streams.events.tables.export import (
    EMPTY,
    NO,
    YES,
    CatalogueExport,
    CategoryColumn,
    Naming,
    OrderExport,
    When,
)

ANY_ORDERS = OrderExport()
ANY_CATALOGUE = CatalogueExport(
    not_on_sale=(
        When("discontinued, is discontinued", is_=YES),
        When("archived, is archived, deleted, is deleted", is_=YES),
        When("active, is active, enabled, is enabled", is_=NO),
        When("published, is published, visible, is visible", is_=NO),
        When("status, product status", is_="draft archived inactive disabled discontinued deleted hidden unpublished"),
    ),
)

# Shopify has renamed its columns. Where two names are listed, the first is the older.
SHOPIFY_PRODUCTS = CatalogueExport(
    name="Shopify",
    marks=(
        *("Handle, Variant SKU", "Handle, Variant Price", "Handle, Option1 Value"),
        *("URL handle, SKU", "URL handle, Price", "URL handle, Option1 value"),
    ),
    item_ids="Variant SKU, SKU",
    naming=Naming("Option1 Value, Option2 Value, Option3 Value", no_option="Default Title"),
    columns={
        "title": "Title",
        "price": "Variant Price, Price",
        "in_stock": "Variant Inventory Qty, Inventory quantity",
        "parent_id": "Handle, URL handle",
        "image_url": "Variant Image, Variant image URL",
        "product_image": "Image Src, Product image URL",
        "url": "Handle, URL handle",
    },
    categories=(
        CategoryColumn("Product Category, Standardized Product Type, Standard Product Type, Category", several=False),
        CategoryColumn("Type, Custom Product Type, Product Type", several=False),
        CategoryColumn("Google Shopping / Google Product Category", several=False),
    ),
    not_on_sale=(When("Status", is_="draft archived unlisted"), When("Published, Published on online store", is_=NO)),
    always_in_stock=(
        When("Variant Inventory Tracker, Inventory tracker", is_=EMPTY),
        When("Variant Inventory Policy, Continue selling when out of stock", is_=f"continue {YES}"),
    ),
    first_row_is_product=True,
    url="/products/{}",
    named_attributes=(r"option(\d)name", r"option(\d)value"),
    private=r"bodyhtml|description|seo.*|image.*|costperitem|option\dlinkedto",
)
SHOPIFY_ORDERS = OrderExport(
    name="Shopify",
    marks=("Name, Lineitem quantity", "Name, Lineitem name"),
    naming=Naming(),
    columns={"order_id": "Name", "title": "Lineitem name", "type": ""},
    not_an_item=(When("Lineitem name", is_="tip", and_=When("Lineitem sku", is_=EMPTY)),),
)

WOOCOMMERCE_PRODUCTS = CatalogueExport(
    name="WooCommerce",
    marks=(
        "Visibility in catalog",
        "Visibility in catalogue",
        "Type, Regular price, Categories",
        "Type, In stock?, Parent",
    ),
    item_ids="ID, SKU",
    skus="SKU",
    naming=Naming(),
    columns={
        "title": "Name",
        "price": "Regular price",
        "sale_from": "Date sale price starts",
        "sale_until": "Date sale price ends",
        "parent_id": "Parent",
        "url": "ID",
    },
    categories=(CategoryColumn("Categories", several=True),),
    # Published is 1; a private product is 0, a draft -1, and one that awaits review 2.
    not_on_sale=(
        When("Published", is_=f"-1 2 draft private pending {NO}"),
        When("Visibility in catalog, Visibility in catalogue", is_="hidden"),
    ),
    parent_keys=(("", "SKU"), ("id:", "ID")),
    url="/?p={}",
    named_attributes=(r"attribute(\d+)name", r"attribute(\d+)values"),
    value_separator=",",
    brand_attribute="brand",
    private=r"(short)?description|purchasenote|download.*|attribute\d+.*|.*costofgoods.*|metawccog.*",
)
# WooCommerce itself exports no order lines. These are the columns of its common export plugins and report tables.
WOOCOMMERCE_ORDERS = OrderExport(
    name="WooCommerce",
    marks=("Quantity (- Refund)", "Order Number, Item #, Item Cost", "Email (Billing)", "product id, variation id"),
    item_ids="Product Id, SKU",
    naming=Naming(),
    columns={"variant_id": "Variation Id", "line_total": "Order Line Total, product net revenue, line total"},
    never_placed="pending",
    guest_id="0",
)

MAGENTO_PRODUCTS = CatalogueExport(
    name="Magento",
    marks=("sku, product_online", "sku, attribute_set_code", "sku, store_view_code", "sku, configurable_variations"),
    item_ids="sku",
    columns={
        "title": "name",
        "sale_from": "special_price_from_date, special_from_date",
        "sale_until": "special_price_to_date, special_to_date",
        "variants": "configurable_variations",
        "attributes": "additional_attributes",
        "image_url": "base_image, small_image, thumbnail_image",
        "url": "url_key",
    },
    categories=(CategoryColumn("categories", levels="/", several=True, has_root=True),),
    not_on_sale=(When("product_online", is_=f"2 disabled {NO}"),),
    always_in_stock=(When("manage_stock", is_=NO, and_=When("use_config_manage_stock", is_=NO)),),
    translation=When("store_view_code", is_not="admin"),
    variant_pattern=r"(?:^|[|,])\s*sku=([^,|]+)",
    only_through_parent=When("visibility", is_="notvisibleindividually 1"),
    image_url="/media/catalog/product/{}",
    url="/{}.html",
    value_separator="|",
    brand_attribute="manufacturer",
    private=r"(short)?description|meta.*|useconfig.*|.*image.*|custom.*|bundle.*|configurable.*|downloadable.*|cost",
)
# The tables sales_order and sales_order_item, apart or joined.
MAGENTO_ORDERS = OrderExport(
    name="Magento",
    marks=("sku, qty_ordered", "increment_id"),
    item_ids="sku",
    product_ids="product_id",
    columns={"order_id": "order_id, entity_id, increment_id", "title": "name", "status": "status, state"},
    categories=(CategoryColumn("categories", levels="/", several=True, has_root=True),),
    # A configurable product is two lines with one SKU, and only the first has the price.
    not_an_item=(When("parent_item_id", is_not="0"),),
    undone="closed",
)

SQUARE_LIBRARY = CatalogueExport(
    name="Square",
    marks=("Item Name, Variation Name",),
    item_ids="SKU",
    product_ids="Token",
    naming=Naming("Variation Name", no_option="Regular"),
    columns={"title": "Item Name", "sale_price": "Online Sale Price", "parent_id": "Item Name", "in_stock": ""},
    categories=(
        CategoryColumn("Categories", several=True),
        CategoryColumn("Reporting Category, Category", several=False),
        CategoryColumn("Additional Categories", several=True),
    ),
    not_on_sale=(
        When("Archived", is_=YES),
        When("Sellable", is_=NO),
        When("Square Online Item Visibility", is_="hidden unavailable"),
    ),
    stock_by_location=r"currentquantity.*",
    no_price=(When("Price", is_="variable"),),
    first_row_is_product=True,
    named_attributes=(r"optionname(\d)", r"optionvalue(\d)"),
    private=r"description|seo.*|socialmedia.*|default.*|newquantity.*|stockalert.*|modifierset.*",
)
SQUARE_SALES = OrderExport(
    name="Square",
    marks=("Item, Price Point Name", "Item, Gross Sales, Transaction ID"),
    item_ids="SKU",
    product_ids="Token",
    naming=Naming("Price Point Name", no_option="Regular"),
    columns={"order_id": "Transaction ID, Payment ID", "title": "Item", "timezone": "Time Zone"},
    not_an_item=(When("Item", is_="customamount"),),
    refunds_have_own_number=True,
)

MERCHANT_FEED = CatalogueExport(
    name="Google Merchant",
    marks=("id, google_product_category", "id, image_link", "id, item_group_id", "id, availability, gtin"),
    item_ids="id",
    product_ids="id",
    skus="sku, id",
    columns={"sale_from": "sale_price_effective_date", "sale_until": "sale_price_effective_date"},
    categories=(
        CategoryColumn("product_type, category, categories"),
        CategoryColumn("google_product_category", several=False),
    ),
    not_on_sale=(When("pause", is_="all"), When("status", is_="archived")),
    private=r"description|additionalimagelink|costofgoodssold|autopricingminprice",
)

CATALOGUES = (SHOPIFY_PRODUCTS, WOOCOMMERCE_PRODUCTS, MAGENTO_PRODUCTS, SQUARE_LIBRARY, MERCHANT_FEED)
ORDERS = (SHOPIFY_ORDERS, SQUARE_SALES, WOOCOMMERCE_ORDERS, MAGENTO_ORDERS)
