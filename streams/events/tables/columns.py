"""Which column holds which field, and so what kind of table this is, as far as the header shows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from sidecart.streams.events.settings import ITEM, InputSettings
from sidecart.streams.events.tables import names, platforms
from sidecart.streams.events.tables.export import CatalogueExport, CategoryColumn, Export, OrderExport, When
from sidecart.streams.events.tables.names import Header, plain

E = TypeVar("E", bound=Export)
HeaderRow = tuple[int, str, list[str]]  # A row's number, the separator that split it, and its cells.
HEADER_WITHIN_LINES = 30
SHOPPER_FIELDS = ("user_id", "anonymous_id", "session_id", "order_id")
CATALOGUE_TIMES = ("createdat", "datecreated")  # A table of items with any other time in it is more likely a log.
SHARED_COLUMN_FIELDS = ("parent_id", "url", "sale_until")  # An export may give these in another field's column.


def headerless(settings: InputSettings) -> bool:
    return bool(settings.columns) and all(name.isdecimal() for name in settings.columns.values())


@dataclass
class Layout:
    header: Header
    export: Export
    places: dict[str, int] = field(default_factory=dict)  # Field -> column.
    categories: list[tuple[int, CategoryColumn]] = field(default_factory=list)
    categories_are_levels: bool = True  # The columns make one path, broad to narrow. Otherwise each has its own.
    item_lists: list[int] = field(default_factory=list)  # Columns that hold an order's items, where a row is an order.
    missing: list[str] = field(default_factory=list)  # Mapped names that the header lacks.
    row_type: str | None = None  # None where a column gives it.
    names_items: bool = False  # An item with no id is known by its name: see `export.Naming`.

    @property
    def is_catalogue(self) -> bool:
        return self.row_type == ITEM

    @property
    def has_items(self) -> bool:
        return "item_id" in self.places or self.names_items or bool(self.item_lists)

    @property
    def used(self) -> list[int]:
        return sorted({*self.places.values(), *(place for place, _ in self.categories), *self.item_lists})

    @property
    def option_places(self) -> list[int]:
        return self.header.all(self.export.naming.options) if self.export.naming else []

    def tested(self, *tests: When | None) -> Iterator[int]:
        """The columns that these tests look at."""
        for test in filter(None, tests):
            yield from self.header.all(test.column)[:1]
            yield from self.tested(test.and_)

    def name(self, field: str) -> str:
        """What to call a field in a message."""
        return f"`{self.header.names[self.places[field]] if field in self.places else field}`"

    def __str__(self) -> str:
        places = [
            *self.places.items(),
            *(("items", place) for place in self.item_lists[:3]),
            *(("category", place) for place, _ in self.categories),
        ]
        return ", ".join(f"{field}={self.header.names[place]}" for field, place in places)


def recognise(column_names: Sequence[str], settings: InputSettings) -> Layout:
    """As much as can be made of these names, which may be nothing."""
    header, given = Header(column_names), settings.row_type
    events = _match(header, settings, _export(header, platforms.ORDERS, platforms.ANY_ORDERS))
    if given != ITEM and any(field in events.places for field in SHOPPER_FIELDS):
        return events
    catalogue = _match(header, settings, _export(header, platforms.CATALOGUES, platforms.ANY_CATALOGUE))
    timed = "ts" in events.places and plain(column_names[events.places["ts"]]) not in CATALOGUE_TIMES
    describes = catalogue.categories or catalogue.places.keys() - {"item_id"}
    if given != ITEM and not catalogue.export.name and (timed or not describes or events.item_lists):
        return events
    catalogue.row_type = ITEM
    return catalogue


def best_header(rows: Iterable[HeaderRow], settings: InputSettings) -> HeaderRow | None:
    """The row with the most known names, or else the first of several cells. Its number is 0 if there is no header."""
    best, found = -1, None
    for number, separator, cells in rows:
        cells = [text.strip() for text in cells]
        if len(cells) < 2 or not any(cells):
            continue
        if headerless(settings):
            number, cells = 0, [str(place) for place in range(1, len(cells) + 1)]
        known = len(recognise(cells, settings).used)
        # One known word in a later row, such as "rating" or "item", is more likely a value.
        score = 2 * known if known > 1 else sum(map(bool, cells)) > 1
        if score > best:
            best, found = score, (number, separator, cells)
    return found


def _export(header: Header, known: Sequence[E], otherwise: E) -> E:
    return next((export for export in known if any(map(header.has_all, export.marks))), otherwise)


def _match(header: Header, settings: InputSettings, export: Export) -> Layout:
    layout, usual = Layout(header, export), _usual_names(settings, export)
    for name, given in settings.columns.items():
        if name in usual or name == "category" or (name == "items" and isinstance(export, OrderExport)):
            _map(layout, name, given)
    mapped = "item_id" in layout.places or layout.item_lists

    turned_off = {name for name, given in (export.columns | settings.columns).items() if not given}
    if mapped:
        turned_off |= {"item_id", "variant_id"}
    if settings.item_key == "sku":
        turned_off.add("variant_id")
    if settings.row_type:
        turned_off.add("type")
    # The platform's own names choose first, so that a usual name does not take their column.
    for name, wanted in (("item_id", usual["item_id"]), *export.columns.items(), *usual.items()):
        if name not in layout.places and name not in turned_off:
            may_share = name in SHARED_COLUMN_FIELDS and wanted == export.columns.get(name)
            if found := [place for place in header.all(wanted) if may_share or place not in layout.used]:
                layout.places[name] = found[0]

    if "item_id" in layout.places and (title := header.first(export.columns.get("title", ""))) is not None:
        layout.places.setdefault("title", title)  # Even where the same column was mapped as the id.
    layout.names_items = bool(export.naming and "title" in layout.places and not mapped)
    layout.names_items &= settings.item_key != "product_id"
    if not layout.categories and settings.columns.get("category") != "":
        _find_categories(layout)
    if isinstance(export, OrderExport):
        _find_order_columns(layout, settings)
    return layout


def _usual_names(settings: InputSettings, export: Export) -> dict[str, str]:
    is_catalogue = isinstance(export, CatalogueExport)
    product_ids = names.PRODUCT_IDS + ", id" * is_catalogue
    item_ids = {
        None: export.item_ids or f"{product_ids}, {names.SKUS}, {names.OTHER_ITEM_IDS}",
        "product_id": export.product_ids or product_ids,
        "sku": export.skus or f"{names.SKUS}, item id",
    }
    usual = {"item_id": item_ids[settings.item_key], **(names.CATALOGUE_NAMES if is_catalogue else names.EVENT_NAMES)}
    if is_catalogue and settings.item_key == "sku":
        usual["parent_id"] += ", product id"
    return usual


def _map(layout: Layout, name: str, given: str) -> None:
    """Take a column that the settings name. Categories and lists of items may have several."""
    header = layout.header
    wanted = given.split(",") if name in ("category", "items") and header.exactly(given) is None else [given]
    found = [place for place in map(header.exactly, wanted) if place is not None]
    layout.missing += [repr(column) for column in wanted if column and header.exactly(column) is None]
    if name == "category":
        written = {header.first(column.names): column for column in layout.export.categories}
        layout.categories = [(place, written.get(place, CategoryColumn(header.names[place]))) for place in found]
    elif name == "items":
        layout.item_lists = found
    elif found:
        layout.places[name] = found[0]


def _find_categories(layout: Layout) -> None:
    def found(columns: Sequence[CategoryColumn]) -> list[tuple[int, CategoryColumn]]:
        return [(place, column) for column in columns for place in layout.header.all(column.names)[:1]]

    if layout.export.categories:
        layout.categories, layout.categories_are_levels = found(layout.export.categories), False
        return
    layout.categories = found(list(map(CategoryColumn, names.CATEGORY_LEVELS)))
    if not layout.categories and isinstance(layout.export, CatalogueExport):
        layout.categories = found([CategoryColumn(names.LESSER_CATEGORIES)])


def _find_order_columns(layout: Layout, settings: InputSettings) -> None:
    """The names that count only beside, or in the absence of, some other column."""
    header, places = layout.header, layout.places

    def take(name: str, columns: str) -> None:
        free = [place for place in header.all(columns) if place not in layout.used]
        if free and name not in places and settings.columns.get(name) != "":
            places[name] = free[0]

    if not layout.has_items:
        layout.item_lists = header.matching(names.NUMBERED_ITEMS) or header.all(names.ITEM_LISTS)[:1]
    if not layout.has_items and not settings.item_key and (title := header.first(names.ITEM_TITLES)) is not None:
        places["item_id"] = title
    if (layout.item_lists or not layout.has_items) and "ts" in places and header.all(names.CUSTOMER_IDS):
        take("order_id", "id")  # In a table with a row for each order.
    if "quantity" in places:
        take("line_total", names.TOTALS_BESIDE_A_QUANTITY)
    if "line_total" in places and settings.columns.get("line_total") and not settings.columns.get("price"):
        places.pop("price", None)
    elif "price" in places:
        places.pop("line_total", None)
