"""`check`'s findings in words: the verdict, then the shop as a whole, then the files."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sidecart.streams.events.check.census import EXAMPLES, ORDERS_AN_ITEM
from sidecart.streams.events.check.findings import FileFindings, Findings, SuspiciousId
from sidecart.streams.events.journal import EXAMPLE_LINES, Fault, kind_of_fault

Row = tuple[str, str]  # A label and its text.
LAYOUT = ("format", "columns")  # Files that agree in these are summed up together.
_FEES_SHOWN = 12
SUBJECTS = {"user_id": "shopper", "item_id": "item", "order_id": "order", "session_id": "session"}
IF_TAKEN_AS_IT_IS = {
    "user_id": "is learned as one shopper. If it stands for all guests, give it as --guest-id",
    "item_id": "is learned as an item. If it is a bag or a fee, name it in the setting learning.fees",
    "order_id": "is read as one order. If several share the number, name another column with --column order_id=NAME",
}


def in_words(findings: Findings) -> Iterator[str]:
    yield from (f"{label + ':':<15} {text}" for label, text in _about_shop(findings))
    for files in _by_layout(findings.files):
        yield ""
        yield files[0].path if len(files) == 1 else f"{len(files):,} files, from {files[0].path} to {files[-1].path}"
        yield from (f"  {label + ':':<13} {text}" for label, text in _about_files(files))


def _about_shop(found: Findings) -> Iterator[Row]:
    yield "verdict", found.verdict
    if found.command:
        yield "try", found.command
    if found.first:
        yield "period", f"{found.first:%Y-%m-%d %H:%M:%S} to {found.last:%Y-%m-%d %H:%M:%S} UTC"
        yield "shoppers", f"{found.shoppers:,}"
        seen = f"{found.well_seen_items:,} items are in {ORDERS_AN_ITEM} or more of those"
        yield "orders", f"{found.orders:,}, of which {found.multi_item_orders:,} multi-item; {seen}"
        yield "duplicates", f"{found.duplicates:,}"
    if found.first or found.catalogued:
        yield "items", f"{found.items:,} in events, {found.catalogued:,} in the catalogue"
    if found.catalogued:
        yield "catalogue", ", ".join(f"{label} {_percent(share)}" for label, share in found.coverage.items())
    if found.repeated_items:
        yield "repeated items", f"{found.repeated_items:,} catalogue entries replace an earlier one with the same id"
    if found.first:
        yield "unknown items", _unknown_items(found)
    if found.fees:
        named = [f"{item} ({title})" if title != item else item for item, title in found.fees.items()]
        more = f" and {len(named) - _FEES_SHOWN:,} more" * (len(named) > _FEES_SHOWN)
        yield "fees", f"{', '.join(named[:_FEES_SHOWN])}{more}: never listed, unless named in learning.not_fees"
    in_events = [suspect for suspect in found.suspicious if suspect.treatment != "placeholder"]
    yield from (("suspicious id", _suspicious(suspect)) for suspect in in_events[:EXAMPLES])
    if in_events[EXAMPLES:]:
        yield "suspicious id", f"and {len(in_events) - EXAMPLES:,} more, which --json lists"
    yield from (("placeholder", _placeholder(word)) for word in found.suspicious if word.treatment == "placeholder")


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return f"{share if share in (0, 1) else min(max(share, 0.01), 0.99):.0%}"


def _unknown_items(found: Findings) -> str:
    if found.unknown_items is None:
        return "not checked: name a catalogue file too"
    text = f"{found.unknown_items:,}" + (
        f", most often {', '.join(found.unknown_examples)}" if found.unknown_items else ""
    )
    if found.unknown_are_skus:
        return f"{text}; they are the catalogue's SKUs, so give --item-key sku"
    if found.unknown_items * 2 > found.items:
        return f"{text}; do the files name items alike? See --item-key and --column item_id=NAME"
    return text


def _suspicious(suspect: SuspiciousId) -> str:
    rows = "events" if suspect.field == "user_id" else "lines"
    outcome = IF_TAKEN_AS_IT_IS[suspect.field]
    if suspect.treatment == "separate guests":
        outcome = "seems to be shared by many people, so its orders are learned as separate guests"
    share = f"{suspect.count:,} {rows} ({_percent(suspect.share or 0)})"
    return f"{SUBJECTS[suspect.field]} {suspect.id!r} has {share}, and {outcome}"


def _placeholder(word: SuspiciousId) -> str:
    subject = SUBJECTS.get(word.field, f"`{word.field}`")
    guests = "; their orders and sessions are learned as separate guests" * (word.field == "user_id")
    return f"{word.id!r} is read as no {subject}, in {word.count:,} rows{guests}"


def _by_layout(files: Sequence[FileFindings]) -> list[list[FileFindings]]:
    groups: dict[tuple, list[FileFindings]] = defaultdict(list)
    for file in files:
        groups[*map(file.understood.get, LAYOUT), _error(file)].append(file)
    return list(groups.values())


def _error(file: FileFindings) -> str | None:
    """Its kind, without the file's name or the values at fault."""
    return file.error and kind_of_fault(_cause(file).replace("can't", "cannot"))


def _cause(file: FileFindings) -> str:
    return (file.error or "").removeprefix(f"can't read {file.path}: ")


def _about_files(files: Sequence[FileFindings]) -> Iterator[Row]:
    for label in dict.fromkeys(label for file in files for label in file.understood):
        yield label, "; or ".join(dict.fromkeys(file.understood[label] for file in files if label in file.understood))
    events = sum((Counter(file.events) for file in files), Counter[str]())
    if files[0].error:
        yield "refused", _cause(files[0])
    elif events or "lines in" not in files[0].understood:
        yield "read", ", ".join(f"{count:,} {kind}" for kind, count in events.most_common()) or "nothing"
    yield from (("warning", warning) for warning in dict.fromkeys(text for file in files for text in file.warnings))
    skipped = sum((Counter(file.skipped) for file in files), Counter[str]())
    yield from (("skipped", f"{count:,} {files[0].unit}s {reason}") for reason, count in skipped.items())
    if not any(file.faults or file.error for file in files):
        yield "rejected", "0"
    yield from (("rejected", text) for text in _rejections(files))


def _rejections(files: Sequence[FileFindings]) -> Iterator[str]:
    kinds: dict[str, list[tuple[FileFindings, Fault]]] = defaultdict(list)
    for file in files:
        for fault in file.faults:
            kinds[kind_of_fault(fault.reason)].append((file, fault))
    for faults in sorted(kinds.values(), key=lambda faults: -sum(fault.count for _, fault in faults)):
        count = sum(fault.count for _, fault in faults)
        places = [
            f"{file.path} " * (len(files) > 1) + f"{file.unit} {line}" for file, fault in faults for line in fault.lines
        ]
        shown = places[: EXAMPLE_LINES if len(files) == 1 else 2]
        yield f"{count:,} ({', '.join(shown)}{', ...' * (count > len(shown))}): {faults[0][1].reason}"
