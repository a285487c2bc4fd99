"""The entry points of the compiled code. `rank_queries` shows the steps in which a list is made."""

import numpy as np

from sidecart.models.compiled import kernel
from sidecart.models.ranking.candidates import clear_candidates, consider, gather_candidates
from sidecart.models.ranking.encoder import encode_user, encode_visit
from sidecart.models.ranking.prefetching import prefetch_anchors, prefetch_shopper
from sidecart.models.ranking.queries import CartRows, read_cart, read_clicks
from sidecart.models.ranking.routine import recall_routine
from sidecart.models.ranking.scoring import chance_of, describe_candidates, score_features
from sidecart.models.ranking.selection import select
from sidecart.models.ranking.support import merge_shortlists
from sidecart.models.ranking.user_features import bytes_used, note_feedback, summarise_orders, user_at
from sidecart.models.ranking.workspace import candidate_number
from sidecart.models.shop import DAY_MS
from sidecart.models.tables.layout import Arrays, record
from sidecart.models.tables.statistics import product_of

ASSESSMENT = record(row="i8", exclusion="i8", chance="f8")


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
    asked_about: np.ndarray,
) -> None:
    """Writes the lists end to end in `picks`, and where each one ends in `ends`.

    If there are items `asked_about`, they are the candidates, and their records are filled in instead.
    """
    work, network, row, click, end = works[0], networks[0], 0, 0, 0
    for number in range(len(queries)):
        query, user = queries[number], user_at(queries[number].user)
        hashes, moves = row + query.held, click + query.views
        cart = CartRows(rows[row : row + query.anchors], rows[row:hashes], rows[hashes : hashes + query.hashes])
        work.idle, work.anchor_in_cart = max(query.now - user.shopper[0].latest, 0) / DAY_MS, query.in_cart
        read_cart(model, work, cart, user, row)
        work.seed = (query.now + query.now // 1000 + user.shopper[0].latest + 7919 * work.anchors[0].row) % (1 << 30)
        read_clicks(model, work, query.now, clicks[click:moves], clicks[moves : moves + query.cart_moves])
        merge_shortlists(model, work, cart.held)
        recall_routine(work, user)
        encode_visit(model.encoder[0], model.vectors, work, user.shopper[0])
        clear_candidates(work)
        for item in asked_about:
            item.exclusion = consider(model, work, cart, user, item.row, True)
        if not len(asked_about):
            gather_candidates(model, work, cart, user)
        describe_candidates(model, work, user, network)
        row, click = hashes + query.hashes, moves + query.cart_moves
        if number + 1 < len(queries):
            following = queries[number + 1]
            prefetch_anchors(model, rows[row + max(following.anchors - len(work.anchors), 0) : row + following.anchors])
            prefetch_shopper(following.user)
        weights = network.weights[work.intent]
        score_features(network, weights, work.size, work.scores)
        for item in asked_about:
            item.chance = chance_of(network, weights, candidate_number(work, product_of(model.nodes, item.row)))
        ends[number] = end = end + select(model, work, user, network, picks[end:])


@kernel
def summarise_user(
    tables: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    works: np.ndarray,
    activations: np.ndarray,
    past: np.ndarray,
    feedback: np.ndarray,
    profile: np.ndarray,
    address: int,
) -> int:
    """Writes the shopper's `UserFeatures` at the address, and returns their size in bytes."""
    (nodes, vectors, encoder, opinions), user = tables, user_at(address)
    summarise_orders(nodes, works[0], past, user)
    note_feedback(nodes, opinions, feedback, user)
    encode_user(encoder[0], vectors, activations[0], past, profile, user.shopper[0])
    return bytes_used(user)


@kernel
def score_columns(works: np.ndarray, networks: np.ndarray, count: int) -> None:
    score_features(networks[0], networks[0].weights[works[0].intent], count, works[0].scores)
