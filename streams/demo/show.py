"""Printing recommendations for people."""

from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text

from sidecart.streams.engine.recommendation import Recommendation

ROWS = 6


def side_by_side(lists: Sequence[Recommendation], titles: Mapping[str, str]) -> Table:
    anchors = "; ".join(titles.get(anchor, anchor) for anchor in lists[0].anchors)
    table = Table(title=Text(f"In the cart: {anchors}"), title_justify="left", expand=True)
    for found in lists:
        table.add_column(f"Household {found.user_id} (model {found.model})", ratio=1)
    for picks in zip(*(found.items[:ROWS] for found in lists), strict=False):
        table.add_row(*(Text.assemble(titles.get(p.item_id, p.item_id), (f"\n  {p.reason}", "dim")) for p in picks))
    return table
