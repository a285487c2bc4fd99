"""Which arm of an experiment a shopper is in."""

from bisect import bisect_right
from itertools import accumulate

from xxhash import xxh3_64_intdigest

from sidecart.streams.merchandising.rules import Arm, Experiment


def arm_of(experiment: Experiment, user_id: str) -> Arm:
    """The same in every process and for good, as long as the id and the shares stay as they are."""
    bounds = list(accumulate(arm.share for arm in experiment.arms))
    point = (xxh3_64_intdigest(f"{experiment.id}/{user_id}".encode()) >> 11) / 2**53
    return experiment.arms[min(bisect_right(bounds, point * bounds[-1]), len(bounds) - 1)]
