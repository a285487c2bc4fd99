"""What each placement earned, day by day."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime, tzinfo
from typing import Any

from msgspec import Struct

from sidecart.streams.merchandising.attribution import ListOutcome
from sidecart.streams.merchandising.results import ExperimentResult


class Earnings(Struct):
    impressions: int  # Lists shown. A list counts once for a shopper, on the day when they first saw it.
    clicks: int  # Their items that were viewed or put in the cart.
    attached: int  # Lists from which a clicked item was bought.
    click_rate: float  # Lists with a click, of lists shown.
    attach_rate: float
    revenue: float  # Of the clicked items that were bought.
    filler_share: float | None  # Of the items shown. Null where no rec_id says.


class DailyEarnings(Earnings):
    day: date


class PlacementReport(Struct):
    placement: str | None  # Null for the lists that had none.
    total: Earnings
    days: list[DailyEarnings]  # Oldest first, and only those with an impression.


class ShopReport(Struct):
    placements: list[PlacementReport]
    experiment: ExperimentResult | None


def placement_reports(lists: Iterable[ListOutcome], zone: tzinfo) -> list[PlacementReport]:
    groups: dict[str, dict[date, list[ListOutcome]]] = defaultdict(lambda: defaultdict(list))
    for found in lists:
        groups[found.about.placement or ""][datetime.fromtimestamp(found.ts / 1000, zone).date()].append(found)
    return [
        PlacementReport(
            placement or None,
            Earnings(**_earnings([found for own in days.values() for found in own])),
            [DailyEarnings(**_earnings(days[day]), day=day) for day in sorted(days)],
        )
        for placement, days in sorted(groups.items())
    ]


def _earnings(lists: Sequence[ListOutcome]) -> dict[str, Any]:
    attached, items = sum(bool(found.revenue) for found in lists), sum(found.about.items or 0 for found in lists)
    return {
        "impressions": len(lists),
        "clicks": sum(len(found.clicked) for found in lists),
        "attached": attached,
        "click_rate": sum(bool(found.clicked) for found in lists) / len(lists),
        "attach_rate": attached / len(lists),
        "revenue": round(sum(value for found in lists for value in found.revenue.values()), 4),
        "filler_share": sum(found.about.fillers for found in lists) / items if items else None,
    }
