"""Writes the compiled functions that run the declared sources and features. Nothing here decides what is computed.

numba can't loop over functions of different types, so the calls are written out as Python source and compiled.
"""

import inspect
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from sidecart.models.compiled import jitable
from sidecart.models.intrinsics import last_argument_is_unaliased
from sidecart.models.ranking.declare import FEATURES, INPUTS, SOURCES
from sidecart.models.ranking.workspace import whole_vectors
from sidecart.models.tables.layout import record

_GIVEN = ("model", "work", "user", "table", "out")


def source_runner(arguments: Sequence[str], admit: Callable[..., None]) -> Any:
    """A function that hands what each enabled source offers to `admit`, in the order declared."""
    lines = []
    for number, source in enumerate(SOURCES):
        lines += [f"if work.enabled[work.intent, {number}]:", f"    work.source = {number}"]
        lines += [f"    rows, most = {_call(source.function)}", f"    {_call(admit)}"]
    return _compile(arguments, lines, [admit, *(source.function for source in SOURCES)], {})


def feature_loops(capacity: int) -> tuple[Any, Any, np.dtype]:
    """Two functions of _GIVEN that fill `out.features[feature, candidate]`; and the type of `table`, their scratch.

    Each is a loop over the candidates. The first looks up their records, and copies the fields that features read
    into columns. The second works the formulas out from the columns alone, which lets LLVM vectorise it. A feature
    that reads anything else of a candidate, such as a vector, goes into the first loop.
    """
    functions = {name: each.function for name, each in INPUTS.items()} | {f.name: f.function for f in FEATURES}
    assert len(functions) == len(INPUTS) + len(FEATURES), "two features or inputs have one name"
    places = {feature.name: place for place, feature in enumerate(FEATURES)}
    read: dict[str, set[str]] = {name: set() for name in functions}  # By the features that are given it.
    for feature in FEATURES:
        for name in read.keys() & _parameters(feature.function):
            read[name] |= _names_read(feature.function)
    fields = {
        name: [field for field in each.record_type.names or () if field in read[name]]
        for name, each in INPUTS.items()
        if each.record_type is not None
    }
    once, first, second = [], [], []
    varying = {"number"}  # The names whose value depends on the candidate,
    opaque: set[str] = set()  # and those of them that have no columns.
    for name in _in_dependency_order(functions):
        needs, line = set(_parameters(functions[name])), f"{name} = {_call(functions[name])}"
        if needs & varying:
            varying.add(name)
        if name in places and needs & opaque:
            first += [line, f"out.features[{places[name]}, number] = {name}"]
            second.append(f"{name} = out.features[{places[name]}, number]")
        elif name in places:
            second += [line, f"out.features[{places[name]}, number] = {name}"]
        elif name not in varying:
            once.append(line)
        elif name in fields:
            first += [line, *(f"table.{name}_{field}[number] = {name}.{field}" for field in fields[name])]
            second.append(f"{name} = tuple_{name}({', '.join(f'table.{name}_{f}[number]' for f in fields[name])})")
        else:
            first.append(line)
            opaque.add(name)
    columns = {f"{n}_{f}": (INPUTS[n].record_type[f], (capacity,)) for n in fields for f in fields[n]}  # type: ignore[index]
    tuples = {f"tuple_{name}": namedtuple(f"tuple_{name}", fields[name]) for name in fields}
    look_up = _compile(_GIVEN, [*once, "for number in range(work.size):", *_indented(first)], functions.values(), {})
    loop = ["for number in range(whole_vectors(work.size)):", *_indented(second)]
    work_out = _compile(
        _GIVEN,
        ["unaliased()", *once, *loop],
        functions.values(),
        tuples | {"whole_vectors": whole_vectors, "unaliased": last_argument_is_unaliased},
    )
    return look_up, work_out, record(**columns)


def _in_dependency_order(functions: dict[str, Callable[..., Any]]) -> Iterator[str]:
    needs = {name: set(_parameters(function)) - {*_GIVEN, "number"} for name, function in functions.items()}
    for name, needed in needs.items():
        assert needed <= functions.keys(), (
            f"{name} has a parameter that is no feature or input: {needed - {*functions}}"
        )
    return TopologicalSorter({name: sorted(needed) for name, needed in needs.items()}).static_order()


def _names_read(function: Any) -> set[str]:
    """The attribute names in a function, and in the functions that it calls."""
    names = set(function.__code__.co_names)
    called = (function.__globals__.get(name) for name in function.__code__.co_names)
    return names.union(*(_names_read(each) for each in called if inspect.isfunction(each) and each is not function))


def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _call(function: Callable[..., Any]) -> str:
    return f"call_{function.__name__}({', '.join(_parameters(function))})"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _compile(
    arguments: Sequence[str], lines: list[str], called: Iterable[Callable[..., Any]], scope: dict[str, Any]
) -> Any:
    scope = scope | {f"call_{function.__name__}": function for function in called} | {"__name__": __name__}
    exec("\n".join([f"def generated({', '.join(arguments)}):", *_indented(lines)]), scope)
    return jitable(scope["generated"])
