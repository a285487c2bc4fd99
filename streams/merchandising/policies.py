"""How a list is to be made, as the settings, its placement, the shopper's arm and the request decide together."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf, isfinite
from typing import Any

from sidecart.models.shop import Intent, Repeats
from sidecart.streams.errors import SidecartError
from sidecart.streams.merchandising.experiments import arm_of
from sidecart.streams.merchandising.matching import RuleIndex
from sidecart.streams.merchandising.rules import (
    MOST_STREAMED,
    AnyRule,
    Arm,
    Experiment,
    Placement,
    nested_rules,
)

_CHOICES = ("intent", "count", "repeats", "min_chance")  # What a placement, an arm and a request can each set.


class UnknownPlacement(SidecartError):
    pass


@dataclass(frozen=True)
class ListOptions:
    """What a request asks for. Each one that is set beats the placement, the arm and the settings."""

    intent: Intent | None = None
    count: int | None = None
    repeats: Repeats | None = None
    min_chance: float | None = None
    exclude: tuple[str, ...] = ()


NO_OPTIONS = ListOptions()


@dataclass(frozen=True, eq=False)
class ListPolicy:
    """All that decides a list, besides its query and the catalogue."""

    count: int  # 0 for a holdout, and for a placement outside its dates.
    repeats: Repeats
    intent: Intent
    min_chance: float = 0.0
    exclude: tuple[str, ...] = ()
    rules: RuleIndex | None = None
    version: str | None = None
    placement: str | None = None
    experiment: str | None = None
    arm: str | None = None

    def with_options(self, options: ListOptions) -> "ListPolicy":
        """No request can fill a list that is meant to be empty."""
        if options == NO_OPTIONS or not self.count:
            return self
        return replace(self, exclude=options.exclude, **_chosen(options))


class Policies:
    """The policies that one set of rules gives. They are made as they are needed, and kept."""

    def __init__(self, defaults: ListPolicy, rules: Iterable[AnyRule] = ()) -> None:
        self.defaults, self.rules = defaults, sorted(rules, key=lambda rule: rule.id)
        self._common = [rule for rule in self.rules if not isinstance(rule, Placement | Experiment)]
        self.placements = {rule.id: rule for rule in self.rules if isinstance(rule, Placement)}
        self.streamed = [placement for placement in self.placements.values() if placement.on][:MOST_STREAMED]
        self.experiment = next((rule for rule in self.rules if isinstance(rule, Experiment)), None)
        self._arms = {arm.name: arm for arm in self.experiment.arms} if self.experiment else {}
        windows = (each.window for rule in self.rules for each in (rule, *nested_rules(rule)))
        self._period_starts = [-inf, *sorted({ts for window in windows for ts in window if isfinite(ts)})]
        self._policy = lru_cache(1024)(self._make_policy)

    def period(self, ts: int) -> int:
        """A number that changes whenever a rule starts or ends."""
        return bisect_right(self._period_starts, ts) - 1

    def policy(self, placement: str | None, user_id: str, ts: int) -> ListPolicy:
        """Under the rules that hold at `ts`. A stranger, who has no id, is in no arm."""
        arm = arm_of(self.experiment, user_id).name if self.experiment and user_id else None
        return self._policy(placement, arm, self.period(ts))

    def placement(self, name: str) -> Placement:
        if name not in self.placements:
            raise UnknownPlacement(f"`placement`: there is none named {name[:80]!r} among the rules")
        return self.placements[name]

    def _make_policy(self, name: str | None, arm_name: str | None, period: int) -> ListPolicy:
        ts, experiment = self._period_starts[period], self.experiment
        placement = None if name is None else self.placement(name)
        policy = replace(self.defaults, placement=name)
        empty = bool(placement and not placement.holds_at(ts))
        layers: list[Arm | Placement] = [placement] if placement else []  # A later one beats an earlier one.
        if not empty and experiment and arm_name and experiment.holds_at(ts) and experiment.covers(name):
            arm = self._arms[arm_name]
            policy = replace(policy, experiment=experiment.id, arm=arm_name, version=arm.version)
            empty = arm.holdout
            # An arm for the whole site changes the defaults. It must not turn "similar items" into something else.
            layers = [*layers, arm] if experiment.placements else [arm, *layers]
        rules = list(self._common)
        for layer in layers:
            policy = replace(policy, **_chosen(layer))
            rules += layer.rules
        in_force = [rule for rule in rules if rule.holds_at(ts)]
        return replace(policy, count=0 if empty else policy.count, rules=RuleIndex(in_force) if in_force else None)


def _chosen(layer: Placement | Arm | ListOptions) -> dict[str, Any]:
    return {name: value for name in _CHOICES if (value := getattr(layer, name)) is not None}
