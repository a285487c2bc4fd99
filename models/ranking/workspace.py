"""What one query is made of, and the scratch memory in which it is answered."""

from typing import Any, NamedTuple

from sidecart.models.compiled import bits, part
from sidecart.models.settings import MOST_CANDIDATES
from sidecart.models.tables.layout import FEATURES, HIDDEN, NARROW, TOKENS, WIDTH, floats, ints, record

LEADS = 8  # The newest anchors, whose evidence is weighed. The rules apply to all of them.
CLICKS = 60
TRAIL, TRAIL_PARTNERS = 6, 12  # The items viewed last, and the partners of each that are considered.
POOL, INDEX, BARRED = 2048, 1024, 512
_GRADES = 192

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


class Request(NamedTuple):
    """Positions in the int64 array that carries a query. The four lists follow the header, in this order."""

    now: int
    length: int
    only_new: int
    anchors: int  # How many rows there are of each: anchors,
    cart: int  # cart items,
    keys: int  # the groups and families of those that the model lacks,
    clicks: int  # and (row, kind of click, time) triples.


R = Request(*range(len(Request._fields)))
REQUEST_HEADER = len(R)

WORK = record(
    # Set once, from the settings.
    candidates="i8",
    variety="f4",
    satisfaction="f4",
    uses=("u1", (len(REASONS),)),
    mask=floats(FEATURES),
    # The anchors that are weighed, newest first, with their places among the query's anchors.
    leads="i8",
    lead_rows=ints(LEADS),
    lead_places=ints(LEADS),
    lead_weights=floats(LEADS),  # Less for what has lain long in the cart.
    trail="i8",
    trail_rows=ints(TRAIL),
    trail_weights=floats(TRAIL),
    browsed="?",  # Whether any anchor has been viewed, and so could have substitutes.
    barred=("u1", (BARRED,)),  # A Bloom filter over the groups and families that are kept out.
    # Items waiting to be offered.
    pooled="i8",
    pool_rows=ints(POOL),
    pool_weights=floats(POOL),
    pool_order=ints(POOL),
    grades=ints(_GRADES + 1),
    # The candidates.
    size="i8",
    index=("i2", (INDEX,)),  # By hash of row: 1 + the candidate's number.
    rows=ints(MOST_CANDIDATES),
    habits=ints(MOST_CANDIDATES),
    reasons=ints(MOST_CANDIDATES),
    because=ints(MOST_CANDIDATES),  # A place among the query's anchors, or -1.
    related=("u1", (MOST_CANDIDATES,)),  # Whether it is bought with that anchor well above chance.
    features=floats(MOST_CANDIDATES, FEATURES),
    hidden=floats(MOST_CANDIDATES, HIDDEN),
    narrow=floats(MOST_CANDIDATES, NARROW),
    scores=floats(MOST_CANDIDATES),
    kinds=ints(MOST_CANDIDATES),
    groups=ints(MOST_CANDIDATES),
    # The user encoder's activations.
    tokens=floats(TOKENS, WIDTH),
    normed=floats(TOKENS, WIDTH),
    projected=floats(TOKENS, 3 * WIDTH),
    mixed=floats(TOKENS, WIDTH),
    wide=floats(TOKENS, 2 * WIDTH),
    attention=floats(TOKENS),
)

PICK = record(row="i4", reason="i4", because="i4", score="f8")


@part
def pool(work: Any, row: int, weight: float) -> None:
    if work.pooled < POOL:
        work.pool_rows[work.pooled], work.pool_weights[work.pooled] = row, weight
        work.pooled += 1


@part
def drain(work: Any) -> int:
    """Empties the pool into `pool_order`, heaviest first to within a tenth, and returns how many there were."""
    size, work.pooled = work.pooled, 0
    for grade in range(_GRADES + 1):
        work.grades[grade] = 0
    for at in range(size):
        work.grades[_grade(work.pool_weights[at]) + 1] += 1
    for grade in range(_GRADES):
        work.grades[grade + 1] += work.grades[grade]
    for at in range(size):
        grade = _grade(work.pool_weights[at])
        work.pool_order[work.grades[grade]] = work.pool_rows[at]
        work.grades[grade] += 1
    return size


@part
def _grade(weight: float) -> int:
    return min(max((bits(256.0) - bits(weight)) >> 20, 0), _GRADES - 1)
