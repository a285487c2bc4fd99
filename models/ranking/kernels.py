"""The entry points of the compiled code. `rank_queries` shows the steps in which a list is made."""

import numpy as np

from sidecart.models.compiled import kernel
from sidecart.models.intrinsics import prefetch
from sidecart.models.ranking.candidates import gather_candidates
from sidecart.models.ranking.encoder import encode_user
from sidecart.models.ranking.exclusions import exclusion
from sidecart.models.ranking.queries import CartRows, read_cart, read_clicks
from sidecart.models.ranking.scoring import describe_candidates, score_features
from sidecart.models.ranking.selection import select
from sidecart.models.ranking.user_features import bytes_used, habit_of, summarise_orders, user_at
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.layout import Arrays


@kernel
def rank_queries(
    model: Arrays,
    works: np.ndarray,
    networks: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    clicks: np.ndarray,
    picks: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Writes the lists end to end in `picks`, and where each one ends in `ends`."""
    work, network, row, click, end = works[0], networks[0], 0, 0, 0
    for number in range(len(queries)):
        query, user = queries[number], user_at(queries[number].user)
        hashes, moves = row + query.held, click + query.views
        cart = CartRows(rows[row : row + query.anchors], rows[row:hashes], rows[hashes : hashes + query.hashes])
        work.idle = max(query.now - user.shopper[0].latest, 0) / DAY_MS
        read_cart(model, work, cart, user, row)
        read_clicks(work, query.now, clicks[click:moves], clicks[moves : moves + query.cart_moves])
        gather_candidates(model, work, cart, user)
        describe_candidates(model, work, user, network)
        row, click = hashes + query.hashes, moves + query.cart_moves
        if number + 1 < len(queries):
            for anchor in rows[row : row + min(queries[number + 1].anchors, len(work.anchors))]:
                prefetch(model.nodes, anchor)
                prefetch(model.shortlists, anchor)
                prefetch(model.neighbours, anchor)
        score_features(network, work.size, work.scores)
        ends[number] = end = end + select(model, work, picks[end:])


@kernel
def summarise_user(
    tables: tuple[np.ndarray, np.ndarray, np.ndarray],
    works: np.ndarray,
    activations: np.ndarray,
    past: np.ndarray,
    refunded: np.ndarray,
    profile: np.ndarray,
    address: int,
) -> int:
    """Writes the shopper's `UserFeatures` at the address, and returns their size in bytes."""
    (nodes, vectors, encoder), user = tables, user_at(address)
    summarise_orders(nodes, works[0], past, refunded, user)
    encode_user(encoder[0], vectors, activations[0], past, profile, user.shopper[0])
    return bytes_used(user)


@kernel
def find_exclusion(model: Arrays, works: np.ndarray, cart: CartRows, address: int, row: int) -> int:
    """For the query that was ranked last."""
    user = user_at(address)
    return exclusion(model, works[0], cart, user, row, habit_of(user, row))


@kernel
def score_columns(works: np.ndarray, networks: np.ndarray, count: int) -> None:
    score_features(networks[0], count, works[0].scores)
