"""The record types that a model version is made of. A change to a released one needs a new LAYOUT and a migration.

Items, types and categories are all *nodes* of one co-purchase graph, with one numbering, so the same code counts each.
Row 0 stands for an unknown item and ends a list; all its counts are zero. Times are days on the shop's clock.
"""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.settings import MOST_ATTRIBUTES, NUMERIC_SETTINGS

LAYOUT = 3

WIDTH = 32  # Of the network's vectors.
POINCARE_WIDTH = OPINION_WIDTH = 16
SIZE_CLASSES = 10  # A node has BUCKET << n link slots, for n below SIZE_CLASSES.
BEST_SELLERS = 1024
CLOCK_QUORUM = 3  # Shoppers who must have reached a time before it is the shop's "now".
NEVER_IDLE = 1e9  # The `last_seen` of an item that the catalogue lists.

OPTIONS = 8

# A node's status. Only ON_SALE may be listed. CLICKED_ONLY is an id that no order or catalogue entry has confirmed, and
# PARENT_ONLY one that only its variants' entries name.
FREE, ON_SALE, SOLD_OUT, RETIRED, NOT_AN_ITEM, CLICKED_ONLY, PARENT_ONLY = range(7)
IN_RANGE = (ON_SALE, SOLD_OUT, PARENT_ONLY)  # What the shop sells, in stock or not.
# A node's level. A group is a type or a category. Links join nodes of one level.
ITEM, GROUP = LEVELS = range(2)


ATTRIBUTES = tuple(f"attribute_{n + 1}" for n in range(MOST_ATTRIBUTES))  # Those that `item_attributes` names.


def record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def floats(*shape: int) -> tuple[str, tuple[int, ...]]:
    return "f4", shape


def ints(*shape: int) -> tuple[str, tuple[int, ...]]:
    return "i4", shape


NODE = record(
    status="i4",
    level="i2",
    is_fee="i2",
    product_row="i4",  # Of a variant: its parent, which has the counts of all its variants. Otherwise 0.
    type="i4",  # The row of its learned type, or else of its category, or 0. See catalogue/taxonomy.py.
    category="i4",  # The row of its leaf category, or 0. A category is its own.
    family="i4",  # A hash, or 0.
    is_narrow="i2",  # Whether that family is a small part of the catalogue.
    has_content="i1",  # Whether a title or the shop's own vector describes it.
    size="i1",  # Which size word its title has, or 0.
    product="i4",  # A hash that the variants of one product share.
    brand="i4",  # A hash, or 0.
    last_seen="f4",  # The last sale or click.
    link_start="i4",  # Its slots in the `partners` and `links` tables.
    link_slots="i4",
    pair_orders="f4",  # Its links' counts, summed: the margins that say what chance would give.
    pair_shoppers="f4",
    pair_near="f4",
    orders="f4",
    shoppers="f4",
    repeats="f4",  # Purchases by a shopper who had bought it before,
    log_gaps="f4",  # and the sums over them of log2(days between), and of its square.
    squared_log_gaps="f4",
    # The next five decay with a half-life of 2, 12 or 60 days. They are stored as they stood on the day `decayed_to`.
    decayed_to="f4",
    sales_2d="f4",
    sales_12d="f4",
    sales_60d="f4",
    clicks_2d="f4",
    clicks_12d="f4",
    clicks="f4",  # Shoppers who viewed it, and those who put it in a cart.
    order_lines="f4",  # The lengths of its orders, summed.
    first_sold="f4",
    last_sold="f4",
    price="f4",  # The catalogue's, or else the first paid.
    rating="f4",
    satisfaction="f4",  # Around 0; below it, buyers are unhappy.
    members_row="i4",  # The row in `members` of a group, or of a product that has variants.
    even_words="i8",  # With the next, one bit for each term of the title, by its hash.
    odd_words="i8",
    options=("u2", (OPTIONS,)),  # Hashes of what may be a variant's size or colour.
    own_orders="f4",  # Orders that named this very id, and not one of its variants.
    listed_at="f4",
    **dict.fromkeys(ATTRIBUTES, "f4"),
)

# From a node to a partner.
LINK = record(
    orders="f4",
    shoppers="f4",
    recent="f4",  # Orders at a half-life of 60 days, as they would stand on the shop's `landmark` day.
    close="f4",  # Orders, each divided by the number of lines between the two.
    near="f4",  # Shoppers who had the two at most two lines apart.
    viewed="f4",  # Shoppers who viewed both in one visit.
    after="f4",  # Shoppers who chose the partner soon afterwards: directed, unlike the rest.
)

# A node's best partners, best first; new items that go with it; and what shoppers view in its place.
SHORTLIST = record(rows=ints(80), weights=floats(80), rising=ints(2), rivals=ints(6))
# A group's best sellers with their shares of it, and its new items; or a product's best-selling variants.
# A group also has a Bloom filter of the groups that go with it: see tables/partner_filter.py.
MEMBERS = record(rows=ints(24), weights=floats(24), on_trial=ints(4), partner_filter=("u1", (256,)))
NEIGHBOURS = record(poincare=ints(8), graph=ints(8), embedding=ints(8), similar=ints(8))
VECTORS = record(source=floats(WIDTH), target=floats(WIDTH), content=floats(WIDTH))

