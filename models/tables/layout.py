"""The records of a model version. Raise LAYOUT with any change to them, or to the ranker's features.

Items and kinds (leaf categories) are both nodes, with one numbering, so one piece of code counts either.
Row 0 is nobody: it stands for an unknown item and ends a list, and all its counts are zero.
Times are days on the shop's clock (see counting/clock.py).
"""

from typing import Any, NamedTuple

import numpy as np

LAYOUT = 2

WIDTH = 32  # Of the network's vectors.
POINCARE_WIDTH = 16
FAST_DAYS, MEDIUM_DAYS, SLOW_DAYS = 2.0, 12.0, 60.0  # Half-lives.
IDLE_DAYS = 400.0  # Without a sale, a view or a catalogue record, an item expires; a yearly season does not.
BUCKET, SIZE_CLASSES = 8, 10  # A node has BUCKET << n link slots, for n below SIZE_CLASSES.
POPULAR = 1024

FREE, ON_SALE, SOLD_OUT, RETIRED, KIND = range(5)


def record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def floats(*shape: int) -> tuple[str, tuple[int, ...]]:
    return "f4", shape


def ints(*shape: int) -> tuple[str, tuple[int, ...]]:
    return "i4", shape


NODE = record(
    status="i4",
    kind="i4",  # 0 without a category. A kind is of its own kind.
    family="i4",  # This and the next two are hashes, 0 for none.
    group="i4",  # Shared by variants.
    brand="i4",
    price="f4",  # The catalogue's, or else the last paid.
    even_words="i8",  # With the next, one bit for each word of the title, by its hash.
    odd_words="i8",
    rating="f4",
    satisfaction="f4",  # Around 0; below it, buyers are unhappy.
    start="i4",  # Its link slots.
    slots="i4",
    shelf="i4",  # A kind's row in `members`.
    seen="f4",  # The last sign of life.
    first_sold="f4",
    last_sold="f4",
    orders="f4",
    shoppers="f4",
    pair_orders="f4",  # The margins of the pair tables, which give what chance would bring.
    pair_shoppers="f4",
    views="f4",
    repeats="f4",  # Purchases by a shopper who had it already,
    log_gaps="f4",  # and the sums of log2(days since) over them, and of its square.
    squared_log_gaps="f4",
    stamp="f4",  # The time to which the next five have decayed.
    fast="f4",
    medium="f4",
    slow="f4",
    looks="f4",  # Views and carts, at the medium half-life.
    glances="f4",  # The same, at the fast one.
    size="f4",  # Its orders' lengths, summed.
)

# From a node to a partner of its own level.
LINK = record(
    orders="f4",
    shoppers="f4",
    recent="f4",  # Orders at the slow half-life, in units of the shop's `landmark`.
    close="f4",  # Orders, counting for less the further apart the two lines were.
    viewed="f4",  # Visits that viewed both.
    after="f4",  # Times that the partner was chosen later: directed, unlike the rest.
)

SHORTLIST = record(rows=ints(80), weights=floats(80), rising=ints(2))  # A node's best partners, best first.
MEMBERS = record(rows=ints(24), weights=floats(24))  # A kind's best sellers, and their shares of it.
NEIGHBOURS = record(poincare=ints(8), graph=ints(8), embedding=ints(8))
VECTORS = record(source=floats(WIDTH), target=floats(WIDTH), content=floats(WIDTH))

SHOP = record(
    clock="f8",
    mark="i8",  # The event time that the clock stands at.
    peak="i8",  # The latest that it has stood at.
    dissent="i8",
    landmark="f8",
    orders="i8",
    lines="i8",
    checksum="i8",
    refunds="i8",
    trainings="i8",  # Of the network.
    slow="f8",  # Orders at the slow half-life, in units of `landmark`.
    pair_orders=("f8", (2,)),  # Over all items, and over all kinds.
    pair_shoppers=("f8", (2,)),
    used="i8",  # Link slots handed out.
    spare=ints(SIZE_CLASSES),  # Heads of the lists of blocks handed back.
    popular=ints(POPULAR),
)

# Each layer's last row is its bias.
FEATURES, HIDDEN, NARROW = 68, 48, 16
RANKER = record(
    direct=floats(FEATURES), first=floats(FEATURES + 1, HIDDEN), second=floats(HIDDEN + 1, NARROW), last=floats(NARROW)
)

TOKENS, HEADS, PROFILE_BUCKETS = 16, 2, 256  # The first token is the profile; the rest are orders, newest first.
ENCODER = record(
    attends="f4",  # 0 leaves the Transformer block out, so that tokens are only averaged.
    reads_orders="f4",
    positions=floats(TOKENS, WIDTH),
    profile=floats(PROFILE_BUCKETS, WIDTH),
    attention=floats(WIDTH + 1, 3 * WIDTH),
    merge=floats(WIDTH + 1, WIDTH),
    widen=floats(WIDTH + 1, 2 * WIDTH),
    narrow=floats(2 * WIDTH + 1, WIDTH),
    head=floats(WIDTH + 1, 2 * WIDTH),
)

RECORD_TABLES = {
    "shop": SHOP,
    "nodes": NODE,
    "links": LINK,
    "shortlists": SHORTLIST,
    "members": MEMBERS,
    "neighbours": NEIGHBOURS,
    "vectors": VECTORS,
    "ranker": RANKER,
    "encoder": ENCODER,
}


class Counts(NamedTuple):
    """The arrays that the counting kernels write."""

    shop: np.ndarray
    nodes: np.ndarray
    partners: np.ndarray
    links: np.ndarray
    stale: np.ndarray  # By node: changed since the last refresh.
    changed: np.ndarray  # By link slot: changed since the last patch,
    reassigned: np.ndarray  # and given to another partner.


class Arrays(NamedTuple):
    """The arrays that the ranking kernels read."""

    shop: np.ndarray
    nodes: np.ndarray
    partners: np.ndarray
    links: np.ndarray
    shortlists: np.ndarray
    members: np.ndarray
    neighbours: np.ndarray
    vectors: np.ndarray
    poincare: np.ndarray
    ranker: np.ndarray
