"""What each arm of an experiment achieved, and its lift over the control."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from sidecart.streams.merchandising.attribution import ShopperOutcome
from sidecart.streams.merchandising.experiments import arm_of
from sidecart.streams.merchandising.intervals import Estimate, Ratio, lift, mean, rate
from sidecart.streams.merchandising.rules import Arm, Experiment

RATES = ("click_rate", "attach_rate", "conversion")  # The other figures are amounts.


class Figures(Struct):
    """Each is null where there is too little to go on."""

    click_rate: Estimate | None
    attach_rate: Estimate | None
    items_per_order: Estimate | None
    conversion: Estimate | None
    order_value: Estimate | None
    revenue_per_shopper: Estimate | None


class ArmResult(Figures, kw_only=True):
    arm: str
    shoppers: int
    impressions: int
    lift: Figures | None  # Over the control, as shares of its figures. Null for the control itself.


class ExperimentResult(Struct):
    experiment: str
    control: str  # The holdout, or else the first arm.
    arms: list[ArmResult]


def experiment_result(experiment: Experiment, shoppers: Sequence[ShopperOutcome]) -> ExperimentResult:
    """Lists count for the arm that their `rec_id` names, and orders for the arm that their buyer is in."""
    arms = [arm_of(experiment, shopper.user_id).name for shopper in shoppers]
    control = next((arm for arm in experiment.arms if arm.holdout), experiment.arms[0])
    ratios = {arm.name: _ratios(experiment, arm, shoppers, arms) for arm in experiment.arms}
    results = []
    for arm, own in ratios.items():
        lifts = {name: lift(ratio, ratios[control.name][name]) for name, ratio in own.items()}
        results.append(
            ArmResult(
                **{name: rate(ratio) if name in RATES else mean(ratio) for name, ratio in own.items()},
                arm=arm,
                shoppers=arms.count(arm),
                impressions=int(own["click_rate"].bottoms.sum()),
                lift=None if arm == control.name else Figures(**lifts),
            )
        )
    return ExperimentResult(experiment.id, control.name, results)


def _ratios(experiment: Experiment, arm: Arm, shoppers: Sequence[ShopperOutcome], arms: list[str]) -> dict[str, Ratio]:
    """One for each field of `Figures`."""
    lists = [
        [found for found in shopper.lists if (found.about.experiment, found.about.arm) == (experiment.id, arm.name)]
        for shopper in shoppers
    ]
    shown = np.array([len(own) for own in lists])
    clicked = np.array([sum(bool(found.clicked) for found in own) for own in lists])
    attached = np.array([sum(bool(found.revenue) for found in own) for own in lists])
    members = [shopper for shopper, name in zip(shoppers, arms, strict=True) if name == arm.name]
    orders, one_each = np.array([len(member.orders) for member in members]), np.ones(len(members))
    lines = np.array([sum(len(order.items) for order in member.orders) for member in members])
    revenue = np.array([member.revenue for member in members])
    return {
        "click_rate": Ratio(clicked, shown),
        "attach_rate": Ratio(attached, shown),
        "items_per_order": Ratio(lines, orders),
        "conversion": Ratio(np.minimum(orders, 1), one_each),
        "order_value": Ratio(revenue, orders),
        "revenue_per_shopper": Ratio(revenue, one_each),
    }
