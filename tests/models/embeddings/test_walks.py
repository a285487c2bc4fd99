import numpy as np
import pytest

from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.embeddings.sequences import Sequences
from sidecart.models.embeddings.walks import WalkGraph, walk
from sidecart.models.shop import Click, EngagementFact, Order, Past, Product, TrainingEvent, Visit


@pytest.mark.parametrize(("p", "q"), [(1.0, 1.0), (0.25, 4.0), (4.0, 0.25), (2.0, 3.0)])
def test_steps_are_weighted_as_in_node2vec(p, q):
    # From 0 to 1, a walk can go back, on to 2, which neighbours 0, or out to 3, which is linked twice.
    graph = WalkGraph.of(np.array([[0, 1], [1, 2], [0, 2], [1, 3], [3, 1]], np.int32))
    walks = walk(graph, np.zeros(40_000, np.int32), 3, p, q, np.random.default_rng(0))
    thirds = walks[walks[:, 1] == 1, 2]
    weights = np.array([1 / p, 0, 1, 2 / q])
    np.testing.assert_allclose(np.bincount(thirds) / len(thirds), weights / weights.sum(), atol=0.01)


def test_extreme_biases_are_refused():
    with pytest.raises(ValueError, match="within a factor"):
        Embedding("node2vec", p=1e9)


@pytest.mark.parametrize("described_first", [True, False])
def test_eges_places_an_item_that_nobody_has_bought_by_its_category(described_first):
    rng = np.random.default_rng(0)
    products = [Product(f"{aisle}/{n}", category=("food", str(aisle)), price=2) for aisle in range(8) for n in range(6)]
    cold = [Product("cold", category=("food", "5"), brand="unheard of")]
    model = Embedding("eges", dimensions=16).describe(products + cold * described_first)
    assert "cold" not in model
    model.fit([f"{n % 8}/{item}" for item in rng.permutation(6)[:3]] for n in range(400))
    model.describe(cold * (not described_first))
    assert {near.item_id for near in model.nearest("cold", 6)} == {f"5/{n}" for n in range(6)}


def test_pairs_stay_within_a_sequence_and_skip_what_was_learned():
    sequences = Sequences.of([[1, 2, 3, 4], [], [5, 5, 6]], context=[2, 0, 0])
    assert sequences.pairs(2).tolist() == [[1, 3], [2, 3], [2, 4], [3, 4], [5, 6], [5, 6]]


def test_events_become_sequences_with_their_context():
    hour = 3_600_000
    clicks = (Click(0, "view", "1"), Click(hour, "view", "2"), Click(hour, "uncart", "3"))
    before = Visit(hour, Past((Order(0, "a", ("4",), (1,), (0,)),)), clicks[:2], clicks[2:])
    events = [
        Click(hour, "cart", "5"),
        Order(hour, "b", ("6", "7"), (1, 1), (0, 0)),
        EngagementFact(hour, "e", "8", "", 1),
    ]
    sequences = Sequences.of_events([TrainingEvent("u", event, before) for event in events], int)
    assert (sequences.items.tolist(), sequences.starts.tolist()) == ([2, 5, 4, 6, 7], [0, 2, 5])
    assert sequences.is_target.tolist() == [False, True, False, True, True]
