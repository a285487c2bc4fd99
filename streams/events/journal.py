"""What a reader has to say about a file, besides its events."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from sidecart.streams.errors import SidecartError

Report = Callable[[str], None]
Reject = Callable[[int, str], None]
Remedy = dict[str, Any]  # Keys of `InputSettings`, with values that would get past a problem.
MOST_FAULTS = 100
EXAMPLE_LINES = 5
_PARTICULARS = re.compile(r"'.*'|\".*\"|\d+")


class Unreadable(SidecartError):
    """A file is refused. With the settings in `remedy`, reading gets further; their values may be guesses."""

    def __init__(self, problem: str, remedy: Remedy | None = None) -> None:
        super().__init__(problem)
        self.remedy = remedy or {}


def combined(first: Remedy, second: Remedy) -> Remedy:
    """The settings of both. Where they differ, the second's."""
    return first | {
        name: first.get(name, {}) | value if isinstance(value, dict) else value for name, value in second.items()
    }


class Fault(Struct):
    """Rejections that differ only in the value at fault. `reason` is that of the first."""

    reason: str
    lines: list[int]
    count: int = 0


def kind_of_fault(reason: str) -> str:
    return _PARTICULARS.sub("", reason)


@dataclass
class Journal:
    path: Path
    report: Report
    unit: str = "line"  # Parquet and workbooks have rows.
    sheet: str | None = None  # In a workbook that has several.
    understood: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    faults: dict[str, Fault] = field(default_factory=dict)
    remedy: Remedy = field(default_factory=dict)  # For the faults.
    skipped: Counter[str] = field(default_factory=Counter)  # Well-formed, but of no use.
    placeholders: Counter[tuple[str, str]] = field(default_factory=Counter)  # Rows by field and word, such as NA.
    rejected_purchase: bool = False  # Whether a rejected line was, or seemed to be, part of a purchase.
    items_from_rows: bool = False  # Its items are made of the titles in event rows, and are no catalogue's.
    only_order_headers: bool = False  # Its events come with another table's lines, so it has none of its own.

    @property
    def name(self) -> str:
        return f"{self.path}, sheet {self.sheet!r}" if self.sheet else str(self.path)

    def reject(self, line: int, reason: str) -> None:
        self.report(f"{self.name}: {self.unit} {line}: {reason}")
        kind = kind_of_fault(reason)
        if kind not in self.faults and len(self.faults) >= MOST_FAULTS:
            kind = reason = "other reasons"
        fault = self.faults.setdefault(kind, Fault(reason, []))
        fault.count += 1
        if len(fault.lines) < EXAMPLE_LINES:
            fault.lines.append(line)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] += count

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.report(f"{self.name}: {warning}")
            self.warnings.append(warning)

    def refusal(self, lacking: str) -> Unreadable:
        """The error for a file whose rejected lines have left it with no event, or no purchase."""
        faults = sorted(self.faults.values(), key=lambda fault: -fault.count)[:3]
        causes = "; ".join(f"{self.unit} {fault.lines[0]}: {fault.reason}" for fault in faults)
        return Unreadable(f"it has no {lacking} that can be read ({causes})", self.remedy)
