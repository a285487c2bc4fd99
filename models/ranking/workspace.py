"""The scratch memory in which one query is answered. Kernels call it `work`."""

from typing import Any

import numpy as np

from sidecart.models.arithmetic import scatter
from sidecart.models.compiled import inlined
from sidecart.models.intrinsics import DENSE_ROWS, VECTOR
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.shop import INTENTS
from sidecart.models.tables.layout import OPTIONS, WIDTH, floats, ints, record

ANCHORS = 8  # The newest anchors, whose evidence is weighed. The exclusions apply to all of them.
CLICKS = 60
# The items viewed before the anchors, and the partners of each that are considered.
EARLIER_VIEWS, VIEW_PARTNERS = 6, 12
POOL, GRADES = 2048, 192
MOST_SOURCES = 32
_INDEX = 1024

SUPPORTS = 640
MOST_HABITS, FAVOURITES = 16_400, 224
REMEMBERED_OPTIONS = 4 * OPTIONS

VIEW, CART, UNCART = range(3)
COMPLEMENTS, NEXT, FOR_YOU, SIMILAR = range(len(INTENTS))

ANCHOR = record(
    row="i4",
    place="i4",  # Among the batch's items.
    weight="f4",  # 1 for the newest, and less the further back or the longer ago it was picked.
    habit="i4",  # The shopper's habit of it, and of its category.
    category_habit="i4",
)
RECENT_CLICK = record(row="i4", kind="i4", age="f4")  # In days.
EARLIER_VIEW = record(row="i4", weight="f4")

# A product or group on the anchors' shortlists, or a group that is in the cart. See support.py.
SUPPORT = record(
    row="i4",
    place="i2",  # In `support_index`.
    is_item="i2",
    total="f4",  # Its weights on the anchors' shortlists, summed;
    best="f4",  # the highest of them,
    anchor="i4",  # and which anchor's that is.
    in_cart="i4",  # How many things in the cart are of this group.
)
# How the shopper has bought a product before, relative to the cart. See routine.py.
ROUTINE = record(
    after="f4",  # On a line soon after one of the newest anchors,
    before="f4",  # or soon before,
    near_category="f4",  # or near anything of the newest anchor's category.
    with_cart="f4",  # In orders like this cart.
    is_set="i4",
)

CANDIDATE = record(
    row="i4",  # The product,
    variant="i4",  # and the item of it that is listed.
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
    shoppers="f4",  # With the next four, the `Affinity` of their types.
    group_chance="f4",
    lift="f4",
    shopper_lift="f4",
    near_lift="f4",
    excess_near_lift="f4",  # With this anchor or the newest, whichever is the greater after weighting.
    fit="f4",  # With the next three, by their types' affinity or by their own, whichever `best_affinity` takes.
    best_lift="f4",
    best_shoppers="f4",
    is_complement="f4",
    chance="f4",  # That the candidate is bought, given this anchor,
    summed_chance="f4",  # and about the same given all the anchors.
)

WORK = record(
    # From the caller.
    enabled=("u1", (len(INTENTS), MOST_SOURCES)),
    asked_intent="i8",
    length="i8",  # Of the list.
    only_new="?",
    # From the query.
    intent="i8",  # Without an anchor, a list that needs one is made as for_you.
    seed="i8",
    cart_size="f4",
    anchor_in_cart="f4",  # 0 if the newest anchor was only viewed, or has been bought.
    cart_options=("u2", (REMEMBERED_OPTIONS,)),
    budget="i8",  # About how many candidates to gather.
    idle="f4",  # Days since the shopper's latest order.
    views_today="f4",
    any_anchor_clicked="?",  # Only then can the anchors have substitutes.
    anchors_unsold="?",  # Every anchor is known only by its title or its own vector.
    held_hashes="i8",  # A bit for each product in the cart, to spare most items the search.
    anchor_count="i8",
    anchors=(ANCHOR, (ANCHORS,)),  # Newest first. Without any, the first is row 0.
    click_count="i8",
    clicks=(RECENT_CLICK, (CLICKS,)),  # Newest first.
    earlier_view_count="i8",
    earlier_views=(EARLIER_VIEW, (EARLIER_VIEWS,)),
    support_count="i8",
    support_index=("i2", (2048,)),  # A hash table of rows.
    supports=(SUPPORT, (SUPPORTS,)),  # From 1 on.
    similar_orders="f4",  # The sum of the weights in `with_cart`.
    routine_count="i8",
    routine_habits=ints(MOST_HABITS),
    routines=(ROUTINE, (MOST_HABITS,)),  # By habit.
    screened=(record(number="i2", passed_filter="?"), (FAVOURITES,)),  # See favourites.py.
    # The user encoder's last layers. Only the first row of each is used.
    visit_token=floats(DENSE_ROWS, WIDTH),
    visit_summary=floats(DENSE_ROWS, WIDTH),
    head=floats(DENSE_ROWS, 2 * WIDTH),
    emphasis=floats(WIDTH),  # How much each axis of a distance matters to this shopper now,
    taste=floats(WIDTH),  # and what they like.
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
    types=ints(MOST_CANDIDATES),
    categories=ints(MOST_CANDIDATES),
    sensitivities=floats(MOST_CANDIDATES),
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
