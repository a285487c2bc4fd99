"""Finds settings with which refused files can be read, by following each refusal's advice and reading again."""

import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sidecart.streams.events.files import FileReader
from sidecart.streams.events.journal import Remedy, Unreadable, combined
from sidecart.streams.events.settings import InputSettings, names_file

MOST_ATTEMPTS = 6  # Encoding, separator, columns, dates, decimal mark and type words may each show only in turn.


def remedy_for(
    paths: Sequence[Path], settings: InputSettings, refusals: dict[int, Unreadable]
) -> tuple[Remedy, dict[str, list[str]]]:
    """Settings that have been seen to work, or none, and by file the further errors that were met on the way.

    `refusals` has the error of each refused file, by its position in `paths`.
    """
    remedies: dict[int, Remedy] = {}
    seen = {str(error) for error in refusals.values()}
    further: dict[str, list[str]] = defaultdict(list)
    for _ in range(MOST_ATTEMPTS):
        grown = remedies | {
            n: combined(remedies.get(n, {}), error.remedy) for n, error in refusals.items() if error.remedy
        }
        if grown == remedies:
            break
        remedies = grown
        own = {str(paths[number]): remedy for number, remedy in remedies.items()}
        refusals = _refusals(paths, replace(settings, files=combined(settings.files, own)), list(refusals))
        for number, error in refusals.items():
            if str(error) not in seen:
                seen.add(str(error))
                further[str(paths[number])].append(str(error).partition(": ")[2])
        if not refusals:
            return _in_fewest_words(paths, remedies), further
    return {}, further


def _refusals(paths: Sequence[Path], settings: InputSettings, numbers: list[int]) -> dict[int, Unreadable]:
    refusals = {}
    with closing(FileReader(paths, settings, lambda problem: None)) as reader:
        for number in numbers:
            if not paths[number].is_file():
                refusals[number] = Unreadable(f"can't read {paths[number]}: No such file or directory")
                continue
            try:
                for part in reader.parts(number):
                    any(batch.entries for batch in part.batches)
            except Unreadable as error:
                refusals[number] = error
    return refusals


def _in_fewest_words(paths: Sequence[Path], remedies: dict[int, Remedy]) -> Remedy:
    """Settings that all the files need are given once, and those that some need under one pattern if there is one."""
    groups: dict[bytes, list[int]] = defaultdict(list)
    for number, remedy in remedies.items():
        groups[msgspec.json.encode(remedy, order="sorted")].append(number)
    files = {}
    for numbers in groups.values():
        remedy, own = remedies[numbers[0]], {paths[number] for number in numbers}
        if own == set(paths):
            return remedy
        pattern = re.sub(r"\d+", "*", glob.escape(paths[numbers[0]].name))  # Daily files differ in their digits.
        if len(own) > 1 and own == {path for path in paths if names_file(pattern, path)}:
            files[pattern] = remedy
        else:
            files |= {str(paths[number]): remedy for number in numbers}
    return {"files": files}
