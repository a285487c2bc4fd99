"""Reads the files for `check`."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from sidecart.models.catalogue.fees import counts_as_fee
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Product
from sidecart.streams.events.check.census import ENOUGH_ORDERS, FEW_ORDERS, Census
from sidecart.streams.events.check.findings import FileFindings, Findings, SuspiciousId
from sidecart.streams.events.check.remedies import remedy_for
from sidecart.streams.events.files import FileReader, Part
from sidecart.streams.events.journal import Remedy, Unreadable
from sidecart.streams.events.settings import InputSettings


def check(
    paths: Sequence[Path], settings: InputSettings, learning: ModelSettings, command_with: Callable[[Remedy], str]
) -> Findings:
    """A file that can't be read has its error noted, and the others are still read.

    `command_with` spells out the command that was given, with further settings.
    """
    findings, census = Findings(), Census()
    placeholders: Counter[tuple[str, str]] = Counter()
    refusals: dict[int, Unreadable] = {}
    # Training reads the titles in event rows, and they may show an item to be a fee.
    with closing(FileReader(paths, settings.describing(), lambda problem: None)) as reader:
        for number in range(len(paths)):
            for part in reader.parts(number):
                found, refusal = _read(part, census, settings.for_file(part.journal.path))
                findings.files.append(found)
                placeholders += part.journal.placeholders
                if refusal:
                    refusals[number] = refusal
    census.conclude(findings)
    findings.fees = _fees(census, learning)
    findings.suspicious = [s for s in findings.suspicious if s.field != "item_id" or s.id not in findings.fees]
    findings.suspicious.sort(key=lambda found: -found.count)
    findings.suspicious += (SuspiciousId(*key, count, None, "placeholder") for key, count in placeholders.most_common())

    if refusals:
        remedy, further_errors = remedy_for(paths, settings, refusals)
        findings.command = command_with(remedy) if remedy else None
        for file in findings.files:
            if file.error and (further := further_errors.get(file.path)):
                file.error += "".join(f". Also: {error}" for error in further)
    elif findings.unknown_are_skus and settings.item_key != "sku":
        findings.command = command_with({"item_key": "sku"})
    findings.verdict = _verdict(findings)
    return findings


def _fees(census: Census, settings: ModelSettings) -> dict[str, str]:
    """Their titles by id, the most bought first."""
    items = [*(item for item, _ in census.items.most_common()), *census.catalogue]
    products = census.only_described | census.catalogue
    titles = {item: products[item].title if item in products else None for item in items}
    return {item: title or item for item, title in titles.items() if counts_as_fee(settings, item, title)}


def _read(part: Part, census: Census, settings: InputSettings) -> tuple[FileFindings, Unreadable | None]:
    journal, refusal = part.journal, None
    events: Counter[str] = Counter()
    try:
        for batch in part.batches:
            for entry in batch.entries:
                if isinstance(entry, Product) and journal.items_from_rows and not settings.describe_items:
                    census.only_described[entry.item_id] = entry
                else:
                    events[census.count(entry)] += 1
    except Unreadable as error:
        refusal = error
    if journal.rejected_purchase and not events["purchase"] and not refusal:
        refusal = Unreadable(f"can't read {journal.name}: {journal.refusal('purchase')}")
    faults = sorted(journal.faults.values(), key=lambda fault: -fault.count)
    found = FileFindings(
        path=journal.name,
        understood=journal.understood,
        events=dict(events.most_common()),
        rejected=sum(fault.count for fault in faults),
        faults=faults,
        skipped=journal.skipped,
        warnings=journal.warnings,
        unit=journal.unit,
        error=str(refusal) if refusal else None,
    )
    return found, refusal


def _verdict(found: Findings) -> str:
    if failed := sum(file.error is not None for file in found.files):
        return (
            f"{failed:,} of {len(found.files):,} files can't be read"
            if len(found.files) > 1
            else "the file can't be read"
        )
    if found.first is None:
        verdict = "a catalogue, but no events to learn from: name the orders too" if found.catalogued else "no events"
    elif found.enough:
        verdict = "enough multi-item orders to learn from"
    elif found.multi_item_orders >= FEW_ORDERS and found.well_seen_items:
        verdict = f"few multi-item orders: expect good lists for best sellers only, until about {ENOUGH_ORDERS:,}"
    else:
        verdict = "not enough multi-item orders with items in common: lists will be mostly best sellers at first"
    doubts = {
        "most of the events' items are not in the catalogue": 2 * (found.unknown_items or 0) > found.items,
        "most of the catalogue is out of stock or not on sale": found.coverage.get("stock", 1) < 0.5,
        f"rejected lines: {(rejected := sum(file.rejected for file in found.files)):,}": rejected,
    }
    return "; ".join([verdict, *(doubt for doubt, holds in doubts.items() if holds)])
