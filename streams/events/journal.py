"""What a reader has to say about a file, besides its events."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

Report = Callable[[str], None]
Reject = Callable[[int, str], None]
MOST_FAULTS = 100
EXAMPLE_LINES = 5
_PARTICULARS = re.compile(r"'.*'|\".*\"|\d+")


class Fault(Struct):
    """Rejections that differ only in the value at fault. `reason` is that of the first."""

    reason: str
    lines: list[int]
    count: int = 0


@dataclass
class Journal:
    path: Path
    report: Report
    unit: str = "line"  # Parquet has rows.
    understood: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    faults: dict[str, Fault] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)  # Well-formed, but of no use.

    def reject(self, line: int, reason: str) -> None:
        self.report(f"{self.path}: {self.unit} {line}: {reason}")
        kind = _PARTICULARS.sub("", reason)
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
        self.report(f"{self.path}: {warning}")
        self.warnings.append(warning)
