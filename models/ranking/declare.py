"""How candidate sources and features are declared. generate.py turns the declarations into compiled code.

A declared function asks for what it needs by naming its parameters, as a pytest test asks for fixtures. It stays a
plain Python function, so a test can call it with any objects that have the right attributes.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from sidecart.models.compiled import inlined, jitable
from sidecart.models.settings import Signal
from sidecart.models.shop import INTENTS, Intent

Function = TypeVar("Function", bound=Callable[..., Any])


class Feature(NamedTuple):
    name: str  # Stored weights are keyed by it: a renamed feature starts again at zero.
    function: Callable[..., float]
    signals: tuple[Signal, ...]
    log: bool
    priors: tuple[float, ...]  # By intent.
    learned: bool


class Input(NamedTuple):
    function: Callable[..., Any]
    record_type: np.dtype | None


class CandidateSource(NamedTuple):
    name: str
    function: Callable[..., Any]
    signal: Signal | None
    intents: tuple[Intent, ...]
    reason: str
    because: Literal["anchor", "if_related", "none"]
    keeps_reason: bool
    reserved: bool


FEATURES: list[Feature] = []
SOURCES: list[CandidateSource] = []
INPUTS: dict[str, Input] = {}


def feature(
    *signals: Signal, log: bool = False, prior: float | Mapping[Intent, float] = 0.0, learned: bool = True
) -> Callable[[Function], Function]:
    """Declares a number that the ranker is told about each candidate.

    The `without` setting turns it off if it names any of `signals`. With `log` the ranker sees its base-2 logarithm,
    so it must be above zero. `prior` is its weight in the score, for all intents or for each, before any training, and
    for good if it is not `learned`.
    """

    def declare(function: Function) -> Function:
        priors = tuple(prior.get(intent, 0.0) if isinstance(prior, Mapping) else prior for intent in INTENTS)
        FEATURES.append(Feature(function.__name__, function, signals, log, priors, learned))
        return inlined(function)

    return declare


def feature_input(record_type: np.dtype | None = None) -> Callable[[Function], Function]:
    """Declares a value that features may name as a parameter.

    Give the type of one that is a record with a different value for each candidate. The features that read only such
    records are worked out for many candidates at once.
    """

    def declare(function: Function) -> Function:
        assert function.__name__ not in INPUTS, f"{function.__name__} is declared twice"
        INPUTS[function.__name__] = Input(function, record_type)
        return inlined(function)

    return declare


def source(
    signal: Signal | None,
    intents: tuple[Intent, ...],
    reason: str,
    because: Literal["anchor", "if_related", "none"] = "anchor",
    keeps_reason: bool = False,
    reserved: bool = False,
) -> Callable[[Function], Function]:
    """Declares a source of candidates for these intents. It returns rows, best first, and how many are wanted.

    `reason` and `because` are what a list says of its items. Unless it `keeps_reason`, an item that has also been
    bought with an anchor says that instead. The items of a `reserved` source, which must be among the first, are sure
    of the last places of a list.
    """

    def declare(function: Function) -> Function:
        SOURCES.append(
            CandidateSource(function.__name__, function, signal, intents, reason, because, keeps_reason, reserved)
        )
        return jitable(function)

    return declare