SHOP = record(
    now="f8",
    origin="f8",  # The clock's day 0, in days since 1970.
    idle_before="f8",  # An item last seen before this day is idle.
    latest_shoppers=("i8", (CLOCK_QUORUM,)),  # Hashes of the shoppers with the latest events, and those events' days.
    latest_days=("f8", (CLOCK_QUORUM,)),
    landmark="f8",  # Forward decay (Cormode et al., 2009): an order adds 2 ** ((its day - landmark) / 60) to a count,
    landmark_decay="f8",  # and this factor brings such a count to today.
    recent="f8",  # All orders, decayed as a link's are.
    counted_orders="f8",  # Those that added to the counts, which a bot's do not.
    orders="i8",  # With the next three, the tally: it tells whether two models have learned the same events.
    lines="i8",
    checksum="i8",
    refunds="i8",
    trainings="i8",  # Of the network.
    pair_orders=("f8", (len(LEVELS),)),  # The nodes' margins, summed over each level.
    pair_shoppers=("f8", (len(LEVELS),)),
    pair_near=("f8", (len(LEVELS),)),
    long_orders="i8",  # Those of four lines or more, and how many of them had their lines sorted by id.
    sorted_orders="i8",
    has_variants="i8",
    deferred="i8",  # Rows in use in the table of that name.
    used_slots="i8",  # Link slots handed out.
    spare=ints(SIZE_CLASSES),  # For each size, the first of the blocks of slots that were handed back.
    best_sellers=ints(BEST_SELLERS),
)

SETTINGS = record(**dict.fromkeys(NUMERIC_SETTINGS, "f4"))  # As kernels read them. Not stored.

# The ranker has a network for each intent. Weights are stored by feature name, so that a model outlives changes to the
# set of features.
HIDDEN, NARROW = 48, 16
FEATURE_WEIGHTS = record(
    name="S48",  # Empty in a row that is not in use.
    intent="i4",
    direct="f4",  # Straight to the score,
    to_chance="f4",  # and to the log-odds of a purchase.
    low="f4",  # The range that training saw. The hidden layers' input is clipped to it.
    high="f4",
    hidden=floats(HIDDEN),
)
# One row for each intent.
RANKER_LAYERS = record(
    bias=floats(HIDDEN),
    second=floats(HIDDEN + 1, NARROW),
    last=floats(NARROW),
    to_chance=floats(NARROW),
    chance_bias="f4",
)

# The first token is the profile; the rest are orders, newest first. Each layer's last row is its bias.
TOKENS, HEADS, PROFILE_BUCKETS = 16, 2, 256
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
    visit=floats(WIDTH + 1, WIDTH),  # From the cart and the latest views to the head's input.
)

# The rest are for the learner alone. See counting/ledger.py, counting/decay.py and catalogue/descriptions.py.
LEDGER = record(key="i8", latest="u4", times="u4")
DEFERRED = record(day="f4", row="i4", partner="i4", sales="f4", clicks="f4")
CATEGORY_LEVELS, TITLE_WORDS, TITLE_TERMS = 4, 12, 10
# The item encoder's input, as hashes. `title` tells whether a title has changed; `encoded`, whether it has been read.
DESCRIPTION = record(id="i4", category=ints(CATEGORY_LEVELS), words=ints(TITLE_WORDS), title="i4", encoded="i4")

RECORD_TABLES = {
    "shop": SHOP,
    "nodes": NODE,
    "links": LINK,
    "shortlists": SHORTLIST,
    "members": MEMBERS,
    "neighbours": NEIGHBOURS,
    "vectors": VECTORS,
    "feature_weights": FEATURE_WEIGHTS,
    "ranker_layers": RANKER_LAYERS,
    "encoder": ENCODER,
    LEARNER_ONLY + "deferred": DEFERRED,
}


class Counts(NamedTuple):
    """The arrays that the counting kernels write."""

    shop: np.ndarray
    nodes: np.ndarray
    partners: np.ndarray
    links: np.ndarray
    deferred: np.ndarray
    stale: np.ndarray  # By node: changed since the last refresh.
    changed: np.ndarray  # By link slot: changed since the last patch,
    reassigned: np.ndarray  # and given to another partner.


class Arrays(NamedTuple):
    """The arrays that the ranking kernels read."""

    settings: np.ndarray
    shop: np.ndarray
    nodes: np.ndarray
    partners: np.ndarray
    links: np.ndarray
    shortlists: np.ndarray
    members: np.ndarray
    neighbours: np.ndarray
    vectors: np.ndarray
    poincare: np.ndarray
    opinions: np.ndarray
    encoder: np.ndarray
