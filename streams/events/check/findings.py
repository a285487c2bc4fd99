"""What `check` finds out. `--json` prints these as they are."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from sidecart.streams.events.journal import Fault


class FileFindings(Struct):
    path: str
    understood: dict[str, str]
    events: dict[str, int]
    rejected: int
    faults: list[Fault]
    skipped: dict[str, int]
    warnings: list[str]
    unit: str
    error: str | None = None


class SuspiciousId(Struct):
    """An id with far more than its share of the rows, or a word that stands where an id should be."""

    field: str
    id: str
    count: int
    share: float | None  # None for a placeholder, which is in no event.
    # What comes of it: read as no id, learned as a separate guest for each order, or taken as it is.
    treatment: Literal["placeholder", "separate guests", "none"]


class Findings(Struct):
    verdict: str = ""
    command: str | None = None  # One with the settings that the files need, if this one lacks them.
    files: list[FileFindings] = field(default_factory=list)
    first: datetime | None = None
    last: datetime | None = None
    shoppers: int = 0
    items: int = 0
    catalogued: int = 0
    # The share of the catalogue's items with a title, category, parent, price, image and link, and that are in stock.
    coverage: dict[str, float] = field(default_factory=dict)
    repeated_items: int = 0  # Catalogue entries that replace an earlier one.
    unknown_items: int | None = None  # None without a catalogue.
    unknown_examples: list[str] = field(default_factory=list)
    unknown_are_skus: bool = False  # Whether most are SKUs of a catalogue that was read by product id.
    suspicious: list[SuspiciousId] = field(default_factory=list)
    fees: dict[str, str] = field(default_factory=dict)  # Titles by item id, of what no list will hold.
    duplicates: int = 0
    orders: int = 0
    multi_item_orders: int = 0
    well_seen_items: int = 0
    enough: bool = False
