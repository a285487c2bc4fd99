"""The shop's clock, by which counts decay. It follows event time, but stray timestamps can neither race nor stop it."""

from typing import Any

from sidecart.models.compiled import inlined

DAY = 86_400_000
_QUORUM = 5  # Events in a row, all over a day from the clock, that show that time itself has moved.
_LONGEST_STEP = 7.0  # Days. A longer silence is a gap in the log, which says nothing against what was learned.


@inlined
def tick(shop: Any, ts: int) -> None:
    ahead = (ts - shop.mark) / DAY
    if not shop.mark:
        shop.mark = ts
    elif abs(ahead) <= 1:
        shop.dissent = 0
        shop.clock += max(ahead, 0.0)
        shop.mark = max(shop.mark, ts)
    elif shop.dissent + 1 < _QUORUM:
        shop.dissent += 1
    else:
        # Only a jump to new ground counts, so that partitions far apart can't wind the clock on by taking turns.
        shop.peak = max(shop.peak, shop.mark)
        shop.clock += min(max((ts - shop.peak) / DAY, 0.0), _LONGEST_STEP)
        shop.mark, shop.dissent = ts, 0
