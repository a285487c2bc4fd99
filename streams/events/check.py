"""What `sidecart check` finds out about files. It keeps a few numbers an event, not the events."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from msgspec import Struct, field

from sidecart.models.shop import Click, Engagement, Order, Product, Refund
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import FileReader
from sidecart.streams.events.journal import Fault, Journal
from sidecart.streams.events.settings import InputSettings

# Rules of thumb, in orders of two or more items: in all, and holding one item.
FEW_ORDERS, ENOUGH_ORDERS = 100, 1000
ORDERS_AN_ITEM = 5
EXAMPLES = 5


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


class Findings(Struct):
    files: list[FileFindings] = field(default_factory=list)
    first: datetime | None = None
    last: datetime | None = None
    shoppers: int = 0
    items: int = 0
    catalogued: int = 0
    unknown_items: int | None = None  # None without a catalogue.
    unknown_examples: list[str] = field(default_factory=list)
    duplicates: int = 0
    orders: int = 0
    multi_item_orders: int = 0
    well_seen_items: int = 0
    enough: bool = False


class Census:
    """Hashes stand for shoppers and for the ids that make an event a duplicate."""

    def __init__(self) -> None:
        self.items: Counter[str] = Counter()
        self.catalogue: set[str] = set()
        self.partnered: Counter[str] = Counter()
        self.times, self.shoppers, self.identities = array("q"), array("q"), array("q")
        self.orders: set[int] = set()
        self.repeated_orders = self.multi_item_orders = 0

    def count(self, entry: Event | Product) -> str:
        """Gives the entry's type."""
        if isinstance(entry, Product):
            self.catalogue.add(entry.item_id)
            return "item"
        user_id, fact = entry.user_id, entry.fact
        self.times.append(fact.ts)
        self.shoppers.append(hash(user_id))
        if isinstance(fact, Click):
            self.items[fact.item_id] += 1
            self.identities.append(hash((user_id, fact.event_id or fact)))
            return fact.kind
        if isinstance(fact, Order):
            self._count_order(user_id, fact)
            return "purchase"
        if isinstance(fact, Refund | Engagement):
            self.items.update(fact.items if isinstance(fact, Refund) else (fact.item_id,))
            self.identities.append(hash((user_id, fact.id or fact)))
        return type(fact).__name__.lower()

    def _count_order(self, user_id: str, order: Order) -> None:
        if (identity := hash((user_id, order.id))) in self.orders:
            self.repeated_orders += 1
            return
        self.orders.add(identity)
        if order.event_id:
            self.identities.append(hash((user_id, order.event_id)))
        self.items.update(order.items)
        if len(order.items) > 1:
            self.multi_item_orders += 1
            self.partnered.update(order.items)

    def conclude(self, findings: Findings) -> None:
        if self.times:
            findings.first, findings.last = (datetime.fromtimestamp(end(self.times) // 1000, UTC) for end in (min, max))
        findings.shoppers, findings.items = _distinct(self.shoppers), len(self.items)
        findings.duplicates = self.repeated_orders + len(self.identities) - _distinct(self.identities)
        findings.catalogued = len(self.catalogue)
        if self.catalogue:
            unknown = [item for item, _ in self.items.most_common() if item not in self.catalogue]
            findings.unknown_items, findings.unknown_examples = len(unknown), unknown[:EXAMPLES]
        findings.orders, findings.multi_item_orders = len(self.orders), self.multi_item_orders
        findings.well_seen_items = sum(count >= ORDERS_AN_ITEM for count in self.partnered.values())
        findings.enough = self.multi_item_orders >= ENOUGH_ORDERS and findings.well_seen_items > 0


def _distinct(hashes: array) -> int:
    ordered = np.sort(hashes)
    return len(ordered) - int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def check(paths: Iterable[Path], settings: InputSettings) -> Findings:
    """A file that can't be read has its error noted, and the others are still read."""
    findings, census, reader = Findings(), Census(), FileReader(settings)
    for path in paths:
        journal, error = Journal(path, lambda problem: None), None
        events: Counter[str] = Counter()
        try:
            events.update(census.count(entry) for batch in reader.read(journal) for entry in batch.entries)
        except SidecartError as failure:
            error = str(failure)
        faults = sorted(journal.faults.values(), key=lambda fault: -fault.count)
        findings.files.append(
            FileFindings(
                path=str(path),
                understood=journal.understood,
                events=dict(events.most_common()),
                rejected=sum(fault.count for fault in faults),
                faults=faults,
                skipped=journal.skipped,
                warnings=journal.warnings,
                unit=journal.unit,
                error=error,
            )
        )
    census.conclude(findings)
    return findings


def in_words(findings: Findings) -> Iterator[str]:
    for file in findings.files:
        yield file.path
        yield from (f"  {label + ':':<13} {text}" for label, text in _about_file(file))
        yield ""
    if findings.first:
        yield from (f"{label + ':':<15} {text}" for label, text in _about_shop(findings))


def _about_file(file: FileFindings) -> Iterator[tuple[str, str]]:
    yield from file.understood.items()
    yield "read", ", ".join(f"{count:,} {kind}" for kind, count in file.events.items()) or "nothing"
    yield from (("warning", warning) for warning in file.warnings)
    yield from (("skipped", f"{count:,} {file.unit}s {reason}") for reason, count in file.skipped.items())
    if not file.faults:
        yield "rejected", "0"
    for fault in file.faults:
        places = ", ".join(f"{file.unit} {line}" for line in fault.lines) + ", ..." * (fault.count > len(fault.lines))
        yield "rejected", f"{fault.count:,} ({places}): {fault.reason}"


def _about_shop(found: Findings) -> Iterator[tuple[str, str]]:
    yield "period", f"{found.first:%Y-%m-%d %H:%M:%S} to {found.last:%Y-%m-%d %H:%M:%S} UTC"
    yield "shoppers", f"{found.shoppers:,}"
    yield "items", f"{found.items:,} in events, {found.catalogued:,} in the catalogue"
    if found.unknown_items is None:
        yield "unknown items", "not checked: name a catalogue file too"
    else:
        examples = f", most often {', '.join(found.unknown_examples)}" if found.unknown_items else ""
        advice = "; do the files name items alike? See --item-key" * (found.unknown_items * 2 > found.items)
        yield "unknown items", f"{found.unknown_items:,}{examples}{advice}"
    yield "duplicates", f"{found.duplicates:,}"
    seen = f"{found.well_seen_items:,} items are in {ORDERS_AN_ITEM} or more of those"
    yield "orders", f"{found.orders:,}, of which {found.multi_item_orders:,} multi-item; {seen}"
    if found.enough:
        yield "verdict", "enough multi-item orders to learn from"
    elif found.multi_item_orders >= FEW_ORDERS and found.well_seen_items:
        yield (
            "verdict",
            f"few multi-item orders: expect good lists for best sellers only, until about {ENOUGH_ORDERS:,}",
        )
    else:
        yield "verdict", "not enough multi-item orders with items in common: lists will be mostly best sellers at first"
