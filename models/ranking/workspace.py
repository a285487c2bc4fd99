"""The scratch memory in which one query is answered. Kernels call it `work`."""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import scatter
from sidecart.models.compiled import inlined
from sidecart.models.intrinsics import VECTOR
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.tables.layout import floats, ints, record

ANCHORS = 8  # The newest anchors, whose evidence is weighed. The exclusions apply to all of them.
CLICKS = 60
EARLIER_VIEWS, VIEW_PARTNERS = (
    6,
    12,
)  # The items viewed before the anchors, and the partners of each that are considered.
POOL, GRADES = 2048, 192
MOST_SOURCES = 32
_INDEX = 1024

VIEW, CART, UNCART = range(3)

ANCHOR = record(
    row="i4",
    place="i4",  # Among the batch's items.
    weight="f4",  # Less for what has lain long in the cart.
    habit="i4",  # The shopper's habit of it, and of its category.
    category_habit="i4",
)
RECENT_CLICK = record(row="i4", kind="i4", age="f4")  # In days.
EARLIER_VIEW = record(row="i4", weight="f4")

CANDIDATE = record(
    row="i4",
    source="i4",
    habit="i4",
    # What the shopper has done with it in their latest clicks.
    views="f4",
    view_chance="f4",  # That those views end in a purchase, by a rule of thumb.
    last_cart_move="f4",  # 1 into the cart, -1 out of it, or 0.
    click_place="i4",  # Of the latest, counting back from 1; 0 for none.
    click_age="f4",
    view_links="f4",  # How well it goes with the earlier views.
)

# How a candidate stands to the anchor that it goes with best.
MATCH = record(
    number="i4",  # Which of `anchors` that is.
    pair_slot="i4",  # Of the link from the anchor to the candidate.
    shoppers="f4",  # With the next two, as in `Affinity`.
    lift="f4",
    shopper_lift="f4",
    fit="f4",
    chance="f4",  # That the candidate is bought, given this anchor,
    summed_chance="f4",  # and the same summed over all the anchors.
    category_chance="f4",  # That anything of its category is.
)

WORK = record(
    # From the caller.
    enabled=("u1", (MOST_SOURCES,)),
    length="i8",  # Of the list.
    only_new="?",
    # From the query.
    budget="i8",  # About how many candidates to gather.
    idle="f4",  # Days since the shopper's latest order.
    views_today="f4",
    any_anchor_clicked="?",  # Only then can the anchors have substitutes.
    anchors_unsold="?",  # Every anchor is known only by its title or its own vector.
    held_hashes="i8",  # A bit for each product and family that the cart rules out, to spare most items the search.
    anchor_count="i8",
    anchors=(ANCHOR, (ANCHORS,)),  # Newest first. Without any, the first is row 0.
    click_count="i8",
    clicks=(RECENT_CLICK, (CLICKS,)),  # Newest first.
    earlier_view_count="i8",
    earlier_views=(EARLIER_VIEW, (EARLIER_VIEWS,)),
    # What a source is putting in order: see pool.py.
    pooled="i8",
    pool_rows=ints(POOL),
    pool_weights=floats(POOL),
    pool_order=ints(POOL),
    grades=ints(GRADES + 1),
    # The candidates.
    source="i8",  # The one whose turn it is.
    size="i8",
    index=("i2", (_INDEX,)),  # A hash table of rows: 1 + the candidate's number.
    candidates=(CANDIDATE, (MOST_CANDIDATES,)),
    matches=(MATCH, (MOST_CANDIDATES,)),
    scores=floats(MOST_CANDIDATES),
    # Selection's copies, which it changes.
    adjusted=floats(MOST_CANDIDATES),
    categories=ints(MOST_CANDIDATES),
    products=ints(MOST_CANDIDATES),
)


def scratch(dtype: np.dtype) -> np.ndarray:
    """One zeroed record that starts on a cache line."""
    memory = np.zeros(dtype.itemsize + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: dtype.itemsize].view(dtype)


@inlined
def whole_vectors(count: int) -> int:
    """A vectorised loop is quickest if it runs on to the end of its last vector."""
    return (count + VECTOR - 1) // VECTOR * VECTOR


@inlined
def index_place(work: Any, row: int) -> int:
    """Where in `work.index` the row is, or else would go."""
    at = scatter(row) & (_INDEX - 1)
    while work.index[at] and work.candidates[work.index[at] - 1].row != row:
        at = (at + 1) & (_INDEX - 1)
    return at


@inlined
def candidate_number(work: Any, row: int) -> int:
    """-1 for a row that is not a candidate."""
    return work.index[index_place(work, row)] - 1
