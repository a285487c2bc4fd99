from copy import deepcopy

import numpy as np
import pytest

from sidecart.models.embeddings.descent import descend
from sidecart.models.embeddings.negatives import Negatives
from sidecart.models.embeddings.neighbours import NeighbourIndex
from sidecart.models.embeddings.poincare import EuclideanTrainer, LorentzTrainer, PoincareSettings, PoincareTrainer
from sidecart.models.embeddings.spaces import BALL, FLAT, HYPERBOLOID, SPHERE

AISLE = 10
TRAINERS = [PoincareTrainer, LorentzTrainer, EuclideanTrainer]


def aisle_pairs(items, count, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.integers(items, size=count)
    return np.column_stack([first, first // AISLE * AISLE + rng.integers(AISLE, size=count)])


def fitted(items=200, spare=0, kind=PoincareTrainer, **settings):
    trainer = kind(PoincareSettings(**{"dimensions": 8, **settings}))
    vectors = np.zeros((items + spare, trainer.width), np.float32)
    trainer.fit(vectors, aisle_pairs(items, 15 * items))
    return trainer, vectors


def exact(space, vectors, queries, k):
    return np.argsort(space.distance(queries[:, None], vectors[None]), axis=1, kind="stable")[:, :k]


def share_in_own_aisle(space, vectors):
    return np.mean(exact(space, vectors, vectors, AISLE) // AISLE == np.arange(len(vectors))[:, None] // AISLE)


def test_distances_agree_with_the_definition_in_every_form():
    x, y = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 3))
    expected = np.arccosh(1 + 2 * (x - y) @ (x - y) / ((1 - x @ x) * (1 - y @ y)))
    assert BALL.distance(x, y) == pytest.approx(expected)
    assert HYPERBOLOID.distance(2 * x / (1 - x @ x), 2 * y / (1 - y @ y)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", TRAINERS)
@pytest.mark.parametrize("dimensions", [3, 16, 21])
def test_a_step_follows_the_riemannian_gradient(kind, dimensions):
    start = np.random.default_rng(1).uniform(-0.7, 0.7, (5, dimensions)).astype(np.float32) / np.float32(
        dimensions**0.5
    )

    def loss(vectors):
        distances = kind.space.distance(vectors[0], vectors[[1, 2, *[3] * 20]])
        return distances[0] + np.log(np.exp(-distances).sum())

    nudges = 1e-6 * np.eye(start.size).reshape(-1, *start.shape)
    gradient = np.array([loss(start + nudge) - loss(start - nudge) for nudge in nudges]).reshape(start.shape) / 2e-6
    if kind is PoincareTrainer:
        gradient *= (1 - (start**2).sum(1, keepdims=True)) ** 2 / 4
    if kind is LorentzTrainer:
        gradient += start * (start * gradient).sum(1, keepdims=True)
    # Three negatives are to be skipped.
    moved, negatives = start.copy(), Negatives(np.array([2, 0, -1, 1, *[3] * 20], np.int32), 24, 1)
    descend(moved, np.array([[0, 1]], np.int32), negatives, 1e-3, kind.geometry, False)
    np.testing.assert_allclose((start - moved) / 1e-3, gradient, atol=1e-3)


@pytest.mark.parametrize(("kind", "threads"), [*((kind, 1) for kind in TRAINERS), (PoincareTrainer, 2)])
def test_items_paired_together_end_up_nearest(kind, threads):
    assert share_in_own_aisle(kind.space, fitted(kind=kind, threads=threads)[1]) > 0.95


def test_updates_alone_learn_from_nothing():
    trainer, vectors = PoincareTrainer(), np.zeros((200, 32), np.float32)
    for batch in np.split(aisle_pairs(200, 4000), 100):
        trainer.update(vectors, batch)
    assert share_in_own_aisle(BALL, vectors) > 0.95


def test_the_seed_decides_the_vectors():
    assert np.array_equal(fitted()[1], fitted()[1])
    assert not np.array_equal(fitted()[1], fitted(seed=1)[1])


def test_a_wild_rate_stays_inside_the_ball():
    assert (np.linalg.norm(fitted(rate=50.0)[1].astype(float), axis=1) < 1).all()


def test_an_update_places_a_new_item_and_reports_the_few_rows_that_moved():
    trainer, vectors = fitted(spare=2)
    before = vectors.copy()
    changed = trainer.update(vectors, np.array([[200, 31]] * 3))
    assert set(np.flatnonzero((vectors != before).any(axis=1))) == set(changed)
    assert len(changed) <= 8
    assert not vectors[201].any()
    assert 200 in exact(BALL, vectors, vectors[[31]], AISLE + 1)


def test_a_resumed_trainer_continues_identically():
    trainer, vectors = fitted(memory=500)
    resumed = PoincareTrainer(trainer.settings)
    resumed.load(deepcopy(trainer.dump(whole=True)), whole=True)
    trainer.update(vectors, aisle_pairs(200, 20, seed=1))
    patch = trainer.dump(whole=False)
    assert len(patch["memory/rows"]) <= 20
    resumed.load(patch, whole=False)
    copy = vectors.copy()
    trainer.update(vectors, aisle_pairs(200, 20, seed=2))
    resumed.update(copy, aisle_pairs(200, 20, seed=2))
    assert np.array_equal(vectors, copy)


@pytest.mark.parametrize(
    ("vectors", "pairs", "cause"),
    [
        (np.zeros((3, 32)), [[0, 1]], "float32"),
        (np.zeros((3, 4), np.float32), [[0, 1]], "32 columns"),
        (np.zeros((3, 32), np.float32), [[0, 3]], "3 vectors"),
        (np.zeros((3, 32), np.float32), [[-1, 2]], "rows -1"),
        (np.zeros((3, 32), np.float32), [0, 1], "shape"),
    ],
)
def test_bad_arrays_are_refused(vectors, pairs, cause):
    with pytest.raises(ValueError, match=cause):
        PoincareTrainer().update(vectors, np.array(pairs))


@pytest.mark.parametrize("space", [BALL, HYPERBOLOID, FLAT, SPHERE])
def test_faiss_agrees_with_exact_distance_on_trained_vectors(space):
    vectors = fitted(kind=LorentzTrainer if space is HYPERBOLOID else PoincareTrainer, epochs=100, rate=1.0)[1]
    index = NeighbourIndex(8, space)
    index.update(vectors, np.arange(200))
    assert np.array_equal(index.search(vectors, vectors, 5).rows, exact(space, vectors, vectors, 5))


def test_faiss_agrees_with_exact_distance_at_the_rim():
    rng = np.random.default_rng(0)
    vectors = 1 + rng.normal(0, 1e-4, (500, 8))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True) * (1 - 2e-5)).astype(np.float32)
    index = NeighbourIndex(8)
    index.update(vectors, np.arange(500))
    assert np.array_equal(index.search(vectors, vectors[:50], 10).rows, exact(BALL, vectors, vectors[:50], 10))


@pytest.mark.parametrize("exact_up_to", [10_000, 100])
def test_the_index_follows_rows_that_move_or_arrive(exact_up_to):
    trainer, vectors = fitted(1000, spare=100)
    index = NeighbourIndex(8, exact_up_to=exact_up_to, visits=8)
    index.update(vectors, np.arange(1000))
    vectors[:100] = vectors[:100][::-1]
    index.update(vectors, np.arange(100))
    index.update(vectors, trainer.update(vectors, np.column_stack([np.arange(1000, 1100), np.arange(100)])))
    assert np.mean(index.search(vectors, vectors, 5).rows == exact(BALL, vectors, vectors, 5)) > 0.98


def test_a_short_index_pads_its_answer():
    vectors, index = fitted()[1], NeighbourIndex(8)
    assert index.search(vectors, vectors[:1], 2).rows.tolist() == [[-1, -1]]
    index.update(vectors, np.array([7]))
    rows, distances = index.search(vectors, vectors[[7]], 2)
    assert (rows.tolist(), distances.tolist()) == ([[7, -1]], [[0, np.inf]])
