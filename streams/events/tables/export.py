"""The terms in which `platforms` describes an export. The readers act on these, and know no platform by name."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class When:
    """A test of one cell. It holds for no row of a table that lacks the column.

    Words are separated by spaces, and compared without case, spaces or underscores. `EMPTY` is the empty cell.
    """

    column: str
    is_: str = ""
    is_not: str = ""  # Holds for any other word, but not for an empty cell.
    and_: "When | None" = None


EMPTY = "<empty>"
YES, NO = "true t yes y 1", "false f no n 0"


@dataclass(frozen=True)
class Naming:
    """How an item with no SKU is named, in the catalogue and the orders alike: "Title - Option 1 / Option 2"."""

    options: str = ""  # The columns of the options' values.
    no_option: str = ""  # What such a column says of a product that has no variants.


@dataclass(frozen=True)
class CategoryColumn:
    names: str
    levels: str = ">"  # What separates the levels of a path.
    several: bool | None = None  # Whether a comma starts another path. None: judge from the file.
    has_root: bool = False  # The first level is the shop itself, and is dropped.


@dataclass(frozen=True, kw_only=True)
class Export:
    """What catalogues and order exports have in common. The defaults describe a table of no known platform."""

    name: str = ""
    marks: tuple[str, ...] = ()  # A table is this export if it has every column of one of these lists.
    # The columns of the item's id: by default, and where `item_key` chooses. Empty means the usual names.
    item_ids: str = ""
    product_ids: str = ""
    skus: str = ""
    naming: Naming | None = None
    columns: dict[str, str] = field(default_factory=dict)  # Field -> names, before the usual ones. "" for none.
    categories: tuple[CategoryColumn, ...] = ()  # The first that has a value gives the main category.


@dataclass(frozen=True, kw_only=True)
class CatalogueExport(Export):
    not_on_sale: tuple[When, ...] = ()  # Any of these withdraws the item, and a parent's variants with it.
    always_in_stock: tuple[When, ...] = ()  # Any of these makes the count of no account.
    stock_by_location: str = ""  # A pattern for columns of which any may have stock.
    no_price: tuple[When, ...] = ()
    translation: When | None = None  # A further row of an item, which counts only where there is no other.

    first_row_is_product: bool = False  # What the variants share is written only on the product's first row.
    parent_keys: tuple[tuple[str, str], ...] = ()  # A variant names its parent as a prefix and the cell of a column.
    variant_pattern: str = ""  # Finds the ids in the column `variants`, where the parent names its variants.
    only_through_parent: When | None = None

    image_url: str = "{}"  # Templates for a cell that is not a whole address.
    url: str = "{}"
    named_attributes: tuple[str, str] | None = None  # Patterns for the columns of attribute n's name and value.
    value_separator: str = ""  # Between several values of one named attribute.
    brand_attribute: str = ""  # The attribute that gives the brand where no column does.
    private: str = ""  # A pattern for columns that are no attributes: long texts, costs and download addresses.


@dataclass(frozen=True, kw_only=True)
class OrderExport(Export):
    not_an_item: tuple[When, ...] = ()  # Lines such as tips.
    never_placed: str = ""  # Statuses, besides the usual ones, of an order that did not happen.
    undone: str = ""  # Statuses, besides the usual ones, of an order that was refunded or cancelled.
    guest_id: str = ""
    refunds_have_own_number: bool = False  # A refund's order id is the refund's, and not the order's.
