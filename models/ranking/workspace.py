"""The scratch memory in which one query is answered."""

from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.simd.lanes import LANES
from sidecart.models.tables.layout import FEATURES, HIDDEN, NARROW, TOKENS, WIDTH, floats, ints, record

LEADS = 8  # The newest anchors, whose evidence is weighed. The rules apply to all of them.
CLICKS = 60
TRAIL, TRAIL_PARTNERS = 6, 12  # The items viewed last, and the partners of each that are considered.
POOL, INDEX = 2048, 1024
MOST_LINES = 4000  # Of a shopper's past.
MOST_HABITS = 3 * MOST_LINES + 1
BLOCKS = MOST_CANDIDATES // LANES
GRADES = 192

# Where a candidate came from.
REASONS = (
    "popular",
    "bought_together",
    "bought_next",
    "viewed_together",
    "complementary_category",
    "buy_again",
    "recently_viewed",
    "poincare_neighbour",
    "graph_neighbour",
    "embedding_neighbour",
    "bought_together",
    "goes_with_viewed",
)
POPULAR, PAIRS, NEXT, BROWSED, KINDS, HABITS, VIEWED, POINCARE, GRAPH, EMBEDDING, RISING, TRAILED = range(len(REASONS))
VIEW, CART, UNCART = range(3)


WORK = record(
    # Matrices come first, so that their rows fill whole cache lines. The ranker's have a lane for each candidate.
    features=floats(BLOCKS, FEATURES, LANES),
    hidden=floats(HIDDEN, LANES),
    narrow=floats(NARROW, LANES),
    # The user encoder's activations.
    tokens=floats(TOKENS, WIDTH),
    normed=floats(TOKENS, WIDTH),
    projected=floats(TOKENS, 3 * WIDTH),
    mixed=floats(TOKENS, WIDTH),
    wide=floats(TOKENS, 2 * WIDTH),
    keys=floats(WIDTH, TOKENS),
    attention=floats(TOKENS, TOKENS),
    # Set once, from the settings.
    candidates="i8",
    variety="f4",
    satisfaction="f4",
    uses=("u1", (len(REASONS),)),
    mask=floats(FEATURES),
    # Set for each batch.
    length="i8",  # Of a list.
    only_new="?",
    # The shopper's latest clicks, newest first.
    clicks="i8",
    click_rows=ints(CLICKS),
    click_kinds=ints(CLICKS),
    click_ages=floats(CLICKS),  # In days, as is the next.
    idle="f4",  # Since their latest order.
    # The anchors that are weighed, newest first, with their places among the batch's items. Without any,
    # the first stands for nobody.
    leads="i8",
    lead_rows=ints(LEADS),
    lead_places=ints(LEADS),
    lead_weights=floats(LEADS),  # Less for what has lain long in the cart.
    lead_habits=ints(LEADS),
    lead_kind_habits=ints(LEADS),
    trail="i8",
    trail_rows=ints(TRAIL),
    trail_weights=floats(TRAIL),
    browsed="?",  # Whether any anchor has been viewed, and so could have substitutes.
    # Items waiting to be offered.
    pooled="i8",
    pool_rows=ints(POOL),
    pool_weights=floats(POOL),
    pool_grades=ints(POOL),
    pool_order=ints(POOL),
    kind_weights=floats(4 * LANES),
    offered=ints(LANES),
    offered_habits=ints(LANES),
    grades=ints(GRADES + 1),
    # The candidates. The last block of lanes is filled up with nobody.
    size="i8",
    index=("i2", (INDEX,)),  # By hash of row: 1 + the candidate's number.
    rows=ints(MOST_CANDIDATES),
    habits=ints(MOST_CANDIDATES),
    reasons=ints(MOST_CANDIDATES),
    because=ints(MOST_CANDIDATES),  # The lead that it goes with best.
    related=ints(MOST_CANDIDATES),  # Whether it is bought with that anchor well above chance.
    scores=floats(MOST_CANDIDATES),
    kinds=ints(MOST_CANDIDATES),
    groups=ints(MOST_CANDIDATES),
    habit_keys=ints(MOST_HABITS),
)

PICK = record(row="i4", reason="i4", because="i4", score="f8")
